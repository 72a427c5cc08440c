"""The manual names all that the programs take, and its examples run as they are printed."""
import json
import re
import shutil
import subprocess

import pytest

from harness import ROOT, handler_pool, until


def page(name):
    return (ROOT / f"man/{name}.scd").read_text()


def example(text, containing):
    """The one block that contains this, as its reader sees it."""
    [block] = [block for block in text.split("```\n")[1::2] if containing in block]
    return block.replace("\\\\", "\\")


def assert_named(words, *names):
    assert words and [word for word in words if f"*{word}*" not in "".join(map(page, names))] == []


def provide(d, program, script):
    (d.dir / "bin").mkdir(exist_ok=True)
    d.program(f"bin/{program}", script)
    d.env["PATH"] += f":{d.dir}/bin"


def options_in(usage):
    return re.findall(r"(?<= )--?\w[\w-]*", "\n".join(re.findall(r"^ +-.*?(?=  |$)", usage, re.M)))


def test_every_config_key_is_in_the_manual():
    assert_named(re.findall(r'\{"(\w+)", &type_', (ROOT / "src/config/keys.c").read_text()), "tpoold.conf.5")


def test_every_op_and_parameter_is_in_the_manual():
    table = (ROOT / "src/server/ops/table.c").read_text()
    assert_named(re.findall(r'\{"(\w+)",\s+op_', table), "tpoold-protocol.7")
    assert_named(re.findall(r'(?:OPTIONAL|REQUIRED)\("(\w+)"', table), "tpoold-protocol.7")


def test_every_command_and_option_is_in_the_manual(d):
    commands = re.findall(r"^  (\w+) ", d.tpool("--help")[0], re.M)
    assert_named(commands, "tpool.1")
    for command in commands:
        assert_named(options_in(d.tpool(command, "--help")[0]), "tpool.1", *["tpool-map.1"] * (command in ("map", "sweep")))
    assert_named(options_in(d.shell("tpoold --help")), "tpoold.8")


def test_the_readmes_examples_run(d):
    readme = (ROOT / "README.md").read_text()
    output = d.start().shell("set -e\n" + example(readme, "tpool run uname -a") + example(readme, "tpool submit --after"))
    assert output.startswith("Linux") and re.search(r"^[0-9a-f]{64}  docs.tgz$", output, re.M)
    assert set(d.states()) == {"succeeded"} and (d.dir / "md5sum.gz").exists()


def test_the_readmes_sweep_and_the_manuals_handler(d):
    call = example(page("tpoold.conf.5"), "--payload")
    provide(d, "train", "echo $CUDA_VISIBLE_DEVICES")
    d.start("[machine]\ncpus = 4\nmemory = 8G\ngpus = 0,1\n" + handler_pool(f"python3 {ROOT}/examples/handler.py", "statistics"))
    out = d.shell("set -e\n" + example((ROOT / "README.md").read_text(), "--resume") + call)
    assert out.count(" succeeded ") == 4 and out.endswith(call.split("# prints ")[1])


def test_one_job_per_gpu(d):
    gate = d.gate()
    provide(d, "train", f'echo "$CUDA_VISIBLE_DEVICES" >> busy; {gate.shell}')
    d.start("[machine]\ngpus = 0,1").shell("touch a.yaml b.yaml c.yaml busy")
    batch = subprocess.Popen(["sh", "-c", example(page("tpoold-resources.7"), "*.yaml")], env=d.env, cwd=d.dir)
    until(lambda: len((d.dir / "busy").read_text().split()) == 2 and d.pool()["queued"] == 1)
    assert sorted((d.dir / "busy").read_text().split()) == ["0", "1"]
    gate.open()
    assert batch.wait() == 0 and (d.dir / "busy").read_text().split()[2] in ("0", "1")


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


def test_the_sweep_in_the_manual(d):
    provide(d, "train", """echo '{"loss": '$4'}'""")
    out = d.start().shell("set -e; touch a.log\n" + example(page("tpool-map.1"), "--resume"))
    assert [line.split()[-1] for line in out.splitlines()] == ["lr", "loss", "32", "64", "32", "64"]


def test_the_socat_and_python_clients(d):
    lines = [json.loads(line) for line in d.start().shell(example(page("tpoold-protocol.7"), "socat")).splitlines()]
    assert [line["data"] for line in lines if "data" in line] == ["Linux\n"]
    (d.dir / "client.py").write_text(example(page("tpoold-protocol.7"), "import json"))
    assert d.shell("python3 client.py echo hello") == "hello\n"
    d.shell("python3 client.py false", status=1)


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
    d.conf.write_text(recipe("max_gpus").replace("[daemon]\n", f"[daemon]\nsocket = {d.socket}\nstate_dir = {d.state}\ntick = 20ms\n"))
    out = d.shell("set -e; sudo() { \"$@\"; }\n" + recipe("expedite"))
    assert "1 job expedited" in out and re.search(r"^USER +RUNNING .*\n.* of 2 ", out, re.M) and re.search(r"^USER +JOBS", out, re.M)
    assert d.states() == ["running", "running", "queued"]
    assert "max_timeout" in d.tpool("submit", "--timeout", "3d", "train", status=1)[1]
    gate.open()
    d.tpool("wait")


def test_every_option_that_a_slurm_command_looks_up_is_in_a_table():
    """They are looked up by name, so a slip of the pen would read as an option that was not given."""
    source = "".join(path.read_text() for path in (ROOT / "src/slurm").rglob("*.c"))
    known = set(re.findall(r'(?:WORKS|IGNORED|REFUSED)\(\s*"([^" ]+)', source))
    looked_up = set(re.findall(r'\b(?:call_option|call_number|option_get|option_set)\([^,()]+,\s*"([^"]+)"', source))
    assert len(looked_up) > 50 and looked_up - known == set()
