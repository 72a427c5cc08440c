"""The manual names all that the programs take, and its examples run as they are printed."""
import json
import os
import re
import signal
import subprocess

from harness import ROOT, until


def page(name):
    return (ROOT / f"man/{name}.scd").read_text()


def example(text, containing):
    """The one block that contains this, as its reader sees it."""
    [block] = [block for block in text.split("```\n")[1::2] if containing in block]
    return block.replace("\\\\", "\\")


def assert_named(words, name):
    assert words and [word for word in words if f"*{word}*" not in page(name)] == []


def provide(d, program, script):
    (d.dir / program).write_text(f"#!/bin/sh\n{script}\n")
    (d.dir / program).chmod(0o755)
    d.env["PATH"] += f":{d.dir}"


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
        assert_named(options_in(d.tpool(command, "--help")[0]), "tpool.1")
    assert_named(options_in(d.shell("tpoold --help")), "tpoold.8")


def test_the_readmes_examples_run(d):
    output = d.start().shell("set -e\n" + example((ROOT / "README.md").read_text(), "tpool run uname"))
    assert output.startswith("Linux") and re.search(r"^[0-9a-f]{64}  docs.tgz$", output, re.M)
    assert set(d.states()) == {"succeeded"} and (d.dir / "md5sum.gz").exists()


def test_one_job_per_gpu(d):
    gate = d.gate()
    provide(d, "train", f'echo "$CUDA_VISIBLE_DEVICES" >> busy; {gate.shell}')
    d.start("[machine]\ngpus = 0,1").shell("touch a.yaml b.yaml c.yaml busy")
    batch = subprocess.Popen(["sh", "-c", example(page("tpoold-resources.7"), "*.yaml")], env=d.env, cwd=d.dir)
    until(lambda: len((d.dir / "busy").read_text().split()) == 2 and d.pool()["queued"] == 1)
    assert sorted((d.dir / "busy").read_text().split()) == ["0", "1"]
    gate.open()
    assert batch.wait() == 0 and (d.dir / "busy").read_text().split()[2] in ("0", "1")


def test_a_notification_when_a_job_fails(d):
    provide(d, "notify-send", 'echo "$1" >> notices')
    notices = d.start().dir / "notices"
    with subprocess.Popen(["sh", "-c", example(page("tpool.1"), "notify-send")], env=d.env, cwd=d.dir,
                          start_new_session=True) as watcher:
        try:
            until(lambda: d.run(["true"]) and d.run(["false"]) and notices.exists() and notices.read_text())
        finally:
            os.killpg(watcher.pid, signal.SIGKILL)
    assert d.show(int(re.match(r"Job (\d+) failed\n", notices.read_text())[1]))["argv"] == ["false"]


def test_a_timers_second_firing_joins_no_second_job(d):
    provide(d, "backup-home", d.gate().shell)
    command = re.search("ExecStart=(.*)", example(page("tpool.1"), "ExecStart"))[1]
    assert d.start().shell(f"{command}; {command}") == "1\n1\n"


def test_every_row_of_the_table_from_other_tools_runs(d):
    d.start().submit(["true"], hold=True)
    rows = [line[49:] for line in example(page("tpool.1"), "task-spooler").splitlines()[1:]]
    for row in sorted(rows, key=lambda row: not row.startswith(("edit", "hold"))):
        if row.startswith("log"):
            d.ok("release", ids=[1])
        d.shell(f"echo item | tpool {row.replace('CMD', 'echo')}")
    assert d.pool()["paused"] and d.pool()["max"] == 8


def test_the_socat_and_python_clients(d):
    lines = [json.loads(line) for line in d.start().shell(example(page("tpoold-protocol.7"), "socat")).splitlines()]
    assert [line["data"] for line in lines if "data" in line] == ["Linux\n"]
    (d.dir / "client.py").write_text(example(page("tpoold-protocol.7"), "import json"))
    assert d.shell("python3 client.py echo hello") == "hello\n"
    d.shell("python3 client.py false", status=1)
