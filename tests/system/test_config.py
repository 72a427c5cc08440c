"""What the daemon says of a config that may have been meant another way."""
import resource
import subprocess

import pytest

from harness import ME


def check(d, text):
    d.conf.write_text(text)
    return subprocess.run([d.build / "tpoold", "-c", d.conf, "--check"], env=d.env, capture_output=True, text=True)


@pytest.mark.parametrize("section, line, readings", [
    ("machine", "memory = 16000", ["16000M", "16000B"]),
    ("pool", "memory = 8", ["8G", "8B"]),
    ("pool", "min_free_memory = 500", ["500M", "500B"]),
    ("pool", "max_output = 100", ["100M", "100B"]),
    ("daemon", "max_total_output = 20", ["20G", "20B"]),
    ("daemon", "max_total_input = 20", ["20G", "20B"]),
    ("machine", "gpus = 4", ['"0,1,2,3"', '"4,"']),
    ("machine", "gpus = 1", ['"1,"']),
    ("machine", "gpus = 0;1", ['"0,1"', "comment"]),
    ("machine", "gpus = 0,1; 2,3", ['"0,1, 2,3"', "comment"]),
    ("pool", "allow = root;daemon", ['"root,daemon"', "comment"]),
    ("pool", "uses = a=1;b=1", ['"a=1,b=1"', "comment"]),
    ("pool", 'env = "A=1 B=2"', ["two", "one"]),
])
def test_a_value_with_two_readings_is_refused_with_both(d, section, line, readings):
    result = check(d, f"[{section}]\n{line}\n[resources]\na = 1\n")
    error = result.stderr.splitlines()[0]
    assert (result.returncode, result.stdout) == (78, "")
    assert f"{d.conf}:2: " in error and all(reading in error for reading in readings), error


@pytest.mark.parametrize("text", [
    "[machine]\nmemory = 16000B\ngpus = 4,", "[machine]\nmemory = 50%\ngpus = 0, ; the first\ncpus = 4",
    "[machine]\nmemory = 17179869184\ngpus = 0,1;\n[pool]\ngpus = 1\ncpus = 1\nmemory = auto\nmax_output = 0\nmax = 4;four"])
def test_a_config_that_is_plain_passes_and_so_does_what_check_prints(d, text):
    result = check(d, text)
    assert (result.returncode, result.stderr) == (0, "") and check(d, result.stdout).stdout == result.stdout


def test_set_refuses_it_too(d):
    assert "4096M" in d.start().tpool("set", "memory=4096", status=1)[1]


def test_set_blames_a_lack_of_descriptors_and_changes_nothing(d):
    with d.start(f"max = 3\nallow = {ME}", socket_group="root" if ME == 0 else ME).connect() as c:
        before = [entry["total"] for entry in c.ok("status")["resources"]]
        limits = resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        reply = c.ask("set", values={"max": "4"})
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, limits)
    assert reply["message"].strip() == "the settings cannot be checked: Too many open files"
    assert (d.pool()["max"], [entry["total"] for entry in d.ok("status")["resources"]]) == (3, before)
