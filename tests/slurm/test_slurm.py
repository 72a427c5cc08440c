"""The manual's recipe, on a real cluster. Each test ends with a check that no allocation is left."""
import csv
import os
import re
import signal
import subprocess
import time

import pytest

from harness import ME, PATIENCE, ROOT, stat_fields, until

RECIPE = re.search(r"```\n\[pool\]\n([^`]*cluster = slurm[^`]*)```", (ROOT / "man/tpoold.conf.5.scd").read_text())[1]


def start_on_cluster(d, then, *options):
    id = int(d.tpool("submit", "-p", "cluster", *options, "-c", f"echo started; {then}")[0])
    until(lambda: d.output(id) and d.show(id)["state"] == "running", "the job to start")
    assert subprocess.getoutput("squeue -h -o %t") == "R"
    return id


def test_a_batch_fills_this_machine_and_then_both_nodes(d):
    gate = d.start(RECIPE).gate()
    d.tpool("map", "--detach", "-c", f"echo ${{SLURMD_NODENAME:-here}}; {gate.shell}", input="x\n" * 6)
    places = [until(lambda: d.output(id)).decode().strip() for id in range(1, 7)]
    assert places[:2] == ["here", "here"] and sorted(places[2:]) == ["a", "a", "b", "b"]
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 6}


def test_everything_about_a_job_comes_through(d):
    script = 'printf "%s|" "$1" "$PWD" "$GIVEN"; cat; echo oops >&2; exit 9'
    out, err = d.start(RECIPE).tpool("run", "-p", "cluster", "--stdin", "-", "sh", "-c", script, "sh", "a  $b;",
                                     input="input", env={**d.env, "GIVEN": "x y"}, status=9)
    assert out == f"a  $b;|{d.dir}|x y|input"
    assert err == "oops\n"


@pytest.mark.parametrize("script, end", [("kill -KILL $$", (None, 9)), ("exit 137", (137, None))])
def test_a_signal_comes_back_as_it_is(d, script, end):
    d.start(RECIPE).tpool("run", "-p", "cluster", "-c", script, status=137)
    assert (d.show(1)["exit_code"], d.show(1)["signal"]) == end


def test_the_cpu_time_is_the_jobs(d):
    d.start(RECIPE).tpool("run", "-p", "cluster", "python3", "-c", "import time\nwhile time.process_time() < 1: pass")
    assert 0.95 <= d.show(1)["cpu_user"] + d.show(1)["cpu_system"] < 1.2


def test_running_out_of_memory_comes_back(d, enforces_memory):
    d.start(RECIPE).tpool("run", "-p", "cluster", "--memory", "50M", "python3", "-c", "b'x' * 2**29", status=137)
    assert d.show(1)["error"] == "it ran out of memory: its limit was 50M"


def test_time_in_slurms_queue_is_waiting(d):
    gate = d.start(RECIPE).gate()
    for _ in "ab":
        d.tpool("submit", "-p", "cluster", "--cpus", "2", *gate.argv)
    until(lambda: d.states() == ["running"] * 2)
    id = int(d.tpool("submit", "-p", "cluster", "--timeout", "3s", "true")[0])
    until(lambda: time.time() > d.show(id)["submitted_at"] + 4)
    assert (d.show(id)["state"], subprocess.getoutput(f"squeue -h -n tpool-{id} -o %t")) == ("queued", "PD")
    gate.open()
    assert d.wait(id)["state"] == "succeeded" and d.show(id)["started_at"] > d.show(id)["submitted_at"] + 4


@pytest.mark.parametrize("options, words", [("--cpus 64", "would never start it"), ("--memory 9T", "did not start it: srun: error: ")])
def test_a_job_that_slurm_cannot_run_fails_with_its_words(d, options, words):
    assert words in d.start(RECIPE).tpool("run", *options.split(), "true", status=125)[1]


def test_a_job_that_the_clusters_admin_cancels_has_not_succeeded(d):
    id = start_on_cluster(d.start(RECIPE), "trap 'exit 0' TERM; sleep 1000")
    subprocess.run(["scancel", "-n", f"tpool-{id}"], check=True)
    assert d.wait(id)["state"] == "failed" and "Slurm has ended it" in d.show(id)["error"]


def test_a_sweep_spreads_over_this_machine_and_both_nodes_through_a_kill(d):
    gate = d.start(RECIPE).gate()
    d.program("work", f'echo $1 >> ran; {gate.shell}; [ $1 != 7 -o -e mended ] && echo "{{\\"place\\": \\"${{SLURMD_NODENAME:-here}}\\"}}"')
    line = ["sweep", "--resume", "wide", "--names", "n", "./work", "{n}", ":::", *range(1, 10)]
    sweep = d.popen(*line)
    until(lambda: sorted(d.states()) == ["queued"] * 3 + ["running"] * 6)
    d.kill()
    assert sorted(d.start().states()) == ["queued"] * 3 + ["running"] * 6
    gate.open()
    assert sweep.communicate(timeout=PATIENCE) and sweep.returncode == 1
    (d.dir / "mended").touch()
    d.tpool(*line)
    rows = list(csv.DictReader(d.tpool("results", "wide", "--csv")[0].splitlines()))
    assert [(row["n"], row["state"]) for row in rows] == [(str(n), "succeeded") for n in range(1, 10)]
    assert {row["place"] for row in rows} == {"here", "a", "b"}
    assert sorted((d.dir / "ran").read_text().split()) == list("1234567789")


@pytest.mark.parametrize("state", ["cancelled", "timed_out"])
def test_ending_a_job_frees_its_allocation(d, state):
    id = start_on_cluster(d.start(RECIPE), "sleep 1000", *(["--timeout", "8s"] if state == "timed_out" else []))
    if state == "cancelled":
        d.tpool("cancel", id)
    assert d.wait(id)["state"] == state


def test_a_job_on_the_cluster_outlives_the_daemon(d):
    gate = d.start(RECIPE).gate()
    id = start_on_cluster(d, f"{gate.shell}; echo ended; exit 4")
    d.kill()
    assert d.start().show(id)["state"] == "running"
    gate.open()
    assert (d.wait(id)["exit_code"], d.output(id)) == (4, b"started\nended\n")


def test_a_job_too_large_for_this_machine_reaches_slurm_with_its_request(d):
    d.start(RECIPE + "[machine]\ncpus = 1\nmemory = 64M")
    out = d.tpool("run", "--cpus", "2", "--memory", "100M", "-c", "squeue -h -j $SLURM_JOB_ID -o '%C %m'")[0]
    assert (out, d.show(1)["pool"]) == ("2 100M\n", "cluster")


@pytest.mark.parametrize("options, asked", [
    ("--cpus 0.5 --gpus 0 --memory 1B", "1 1M UNLIMITED"), ("--cpus 1.5 --memory 1M --timeout 61s", "2 1M 2:00"),
    ("--memory auto --timeout 2d", "1 200M 2-00:00:00")])
def test_what_a_job_asks_for_reaches_slurm_in_its_units(d, options, asked):
    d.start(RECIPE + "[machine]\ncpus = 4\nmemory = 800M")
    assert d.tpool("run", "-p", "cluster", *options.split(), "-c", "squeue -h -j $SLURM_JOB_ID -o '%C %m %l'")[0] == asked + "\n"


def test_usr1_reaches_the_job(d):
    id = start_on_cluster(d.start(RECIPE), "trap 'echo warned' USR1; trap 'exit 5' USR2; echo ready; while :; do sleep 0.1; done")
    until(lambda: b"ready" in d.output(id))
    d.tpool("signal", "USR1", id)
    until(lambda: b"warned" in d.output(id))
    d.tpool("signal", "USR2", id)
    assert (d.wait(id)["exit_code"], d.output(id)) == (5, b"started\nready\nwarned\n")


def test_a_warning_goes_only_to_the_processes_that_catch_it(d):
    d.program("train", "trap 'echo saved; exit' USR1; echo ready; while :; do sleep 0.1; done")
    id = start_on_cluster(d.start(RECIPE), "./train | tee log; echo done", "--cpus", "2", "--timeout", "1m", "--warn", "USR1@55s")
    assert (d.wait(id)["state"], d.output(id)) == ("succeeded", b"started\nready\nsaved\ndone\n")


def test_a_cancelled_job_has_time_to_finish(d):
    gate = d.start(RECIPE + "kill_grace = 1h").gate()
    id = start_on_cluster(d, f"trap 'echo saving; {gate.shell}; sleep 2; echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done")
    until(lambda: b"ready" in d.output(id))
    d.tpool("cancel", id)
    until(lambda: b"saving" in d.output(id))
    gate.open()
    assert (d.wait(id)["state"], d.output(id)) == ("cancelled", b"started\nready\nsaving\nsaved\n")


def test_a_job_that_ignores_sigterm_is_ended_all_the_same(d):
    id = start_on_cluster(d.start(RECIPE + "kill_grace = 1s"), "trap '' TERM; echo ready; sleep 1000")
    until(lambda: b"ready" in d.output(id))
    d.tpool("cancel", id)
    assert (d.wait(id)["state"], d.show(id)["signal"]) == ("cancelled", 9)


def test_a_cancel_takes_only_its_own_job_out_of_slurms_queue(d):
    gate = d.start(RECIPE + "kill_grace = 1h").gate()
    ids = [int(d.tpool("submit", "-p", "cluster", "--cpus", "2", *gate.argv)[0]) for _ in range(3)]
    until(lambda: sorted(subprocess.getoutput("squeue -h -o %t").split()) == ["PD", "R", "R"])
    pending = int(re.match(r"tpool-(\d+)", subprocess.getoutput("squeue -h -t PD -o %j"))[1])
    d.tpool("cancel", pending)
    assert d.wait(pending)["state"] == "cancelled"
    gate.open()
    assert d.ok("wait", ids=ids)["counts"] == {"succeeded": 2, "cancelled": 1}


def test_in_a_pool_with_a_user_the_job_has_its_own_variables_and_slurms(d):
    d.start(RECIPE + f"user = {ME}\nallow = {ME}\nenv = SLURM_CONF={d.env['SLURM_CONF']}")
    env = {**d.env, "GIVEN": "x 'y'\n", "SLURM_PARTITION": "none", "SLURMD_NODENAME": "stale"}
    out = d.tpool("run", "-p", "cluster", "sh", "-c", 'echo "$GIVEN$SLURMD_NODENAME $0"', ":", env=env)[0]
    assert out in ("x 'y'\na :\n", "x 'y'\nb :\n")


def test_a_directory_that_the_node_lacks_is_not_replaced_by_tmp(d):
    gate = d.start(RECIPE).gate()
    for _ in "ab":
        d.tpool("submit", "-p", "cluster", "--cpus", "2", *gate.argv)
    until(lambda: d.states() == ["running"] * 2)
    (d.dir / "here").mkdir()
    d.tpool("submit", "-p", "cluster", "--cwd", "here", "pwd")
    until(lambda: subprocess.getoutput("squeue -h -n tpool-3 -o %t") == "PD")
    (d.dir / "here").rename(d.dir / "gone")
    gate.open()
    assert (d.wait(3)["exit_code"], d.output(3)) == (126, b"") and b"has no directory" in d.output(3, "stderr")


def test_a_killed_runner_leaves_no_allocation(d):
    id = start_on_cluster(d.start(RECIPE), "sleep 1000")
    os.kill(int(stat_fields(d.show(id)["pid"])[1]), signal.SIGKILL)
    assert d.wait(id)["state"] == "lost"


def test_srun_works_within_a_job(d):
    assert d.start(RECIPE).tpool("run", "-p", "cluster", "--cpus", "2", "srun", "-n2", "-c1", "echo", "step")[0] == "step\n" * 2


def test_a_timeout_may_be_the_most_that_the_partition_allows(d):
    d.start(RECIPE + "cluster_options = --partition short")
    assert d.tpool("run", "-p", "cluster", "--timeout", "1h", "-c", "squeue -h -j $SLURM_JOB_ID -o %P")[0] == "short\n"
    assert "would never start it" in d.tpool("run", "-p", "cluster", "--timeout", "2h", "true", status=125)[1]


def test_without_queues_a_batch_goes_wherever_there_is_room(d):
    out = d.start(RECIPE + "max = 4\nqueue = 0").tpool("map", "-c", "sleep 0.2; echo ${SLURMD_NODENAME:-here} # {}", input="x\n" * 30)[0].split()
    assert len(out) == 30 and out.count("here") > 2 and {"a", "b"} <= set(out)
