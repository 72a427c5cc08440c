"""Reading the config: `--check`, and values that are wrong or have two readings."""
import resource
import subprocess

import pytest

from harness import ME, ROOT, until


def check(d, text):
    d.conf.write_text(text)
    return subprocess.run([d.build / "tpoold", "-c", d.conf, "--check"], env=d.env, capture_output=True, text=True)


def tpoold(d, *arguments):
    return subprocess.run([d.build / "tpoold", *arguments], capture_output=True, text=True, env=d.env)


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


def test_check_prints_a_file_that_means_the_same(d):
    d.configure("max = 300%\ntimeout = 1h30m\n[pool b]\nlauncher = env 'A=;' \n")
    printed = tpoold(d, "-c", d.conf, "--check").stdout
    assert "timeout = 90m\n" in printed
    d.conf.write_text(printed)
    assert tpoold(d, "-c", d.conf, "--check").stdout == printed


def test_a_bad_config_exits_78_with_every_error(d):
    d.conf.write_text("[pol]\n[pool]\nmax = lots\nmax = 2\n")
    result = tpoold(d, "-c", d.conf)
    assert result.returncode == 78
    assert sorted(line.split(": ")[0] for line in result.stderr.splitlines()) == [f"{d.conf}:{n}" for n in (1, 3, 4)]
    assert tpoold(d, "-c", d.dir / "absent").returncode == 78


def test_the_shipped_config_shows_the_defaults(d):
    shipped = (ROOT / "conf/tpoold.conf").read_text().splitlines()
    d.conf.write_text("\n".join(line[1:] if line[:1] == "#" and line[1:2].isalpha() and "group" not in line else line
                                for line in shipped))
    assert tpoold(d, "-c", d.conf, "--check").stdout == tpoold(d, "-c", "/dev/null", "--check").stdout != ""


def test_names_that_are_left_in_the_config_do_not_keep_the_daemon_from_starting(d, people):
    people.write(stays=41002)
    people.start("allow = left stays @left\n[user left]\nmax_running = 1\n[user @left]\nshare = 2\n[pool theirs]\nuser = left\nallow = stays")
    assert people.tpool(41002, "submit", "--follow", "id", "-u")[0] == "41002\n"
    people.tpool(41001, "submit", "true", status=1)
    people.tpool(41002, "submit", "-p", "theirs", "true")
    until(lambda: "user left does not exist" in (d.pool("theirs")["error"] or ""))
    d.tpool("set", "max=3")
    assert "left" in d.tpool("reload", status=1)[1] and "left" in d.log()
