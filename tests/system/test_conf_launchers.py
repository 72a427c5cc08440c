"""What a pool's launcher sees, and what the job behind it gets."""
import re
import signal

import pytest

from harness import ME, ROOT, handler_pool, until

GUARDED = f"user = {ME}\nallow = {ME}\n"


def variables(text):
    return dict(entry.split("=", 1) for entry in text.split("\0")[:-1])


def test_a_launcher_that_runs_as_the_pools_user_gets_nothing_of_the_submitters(d):
    spy = d.program("spy", 'cat /proc/$$/environ > seen; cat /proc/$$/cmdline > words; exec "$@"')
    d.start(f"{GUARDED}launcher = {spy}\nenv = OF_POOL=1 BOTH=pool's'")
    env = {"LD_LIBRARY_PATH": "/secret", "PATH": "/secret:/usr/bin", "BOTH": "a 'secret'\n$x \\c #", "EMPTY": "", "PS1": "secret",
           "-i": "secret", "a.b": "secret", "1": "secret", "BASH_FUNC_f%%": "() { secret; }", "$(exit)": "secret",
           "TPOOL_ENV": "exit", "TPOOL_ENV1": "A=secret", "HOME": "/secret"}
    job = d.run(["env", "-0"], env=env, set_env={"TPOOL_MEMORY": "secret"}, cpus=1, cwd=str(d.dir))
    seen = {name: value for name, value in variables((d.dir / "seen").read_text()).items() if not name.startswith("TPOOL_ENV")}
    own = {"TPOOL_BATCH_SLOT", "TPOOL_POOL", "TPOOL_SOCKET", "TPOOL_SLOT", "TPOOL_JOB_ID", "TPOOL_ATTEMPT", "TPOOL_CPUS"}
    assert set(seen) - {"PWD", "SHLVL", "_"} == {"HOME", "PATH", "USER", "LOGNAME", "SHELL", "OF_POOL", "BOTH"} | own
    assert "secret" not in str(seen) + (d.dir / "words").read_text()
    got = variables(d.output(job["id"]).decode())
    assert got.items() >= {**env, "TPOOL_MEMORY": "secret", "OF_POOL": "1", "OMP_NUM_THREADS": "1"}.items()
    assert {name for name in got if name.startswith("TPOOL_ENV")} == {"TPOOL_ENV", "TPOOL_ENV1"}


@pytest.mark.parametrize("keys", ["", GUARDED])
def test_what_a_launcher_sets_or_clears_holds(d, keys):
    d.start(f"{keys}launcher = env A=launcher B= HOME=/launcher\n[pool clean]\n{keys}launcher = env -i")
    env = {"A": "job", "B": "job", "C": "job", "HOME": "/job"}
    assert d.output(d.run("echo $A,$B,$C,$HOME", env=env)["id"]) == b"launcher,,job,/launcher\n"
    assert d.output(d.run("echo ran $C", env=env, pool="clean")["id"]) == b"ran\n"


@pytest.mark.parametrize("name", ["a=b", "-", "-i"])
def test_the_jobs_first_word_is_a_program_whatever_it_looks_like(d, name):
    (d.dir / name).symlink_to("/bin/echo")
    d.start(f"{GUARDED}launcher = env\nenv = PATH={d.dir}")
    assert d.output(d.run([name, "true"])["id"]) == b"true\n"


def test_only_a_launcher_that_has_a_submitter_to_fear_gets_more_words(d):
    d.start("launcher = echo\n" + handler_pool(d.build / "tests/echo-handler", launcher=d.program("three", '[ $# = 3 ] && exec "$@"')))
    assert d.output(d.run(["job"])["id"]) == b"job\n"
    assert d.run(pool="h", payload=1)["result"] == 1


def test_the_manuals_launcher_allows_one_program(d):
    script = re.search(r"```\n#!/bin/sh\n([^`]*)```", (ROOT / "man/tpoold.conf.5.scd").read_text())[1]
    backup = d.program("backup", "echo backup $GIVEN")
    d.start(f"{GUARDED}launcher = {d.program('only', script.replace('/usr/local/bin/backup', str(backup)))}")
    assert d.tpool("run", "--env", "GIVEN=1", backup)[0] == "backup\n"
    assert d.tpool("run", "echo", "ran", status=126)[0] == ""


def test_a_launcher_that_expands_variables_gets_signals_itself(d):
    catcher = d.program("catcher", 'trap "echo $1 $2; exit 5" USR1; echo ready; while :; do sleep 0.05; done')
    d.start(f"launcher = {catcher} ${{TPOOL_TIMEOUT:+-t$((TPOOL_TIMEOUT * 2))}} $TPOOL_MEMORY\n[machine]\ncpus = 4\nmemory = 4M")
    id = d.submit(["true"], timeout=999.5, memory="auto")
    until(lambda: d.output(id))
    d.ok("signal", ids=[id], signal="USR1")
    assert (d.wait(id)["exit_code"], d.output(id)) == (5, b"ready\n-t2000 1048576\n")


@pytest.mark.parametrize("tty", [False, True])
def test_a_cancel_command_runs_once_and_in_place_of_sigterm(d, tty):
    gate = d.start("launcher = env\ncancel_command = echo ending $TPOOL_JOB_ID\nkill_grace = 1h").gate()
    id = d.started(f"{gate.shell}; exit 4", tty=tty)[0]
    d.ok("cancel", ids=[id])
    until(lambda: d.output(id, "stdout" if tty else "stderr"))
    d.stop()
    d.start().ok("cancel", ids=[id])
    gate.open()
    assert (d.wait(id)["state"], d.show(id)["exit_code"]) == ("cancelled", 4)
    assert d.output(id, "stdout" if tty else "stderr").split() == [b"ending", b"1"]


def test_sigterm_follows_a_cancel_command_that_does_not_help(d):
    job = d.start("launcher = env\ncancel_command = false\nkill_grace = 0.3").run(["sleep", "600"], timeout=0.01)
    assert job["state"] == "timed_out" and job["finished_at"] - job["started_at"] > 0.3 and job["signal"] == signal.SIGTERM


def test_a_launcher_gets_the_memory_that_like_jobs_needed_here(d):
    d.start("[pool far]\nlauncher = env\n[machine]\ncpus = 2\nmemory = 8G")
    argv = ["printenv", "TPOOL_MEMORY"]
    assert int(d.output(d.run(argv, pool="far", memory="auto")["id"])) == 4 << 30
    peak = d.run(argv, memory="auto")["peak_memory"]
    assert int(d.output(d.run(argv, pool="far", memory="auto")["id"])) == peak + (128 << 20)


def test_a_launcher_gets_the_words_untouched(d):
    d.start("launcher = env 'VIA=a #b'")
    job = d.run(["sh", "-c", 'printf "%s|" "$VIA" "$1" "$PWD"; cat; exit 4', "sh", "$(x) *"],
                cwd="/usr", stdin="in")
    assert (job["exit_code"], d.output(job["id"])) == (4, b"a #b|$(x) *|/usr|in")


def test_a_launcher_is_the_daemons_and_gets_words_that_srun_cannot_misread(d):
    (d.dir / "theirs").mkdir()
    d.program("theirs/srun", "echo theirs")
    d.program("theirs/own", 'echo "$@" "$SLURM_JOB_ID"')
    d.program("srun", 'for word; do [ "$word" != : ] || exit 9; done; exec "$@"')
    d.env["PATH"] = f"{d.dir}:" + d.env["PATH"]
    env = {**d.env, "PATH": f"{d.dir}/theirs:/bin", "SLURM_JOB_ID": "5"}
    assert d.start("launcher = srun").tpool("run", "own", "a", ":", "b", env=env)[0] == "a : b \n"
