"""A pipeline that is given again and again, between random troubles, ends as one fresh run does."""
import json
import os
import random
import shutil
import signal

import pytest

from harness import until

SEEDS = range(int(os.environ.get("TPOOLD_SEEDS", 4)))
# Its arguments are the step, the sample, a version and the files to read. It writes in two parts.
STEP = """exec 9> locks/$1.$2
flock -n 9 || echo $1 $2 >> overlaps
out=$1/$2; echo $3 $DATA > $out; [ ! -e bad/$1.$2 ] || exit 1
shift 3; sleep 0.0$(($$ % 3)); cat "$@" >> $out && cksum < $out"""


class Pipeline:
    def __init__(self, d, name):
        self.d, self.name, self.dir = d, name, d.dir / name
        self.rows = {sample: f"in/{sample}" for sample in "abc"}
        self.versions = dict.fromkeys(("trim", "align", "merge"), 0)
        self.data, self.options = "small", []
        for directory in ("in", "locks", "bad", *self.versions):
            (self.dir / directory).mkdir(parents=True)

    def lines(self):
        (self.dir / "s.csv").write_text("sample,fastq\n" + "".join(f"{sample},{path}\n" for sample, path in self.rows.items()))
        sweep = ["sweep", "--detach", "--csv", "s.csv", "--id", "sample", *self.options]
        trim, align, merge = (f"{self.name}-{step}" for step in self.versions)
        return [[*sweep, "--resume", trim, "--env", f"DATA={self.data}", "--reads", "{fastq}", "--makes", "trim/{sample}",
                 "../step", "trim", "{sample}", self.versions["trim"], "{fastq}"],
                [*sweep, "--resume", align, "--after-each", trim, "../step", "align", "{sample}", self.versions["align"], "trim/{sample}"],
                ["submit", "--resume", merge, "--after", align, "-c", f"exec ../step merge all {self.versions['merge']} align/*"]]

    def give(self):
        for line in self.lines():
            self.d.tpool(*line, cwd=self.dir)

    def outcome(self):
        self.d.tpool("wait", f"{self.name}-merge")
        rows = [json.loads(line) for step in self.versions for line in self.d.tpool("results", "--json", f"{self.name}-{step}")[0].splitlines()]
        return ([[row.get(name) for name in ("sample", "fastq", "state", "result")] for row in rows],
                {str(path.relative_to(self.dir)): path.read_text() for step in self.versions for path in (self.dir / step).iterdir()})


def disturb(d, pipeline, chance):
    sample, step = chance.choice(list(pipeline.rows)), chance.choice(list(pipeline.versions))
    kind = chance.choice("fail mend command env option path input row order output wait expire interrupt crash".split())
    if kind == "fail":
        (pipeline.dir / "bad" / f"{step}.{'all' if step == 'merge' else sample}").touch()
    elif kind == "mend":
        d.shell(f"rm -f {pipeline.dir}/bad/*")
    elif kind == "command":
        pipeline.versions[step] ^= 1
    elif kind == "env":
        pipeline.data = chance.choice(["small", "full"])
    elif kind == "option":
        pipeline.options = chance.choice([[], ["--timeout", "1h"], ["-j", 1]])
    elif kind in ("path", "input", "row"):
        sample = chance.choice("defg") if kind == "row" else sample
        pipeline.rows[sample] = pipeline.rows[sample] if kind == "input" else f"in/{sample}{chance.randrange(2)}"
        (pipeline.dir / pipeline.rows[sample]).write_text(f"{chance.random()}\n")
    elif kind == "order":
        pipeline.rows = dict(chance.sample(list(pipeline.rows.items()), len(pipeline.rows)))
    elif kind == "output":
        d.ok("wait", all=True)
        (pipeline.dir / "trim" / sample).unlink(missing_ok=True)
    elif kind == "wait":
        d.ok("wait", all=True)
    elif kind == "expire":
        d.reload("max = 4", keep_finished="1ms")
        last = d.submit(["true"])
        until(lambda: not d.ask("show", id=last)["ok"])
        d.reload("max = 4")
    else:
        made, client = d.jobs()[-1]["id"], d.popen(*pipeline.lines()[0][:1], "--force", *pipeline.lines()[0][2:], cwd=pipeline.dir)
        until(lambda: d.jobs()[-1]["id"] > made)
        if kind == "crash":
            d.kill()
            d.start()
        client.send_signal(chance.choice([signal.SIGINT, signal.SIGKILL]))
        client.communicate()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pipeline_that_is_given_again_equals_a_fresh_run(d, seed):
    chance, used, fresh = random.Random(seed), Pipeline(d, "used"), Pipeline(d, "fresh")
    d.start("max = 4").program("step", STEP)
    for path in used.rows.values():
        (used.dir / path).write_text(path)
    for _ in range(15):
        used.give()
        for _ in range(chance.randint(1, 3)):
            disturb(d, used, chance)
    d.shell("rm -f used/bad/*")
    d.ok("wait", all=True)
    used.give()

    fresh.rows, fresh.versions, fresh.data = used.rows, used.versions, used.data
    shutil.copytree(used.dir / "in", fresh.dir / "in", dirs_exist_ok=True)
    fresh.give()
    assert used.outcome() == fresh.outcome() and not (used.dir / "overlaps").exists()

    last = d.jobs()[-1]["id"]
    used.give()
    assert d.jobs()[-1]["id"] == last
