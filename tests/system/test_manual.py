"""The manual names all that the programs take, and its examples and the README's run as they are printed."""
import json
import re
import subprocess

from harness import ROOT, handler_pool, until
from pages import example, page, provide


def assert_named(words, *names):
    assert words and [word for word in words if f"*{word}*" not in "".join(map(page, names))] == []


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


def test_every_option_that_a_slurm_command_looks_up_is_in_a_table():
    """They are looked up by name, so a slip of the pen would read as an option that was not given."""
    source = "".join(path.read_text() for path in (ROOT / "src/slurm").rglob("*.c"))
    known = set(re.findall(r'(?:WORKS|IGNORED|REFUSED)\(\s*"([^" ]+)', source))
    looked_up = set(re.findall(r'\b(?:call_option|call_number|option_get|option_set)\([^,()]+,\s*"([^"]+)"', source))
    assert len(looked_up) > 50 and looked_up - known == set()


def test_the_readmes_lab_shares_the_machine_among_people_who_forget_their_options(d, people):
    config = re.search(r"four GPUs:\n\n```\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert len(config.splitlines()) <= 12
    people.write(**{f"user{n}": 41001 + n for n in range(5)})
    people.start(config[config.index("[machine]"):].replace("[machine]", "[machine]\ngpus = 0,1,2,3\ngpu_variable = CARDS"))
    gate = d.gate()
    for uid in range(41001, 41005):
        people.tpool(uid, "map", "--detach", *["--cpus", "1"] * (uid % 2), "-c", f"{gate.shell} # {{}}", input="\n".join(map(str, range(100))))
    people.tpool(41001, "sweep", "--detach", "--gpus", "1", "-c", f"{gate.shell} # {{}}", ":::", *"1234")
    until(lambda: d.pool()["busy"] >= 64)
    assert len(people.tpool(41005, "submit", "--follow", "--gpus", "2", "--cpus", "8", "-c", "echo $CARDS")[0].split(",")) == 2
    assert people.tpool(41005, "submit", "--follow", "-c", "echo $CARDS")[0] == "\n"
