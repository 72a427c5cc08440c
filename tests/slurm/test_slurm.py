"""The manual's recipe, on a real cluster. Each test ends with a check that no allocation is left."""
import re
import subprocess

import pytest

from harness import ROOT, until

RECIPE = re.search(r"```\n\[pool\]\n([^`]*srun[^`]*)```", (ROOT / "man/tpoold.conf.5.scd").read_text())[1]


def start_on_cluster(d, then, *options):
    id = int(d.tpool("submit", "-p", "cluster", *options, "-c", f"echo started; {then}")[0])
    until(lambda: d.output(id), "the job to start")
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
    assert [line for line in err.splitlines() if not line.startswith("srun: ")] == ["oops"]


def test_a_signal_shows_as_an_exit_code(d):
    d.start(RECIPE).tpool("run", "-p", "cluster", "-c", "kill -KILL $$", status=137)
    assert (d.show(1)["exit_code"], d.show(1)["signal"]) == (137, None)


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
