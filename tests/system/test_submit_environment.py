"""What a job starts with: its directory, variables and limits."""
import os
import pwd
import shlex
import signal
import subprocess

import pytest

from harness import ME, handler_pool, until

POOLS = f"""max = 8
[pool a]
env = MODEL=a ONLY_A=1
[pool b]
env = MODEL=b
[pool guarded]
user = {ME}
allow = {ME}
launcher = env
env = MODEL=guarded
[machine]
cpus = 16
gpus = 0,1
"""
NAMES = "OMP_NUM_THREADS CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER TERM MODEL ONLY_A TPOOL_CPUS TPOOL_GPUS".split()


def chosen(output):
    return " ".join(sorted(line for line in output.split() if line.split("=")[0] in NAMES))


@pytest.mark.parametrize("line, expected", [
    ("tpool run --cpus 1 tpool run --cpus 8", "OMP_NUM_THREADS=8 TPOOL_CPUS=8"),
    ("tpool run -p a --cpus 1 --gpus 1 --tty tpool run", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1"),
    ("tpool run -p a tpool run -p b", "MODEL=b"),
    ("tpool run -p guarded --cpus 1 tpool run", ""),
    ("tpool run --cpus 1 tpool run --cpus 2 tpool run --cpus 3", "OMP_NUM_THREADS=3 TPOOL_CPUS=3"),
    ("OMP_NUM_THREADS=1 tpool run --cpus 1 tpool run --cpus 8", "OMP_NUM_THREADS=1 TPOOL_CPUS=8"),
    ("tpool run --cpus 1 --env OMP_NUM_THREADS=1 tpool run", "OMP_NUM_THREADS=1"),
    ("tpool run -p a --cpus 1 env OMP_NUM_THREADS=4 MODEL=own tpool run -p b", "MODEL=own OMP_NUM_THREADS=4"),
    ("CUDA_VISIBLE_DEVICES=7 CUDA_DEVICE_ORDER=PCI_BUS_ID tpool run --gpus 1 tpool run --gpus 1 tpool run",
     "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=7"),
])
def test_a_child_has_what_the_user_set_and_not_what_its_parent_was_given(d, line, expected):
    assert chosen(d.start(POOLS).shell(f"{line} env", stdin=subprocess.DEVNULL)) == expected


def test_a_childs_hook_and_a_batchs_hook_have_none_of_it_either(d):
    d.start(POOLS).shell("tpool run -p a --cpus 1 -c " + shlex.quote(
        "tpool run --on-finish 'env > one; mv one job' true; tpool sweep --on-finish 'env > two; mv two batch' true ::: 1"))
    until(lambda: (d.dir / "job").exists() and (d.dir / "batch").exists())
    assert chosen((d.dir / "job").read_text() + (d.dir / "batch").read_text()) == ""


def test_a_handlers_child_has_the_logins_path_back(d):
    script = f"read -r line; {d.build}/tpool run printenv PATH >&2; echo '{{\"id\":1,\"result\":1}}'; exec cat"
    d.start(handler_pool(d.program("handler", script), env="PATH=/bin:/of/pool", min=0))
    assert d.run(pool="h", payload=0)["state"] == "succeeded"
    assert d.output(1, "stderr") == d.output(d.run(["printenv", "PATH"])["id"])


def test_a_job_gets_the_callers_directory_and_umask(d):
    assert d.start().tpool("run", "-c", "pwd; umask", cwd="/usr", umask=0o27)[0] == "/usr\n0027\n"


def test_the_environment_is_the_given_one_and_is_never_shown(d):
    job = d.start().run(["/usr/bin/env"], env={"SECRET": "hunter2", "TPOOL_JOB_ID": "9"})
    assert sorted(d.output(1).decode().split()) == [
        "SECRET=hunter2", "TPOOL_ATTEMPT=1", "TPOOL_BATCH_SLOT=1", "TPOOL_JOB_ID=1", "TPOOL_POOL=default", "TPOOL_SLOT=0",
        f"TPOOL_SOCKET={d.socket}"]
    assert "hunter2" not in str(job) + d.log()


def test_the_defaults_are_those_of_a_login(d):
    user = pwd.getpwuid(os.getuid())
    directory = os.path.realpath(user.pw_dir) if os.path.isdir(user.pw_dir) else "/"
    d.start().run('echo "$USER"; echo "$HOME"; pwd -P')
    assert d.output(1).decode().splitlines() == [user.pw_name, user.pw_dir, directory]


def test_a_job_starts_clean(d):
    d.configure().spawn(preexec_fn=lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
                        pass_fds=[os.dup2(os.open("/dev/null", os.O_RDONLY), 77)])
    os.close(77)
    d.ready().run(["grep", "-E", "SigBlk|SigIgn", "/proc/self/status"])
    assert d.output(1).split()[1::2] == [b"0" * 16] * 2
    d.run("ls /proc/$$/fd; [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leader")
    assert d.output(2).split() == [b"0", b"1", b"2", b"leader"]


def test_a_job_has_its_submitters_limits_and_nice_value(d):
    before, show = "ulimit -s 30000 -n 512; ulimit -Sc 0; renice -n 7 $$ >/dev/null", "ulimit -Sa; ulimit -Ha; nice"
    d.start().shell(f"{before}; tpool submit --on-finish '{show}' -c '{show}'")
    until(lambda: d.states() == ["succeeded"] * 2)
    assert d.output(1).decode() == d.output(2).decode() == d.shell(f"{before}; {show}")


def test_variables_add_up(d):
    d.start("env = A=pool B=pool C=pool D=pool\ncwd = /usr")
    assert d.tpool("submit", "--follow", "--env", "C=set", "-c", "echo $A $B $C $D", env={**d.env, "B": "own", "C": "own"})[0] == "pool own set pool\n"
    d.tpool("edit", 1, "--env", "A=edited")
    d.tpool("retry", 1, "--env", "D=retried")
    assert d.wait(1) and d.output(1) == b"edited own set retried\n"
    assert d.output(d.run("echo $A $PWD")["id"]) == b"pool /usr\n"


def test_no_shell_stands_between_a_signal_and_its_program(d):
    program = d.start().program("p", "trap 'exit 0' USR1; echo ready; while :; do :; done")
    id = d.submit(f"cd / && {program}")
    until(lambda: d.output(id))
    d.ok("signal", ids=[id], signal="USR1")
    assert d.wait(id)["state"] == "succeeded"


def test_a_submitters_service_does_not_reach_the_job(d):
    names = ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "LISTEN_FDS", "LISTEN_PID", "INVOCATION_ID", "KEPT"]
    out = d.start().tpool("run", "env", env={**d.env, **dict.fromkeys(names, "1")})[0]
    assert [name for name in names if name in out] == ["KEPT"]


def test_a_job_outside_a_batch_has_its_workers_slot_from_one(d):
    job = d.start().run("echo $((TPOOL_BATCH_SLOT - TPOOL_SLOT))", env={"TPOOL_BATCH_SLOT": "9"})
    assert d.output(job["id"]) == b"1\n"
