import os
import subprocess
import tempfile

import pytest

from cluster import cluster
from harness import Daemon, until


@pytest.fixture(scope="session")
def slurm_conf():
    """A cluster of two nodes."""
    with cluster(dict.fromkeys("ab", "CPUs=2 RealMemory=1000"),
                 "SelectTypeParameters=CR_CPU\nPartitionName=all Nodes=a,b Default=YES State=UP\nPartitionName=short Nodes=a,b MaxTime=60\n") as conf:
        os.environ["SLURM_CONF"] = str(conf)
        yield conf


@pytest.fixture
def enforces_memory(d):
    """A second cluster, whose cgroups lie below the one that this process is in."""
    if not os.path.ismount("/sys/fs/cgroup/memory"):
        pytest.skip("without systemd, Slurm enforces memory only with cgroups of version 1")
    with cluster({"c": "CPUs=2 RealMemory=1000"}, "SelectTypeParameters=CR_CPU_Memory\nTaskPlugin=task/cgroup\n"
                 "PartitionName=all Nodes=c Default=YES State=UP\n", port=7817, confined=True) as conf:
        d.env["SLURM_CONF"] = str(conf)
        yield


@pytest.fixture
def d(slurm_conf):
    with tempfile.TemporaryDirectory(prefix="tpoold-test-") as directory:
        daemon = Daemon(directory)
        daemon.env["SLURM_CONF"] = str(slurm_conf)
        yield daemon
        daemon.close()
    until(lambda: subprocess.getoutput("squeue -h") == "", "every allocation to be freed")
