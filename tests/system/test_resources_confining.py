"""Keeping jobs to their cores and GPUs where there is no cgroup. tests/guest has the rest."""
import os
import subprocess

import pytest

from harness import handler_pool, until

CORES = sorted(os.sched_getaffinity(0))
SHOW_CORES = ["grep", "Cpus_allowed_list", "/proc/self/status"]
several_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two CPUs")


def printed(d, work, **fields):
    job = d.run(work, **fields)
    assert job["state"] == "succeeded", job
    return d.output(job["id"]).decode().strip()


def enforced_by(d):
    return {resource["name"]: resource.get("enforced_by") for resource in d.ok("status")["resources"]}


@several_cores
def test_a_job_runs_only_on_its_cores_and_the_next_on_all(d):
    d.start(f"max = 2\n[machine]\nconfine = cpus\ncpus = {len(CORES)}")
    held, pid, _ = d.started(d.gate().shell, cpus=1)
    taken = d.show(held)["cores"]
    assert sorted(os.sched_getaffinity(pid)) == taken and len(taken) == 1
    for fields in ({"cpus": 1}, {"cpus": 0.5, "tty": True}, {"cpus": 1, "stdout_path": str(d.dir / "out")}):
        core = int(printed(d, SHOW_CORES, **fields).split()[1])
        assert core in CORES and [core] != taken
    assert printed(d, ["nproc"]) == str(len(CORES))


@several_cores
def test_a_handler_is_confined_once_a_reload_asks_for_that(d):
    pool = handler_pool(d.program("cores", """while read -r job; do echo "$job" | jq -c "{id, result: $(env -i nproc)}"; done"""), cpus=1, min=1, max=1)
    assert d.start(pool).run(pool="h", payload=1)["result"] == len(CORES)
    d.reload(pool + "[machine]\nconfine = cpus")
    assert d.run(pool="h", payload=1)["result"] == 1


def test_status_and_the_log_say_how_each_resource_is_enforced(d):
    d.start("[resources]\ndatabase = 1")
    assert enforced_by(d) == {"cpus": "nothing", "memory": "polling", "gpus": "nothing", "database": None}
    until(lambda: "enforcing cpus by nothing, memory by polling and gpus by nothing" in d.log())
    d.reload("[machine]\nconfine = both")
    assert (enforced_by(d)["cpus"], enforced_by(d)["gpus"]) == ("affinity", "variable")
    until(lambda: "gpus has changed from nothing to variable" in d.log())
    assert d.log().count("has changed") == 2


def test_a_confined_job_that_asks_for_no_gpu_sees_none(d):
    show, env = 'echo "${CUDA_VISIBLE_DEVICES-unset} ${TPOOL_GPUS-unset}"', {"CUDA_VISIBLE_DEVICES": "7"}
    d.start("[pool away]\nlauncher = env\n[machine]\ngpus = 4,5\nconfine = gpus")
    assert printed(d, show, env=env) == "unset"
    assert printed(d, show, env=env, gpus=2) == "4,5 2"
    assert "--env cannot" in d.ask("submit", command=show, set_env=env)["message"]
    assert printed(d, show, set_env=env, pool="away") == "7 unset"


def test_no_stale_variable_hides_an_amd_card(d):
    stale = dict.fromkeys(["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"], "3")
    show = "env | grep -E '^(ROCR|HIP|CUDA|GPU)_' | sort"
    d.start("[machine]\ngpus = 3,\ngpu_variable = ROCR_VISIBLE_DEVICES")
    assert printed(d, show, set_env=stale, gpus=1) == "ROCR_VISIBLE_DEVICES=3"
    assert len(printed(d, show, set_env=stale).split()) == 3


def test_a_share_by_memory_is_in_the_environment(d):
    d.program("nvidia-smi", 'case $1 in --query-gpu=*) echo "0, GPU-0abc, 8192, 0, 0, Default, Made Up";; esac')
    d.env["PATH"] = f"{d.dir}:{d.env['PATH']}"
    show = 'echo "$TPOOL_GPUS ${TPOOL_GPU_MEMORY-unset}"'
    assert printed(d.start(), show, gpu_memory=2 << 30) == f"0.25 {2 << 30}"
    assert printed(d, show, gpus=1, gpu_memory=2 << 30) == f"1 {2 << 30}"
    assert printed(d, show, gpus=1, env={"TPOOL_GPU_MEMORY": "1"}) == "1 unset"


def test_confined_jobs_get_cores_of_their_own_also_across_a_restart(d):
    cores = sorted(os.sched_getaffinity(0))
    gate = d.start(f"max = 600\n[machine]\nconfine = cpus, gpus\ncpus = {len(cores) + 1}").gate()
    assert f"cpus is taken as {len(cores)}" in d.log()
    d.pipeline([{"op": "submit", "argv": gate.argv, "cpus": 0.6}] * (len(cores) + 1))
    until(lambda: sorted(core for job in d.jobs() for core in job["cores"]) == cores)
    d.kill()
    assert d.start().states()[-1] == "queued" and len(d.run(["true"], cpus=0.4, priority=1)["cores"]) == 1
    assert "confine = both" in subprocess.check_output([d.build / "tpoold", "-c", d.conf, "--check"], text=True)
