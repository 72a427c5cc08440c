"""`cluster = slurm`, with stand-ins for Slurm's commands. tests/slurm has the real ones."""
import os
import signal
import time

import pytest

from harness import alive, read, read_pid, stat_fields, until

SRUN = """echo "$*" > asked
[ -e refusal ] && { cat refusal >&2; exit 1; }
[ -e queue ] && echo "srun: job 7 queued and waiting for resources" >&2
while [ -e queue ]; do sleep 0.02; done
while [ "${1#-}" != "$1" ]; do shift; done
SLURM_JOB_ID=$$ exec /usr/bin/setsid "$@"
"""


@pytest.fixture
def c(d):
    d.program("srun", "").write_text("#!/bin/bash\n" + SRUN)
    d.program("scancel", 'echo "$*" >> scancels; [ $# = 1 ] || kill -$2 -$3')
    d.program("scontrol", f"/bin/cat {d.dir}/record && ! [ -e {d.dir}/down ]")
    d.program("squeue", f"[ $4 = 7 ] && /bin/cat {d.dir}/queue")
    (d.dir / "record").touch()
    d.env["PATH"] = f"{d.dir}:{d.env['PATH']}"
    return d.start("cluster = slurm\ncluster_options = --partition=gpu\nkill_grace = 1h")


def submit(d, *words):
    return int(d.tpool("submit", *words)[0])


def test_a_request_reaches_srun_in_its_units(c):
    c.tpool("run", "--cpus", "1.5", "--memory", "1T", "--gpus", "0.5", "--timeout", "61s", "true")
    assert "--job-name=tpool-1 --cpus-per-task=2 --gpus=1 --mem=1073741824K --time=61 --partition=gpu " in (c.dir / "asked").read_text()


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize("script, end", [
    ("exit 137", (137, None)), ("kill -KILL $$", (None, 9)), ("kill $$", (None, 15)), ("kill -INT $$", (None, 2)), ("true", (0, None))])
def test_a_signal_is_told_from_an_exit_code(c, shell, script, end):
    if shell == "dash":
        (c.dir / "srun").write_text("#!/bin/bash\n" + SRUN.replace('"$@"', 'dash "${@:4}"'))
    job = c.wait(submit(c, "-c", script))
    assert (job["exit_code"], job["signal"], job["error"], c.output(1, "stderr")) == (*end, None, b"")


def test_streams_variables_and_functions_come_through(c):
    noise = bytes(range(256)) * 1000 + b"\x1e\x1etpoold"
    (c.dir / "noise").write_bytes(noise)
    c.shell("f() { cat; cat noise >&2; (sleep 0.2; printenv | grep -c ^TPOOL_NODE) & }; export -f f; echo in | tpool submit --stdin - -c f")
    assert c.wait(1)["state"] == "succeeded"
    assert (c.output(1), c.output(1, "stderr")) == (b"in\n0\n", noise)


def test_the_cpu_time_is_the_jobs_own(c):
    job = c.wait(submit(c, "python3", "-c", "import time\nwhile time.process_time() < 0.3: pass"))
    assert job["cpu_user"] + job["cpu_system"] >= 0.25 and job["max_rss"] is None


def test_time_in_the_queue_is_waiting_also_across_a_restart(c):
    (c.dir / "queue").touch()
    submit(c, "--timeout", "2s", "-c", "echo $TPOOL_DEADLINE; exec sleep 600")
    until((c.dir / "asked").exists)
    c.kill()
    c.start()
    assert "Slurm's queue" in c.show(1)["reason"] and (c.show(1)["state"], c.show(1)["started_at"]) == ("queued", None)
    assert c.pool()["queued"] == 1
    for words in (["hold", 1], ["edit", 1, "--timeout", "1h"]):
        assert "Slurm's queue" in c.tpool(*words, status=1)[1]
    until(lambda: time.time() > c.show(1)["submitted_at"] + 2.5)
    left_at = time.time()
    (c.dir / "queue").unlink()
    job = c.wait(1)
    assert job["state"] == "timed_out" and job["started_at"] >= left_at - 0.01 and job["finished_at"] >= job["started_at"] + 1.99
    assert int(c.output(1)) >= int(left_at) + 2


def test_signals_and_a_cancel_reach_the_job(c):
    submit(c, "-c", "trap 'echo warned' USR1; trap 'echo saved; exit 3' TERM; echo ready; while :; do sleep 0.05; done")
    until(lambda: c.output(1) and c.show(1)["state"] == "running")
    c.tpool("signal", "USR1", 1)
    until(lambda: b"warned" in c.output(1))
    c.tpool("cancel", 1)
    assert (c.wait(1)["state"], c.show(1)["exit_code"], c.output(1)) == ("cancelled", 3, b"ready\nwarned\nsaved\n")


@pytest.mark.parametrize("script, out, end", [
    ("./train | tee out; echo done >> out", "ready\nsaved\ndone\n", (0, None)), ("echo ready > out; exec sleep 600", "ready\n", (None, 10))])
def test_a_warning_goes_to_the_processes_that_catch_it_or_else_to_all(c, script, out, end):
    c.program("train", "trap 'echo saved; exit' USR1; echo ready; while :; do sleep 0.05; done")
    (c.dir / "out").touch()
    submit(c, "--warn", "USR1@1m", "--timeout", "1h", "-c", script)
    until(lambda: read(c, "out") and c.show(1)["state"] == "running")
    c.tpool("drain", "--requeue")
    attempt, = until(lambda: c.show(1)["attempts"])
    assert (attempt["exit_code"], attempt["signal"], read(c, "out")) == (*end, out)


def test_a_cancel_takes_a_job_out_of_the_queue(c):
    (c.dir / "queue").touch()
    submit(c, "touch", "ran")
    until((c.dir / "asked").exists)
    c.tpool("cancel", "--state", "queued")
    assert (c.wait(1)["state"], c.show(1)["exit_code"], c.show(1)["signal"]) == ("cancelled", None, None)
    assert not (c.dir / "ran").exists()


@pytest.mark.parametrize("record, state, error", [
    ("JobState=OUT_OF_MEMORY Reason=OutOfMemory", "failed", "it ran out of memory: its limit was 100M"),
    ("JobState=COMPLETING Reason=TimeLimit", "timed_out", None), ("JobState=NODE_FAIL Reason=None", "failed", "in the state NODE_FAIL")])
def test_slurms_reason_for_ending_a_job_comes_back(c, record, state, error):
    (c.dir / "record").write_text(record)
    submit(c, "--memory", "100M", "-c", "echo $SLURM_JOB_ID; exec sleep 600")
    os.killpg(int(until(lambda: c.show(1)["state"] == "running" and c.output(1))), signal.SIGKILL)
    job = c.wait(1)
    assert job["state"] == state and (job["error"].endswith(error) if error else job["error"] is None)


@pytest.mark.parametrize("record, state", [("JobState=PREEMPTED", "failed"), ("JobState=COMPLETED", "succeeded")])
def test_a_job_that_exits_with_0_at_a_sigterm_has_succeeded_only_if_slurm_says_so(c, record, state):
    (c.dir / "record").write_text(record)
    assert c.wait(submit(c, "-c", "trap 'exit 0' TERM; kill 0"))["state"] == state


@pytest.mark.parametrize("options, asked", [("--gpu-memory 4G", ["--gpus=1"]), ("--gpus 0", [])])
def test_a_job_asks_for_a_card_only_if_it_needs_one(c, options, asked):
    c.tpool("run", *options.split(), "true")
    assert [word for word in (c.dir / "asked").read_text().split() if word.startswith("--gpus")] == asked


def test_a_job_runs_in_no_directory_but_its_own(c):
    (c.dir / "srun").write_text("#!/bin/bash\ncd /\n" + SRUN.partition("\n")[2])
    assert f"has no directory {c.dir}\n" in c.tpool("run", "pwd", status=126)[1]


def test_a_cancel_waits_for_a_controller_that_is_down(c):
    c.reload("cluster = slurm\nkill_grace = 0")
    c.program("scancel", 'echo "$*" >> scancels; [ -e down ] || kill -KILL -$1')
    c.program("scontrol", "echo >> asked_again; ! [ -e down ]")
    (c.dir / "down").touch()
    submit(c, "-c", "echo $$ > pid; exec sleep 600")
    until(lambda: c.show(1)["state"] == "running")
    c.tpool("cancel", 1)
    until((c.dir / "asked_again").exists)
    assert c.show(1)["state"] == "running"
    (c.dir / "down").unlink()
    assert c.wait(1)["state"] == "cancelled" and not alive(read_pid(c.dir / "pid"))


def test_the_agent_of_a_runner_that_is_killed_frees_the_allocation(c):
    (c.dir / "srun").write_text("#!/bin/bash\n" + SRUN.replace('exec /usr/bin/setsid "$@"', """setsid "$@" &\ntrap 'kill -KILL -$!' TERM; touch trapped; wait"""))
    submit(c, "-c", "echo $$ > id; exec sleep 600")
    until((c.dir / "trapped").exists)
    read_pid(c.dir / "id")
    agent = until(lambda: c.show(1)["state"] == "running" and c.show(1)["pid"])
    os.kill(int(stat_fields(agent)[1]), signal.SIGKILL)
    assert c.wait(1)["state"] == "lost" and until((c.dir / "scancels").exists)
    until(lambda: not alive(read_pid(c.dir / "id")))


def test_a_job_that_slurm_would_keep_queued_for_ever_fails(c):
    (c.dir / "queue").write_text("PartitionTimeLimit\n")
    assert c.wait(submit(c, "true"))["error"] == "Slurm would never start it, for the reason PartitionTimeLimit"


def test_a_refused_job_fails_but_one_waits_for_a_controller_that_is_down(c):
    (c.dir / "refusal").write_text("srun: error: Invalid partition name specified\n")
    assert c.wait(submit(c, "true"))["error"] == "Slurm did not start it: srun: error: Invalid partition name specified"
    (c.dir / "down").touch()
    submit(c, "true")
    until(lambda: "in trouble" in (c.show(2)["reason"] or ""))
    (c.dir / "refusal").unlink()
    assert (c.wait(2)["state"], c.show(2)["attempt"]) == ("succeeded", 1)


@pytest.mark.parametrize("keys, message", [
    ("cluster_options = -p gpu", "needs cluster = slurm"), ("cluster = slurm\ncluster_options = gpu", "options of srun"),
    ("cluster = slurm\nlauncher = env", "cannot go with"), ("cluster = slurm\ncluster_options = -M far", "SLURM_CLUSTERS")])
def test_a_config_that_cannot_work_is_refused(d, keys, message):
    assert message in d.configure(keys).shell("tpoold --check -c tpoold.conf 2>&1", status=78)


def test_check_prints_a_cluster_as_it_can_be_read_again(c):
    printed = c.shell("tpoold --check -c tpoold.conf | tee again.conf")
    assert "max = 100\n" in printed and c.shell("tpoold --check -c again.conf") == printed
