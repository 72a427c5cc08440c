"""The examples of tpool-recipes(7) run as they are printed."""
import re
import shutil

import pytest

from harness import until
from pages import example, page, provide


def test_a_second_firing_of_the_timer_or_cron_makes_no_second_job(d):
    provide(d, "backup-home", d.gate().shell)
    timer = re.search("ExecStart=(.*)", example(page("tpool-recipes.7"), "ExecStart"))[1]
    cron = example(page("tpool-recipes.7"), "* * *").split(" ", 5)[5]
    assert d.start().shell(f"{cron}{timer}") == "1\n" and len(d.jobs()) == 1


def test_every_row_from_task_spooler_and_pueue_runs(d):
    d.start("[machine]\ncpus = 2").submit(["true"], hold=True)
    for line in example(page("tpool-recipes.7"), "task-spooler").splitlines()[1:]:
        d.shell(f"tpool {line[34:].replace('CMD', 'echo')}")
    assert d.pool()["paused"] and d.pool()["max"] == 8


def test_every_row_from_parallel_does_the_same(d):
    d.start("max = 1").shell("seq 3 > list; printf 'lr,n\\n.1,2\\n' > grid")
    for line in example(page("tpool-recipes.7"), "--joblog").splitlines()[1:]:
        theirs, ours = (part.replace("CMD", "echo") for part in (line[:38], line[38:]))
        assert d.shell(f"tpool {ours}").split() == d.shell(f"parallel --will-cite -k -j1 {theirs}").split(), line


def test_no_recipe_hides_a_failure(d):
    recipes = page("tpool-recipes.7")
    d.start("[machine]\ncpus = 2").shell("seq 3 > list; printf 'lr,n\\n.1,2\\n' > grid")
    for line in example(recipes, "--joblog").splitlines()[1:]:
        # A pipeline has the status of its last command, in parallel too.
        ours = line[38:].replace("CMD", "false").replace("cat", "false").replace("| wc", "| false")
        d.shell(f"tpool {ours}", status=0 if "--dry-run" in line else 1)

    provide(d, "backup-home", "exit 3")
    d.ok("clean", all=True)
    parent = d.submit(["true"])
    d.shell("tpool wait")
    lines = [f"tpool {line[34:]}" for line in example(recipes, "task-spooler").splitlines() if "CMD" in line[34:]]
    lines = [line.replace("CMD", "backup-home").replace("--after 1", f"--after {parent}") for line in lines]
    timer = re.search("ExecStart=(.*)", recipes)[1].replace("--retries 3", "--retries 1 --retry-delay 0")
    provide(d, "mail", "")
    for line in [*lines, timer, timer.replace("submit", "run")]:
        id = d.shell(line, status=3 if " run " in line else 0).split()
        assert not id or "exit code 3" in d.tpool("wait", *id, status=1)[1], line


def recipe(containing):
    return example(page("tpool-recipes.7"), containing)


def test_the_pipeline_finishes_what_is_missing(d):
    provide(d, "trim", "echo trim $2 >> runs; cp $1 trim/$2")
    provide(d, "align", "echo align $1 $OMP_NUM_THREADS >> runs")
    provide(d, "merge", "echo merge >> runs")
    d.start("[machine]\ncpus = 2").shell("printf 'sample,fastq,threads\\na,a.fq,1\\nb,typo,2\\n' > samples.csv; mkdir trim; touch a.fq b.fq")
    d.shell(recipe("--after-each"), status=1)
    d.tpool("wait", status=1)
    assert d.states() == ["succeeded", "failed", "succeeded", "skipped", "skipped"]
    d.shell("sed -i s/typo/b.fq/ samples.csv\n" + recipe("--after-each") * 2)
    d.tpool("wait")
    assert sorted((d.dir / "runs").read_text().splitlines()) == ["align a 1", "align b 2", "merge", "trim a", "trim b", "trim b"]


@pytest.mark.parametrize("last, status", [("true", 0), ("exit 3", 3)])
def test_a_job_saves_its_work_and_goes_on(d, last, status):
    gate = d.start().gate()
    provide(d, "train-step", f"echo $1; case $1 in 2) trap 'touch warned' USR1; touch ready; {gate.shell} & wait; wait;; 4) {last};; esac")
    d.program("long-job", recipe("trap").replace(" 100)", " 4)"))
    d.shell(recipe("./long-job"))
    until(lambda: (d.dir / "ready").exists() and "USR1, 5m before" in d.tpool("show")[0])
    d.tpool("edit", 1, "--timeout", "300.001s")
    until((d.dir / "warned").exists)
    d.tpool("edit", 1, "--timeout", "12h")
    gate.open()
    job = d.wait(1)
    assert (job["attempt"], job["exit_code"]) == (2, status)
    assert re.findall(r"^\d+$", (d.dir / "runs/1/log").read_text(), re.M) == list("1234")


def test_make_runs_its_commands_as_jobs(d):
    (d.dir / "Makefile").write_text("all: a b\n\tcat a b\na b:\n\techo $@ $$TPOOL_POOL > $@\nbad:\n\texit 3\n")
    assert d.start().shell(recipe("make -j6")).endswith("a default\nb default\n") and len(d.jobs()) == 3
    assert "Error 3" in d.shell(recipe("make -j6").strip() + " bad 2>&1", status=2)


@pytest.mark.parametrize("end, status", [("true", 0), ("exit 1", 1)])
def test_the_command_for_snakemake_waits_for_its_script(d, end, status):
    command = recipe("snakemake").split("'")[1].format(rule="align", threads=2)
    d.start("[machine]\ncpus = 2").shell(f"{command} {d.program('job.sh', end)}", status=status)
    assert [(job["name"], job["cpus"], job["exit_code"]) for job in d.jobs()] == [("align", 2, status)]


@pytest.mark.skipif(not shutil.which("snakemake"), reason="snakemake is not installed")
@pytest.mark.parametrize("end, status", [("true", 0), ("false", 1)])
def test_snakemake_itself(d, end, status):
    (d.dir / "Snakefile").write_text(f'rule align:\n  output: "a"\n  threads: 2\n  shell: "echo $TPOOL_JOB_ID > a; {end}"\n')
    # With CI set, Snakemake looks at its jobs each second, and not every ten.
    d.start("[machine]\ncpus = 2").shell("CI=true " + recipe("snakemake"), status=status)
    assert [(job["name"], job["cpus"], job["exit_code"]) for job in d.jobs()] == [("align", 2, status)]
    assert status or (d.dir / "a").read_text() == "1\n"


def test_the_machine_for_a_lab(d):
    gate = d.start().gate()
    provide(d, "train", gate.shell)
    d.conf.write_text(recipe("max_gpus").replace("[machine]", "[machine]\ngpus = 0,1,2,3").replace("[daemon]\n", f"[daemon]\nsocket = {d.socket}\nstate_dir = {d.state}\ntick = 20ms\n"))
    out = d.shell("set -e; sudo() { \"$@\"; }\n" + recipe("expedite"))
    assert "1 job expedited" in out and re.search(r"^USER +RUNNING .*\n.* of 2 ", out, re.M) and re.search(r"^USER +JOBS", out, re.M)
    assert d.states() == ["running", "running", "queued"]
    assert "max_timeout" in d.tpool("submit", "--timeout", "3d", "train", status=1)[1]
    gate.open()
    d.tpool("wait")
