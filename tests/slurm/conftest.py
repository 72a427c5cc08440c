"""A Slurm cluster of two nodes. It needs the private namespaces that `./dev test-slurm` makes."""
import os
import pathlib
import subprocess
import sys
import tempfile

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "system"))
from harness import Daemon, until  # noqa: E402

NETWORK = """hostname localhost; ip link set lo up
ip link add here type veth peer name there; ip address add 10.0.0.1/24 dev here; ip link set here up"""

CONFIG = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge
StateSaveLocation={home}/controller
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=2 RealMemory=1000
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=2 RealMemory=1000
PartitionName=all Nodes=a,b Default=YES State=UP
"""


@pytest.fixture(scope="session")
def slurm_conf():
    assert os.getppid() == 1, "run this through ./dev test-slurm"
    subprocess.run(["sh", "-ec", NETWORK], check=True)
    with tempfile.TemporaryDirectory(prefix="tpoold-slurm-") as directory:
        home = pathlib.Path(directory)
        home.chmod(0o755)
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        (home / "slurm.conf").write_text(CONFIG.format(home=home))
        os.environ["SLURM_CONF"] = str(home / "slurm.conf")
        servers = [subprocess.Popen(["munged", "--foreground", f"--socket={home}/munge", f"--key-file={home}/key",
                                     f"--pid-file={home}/munge.pid", f"--seed-file={home}/seed"])]
        try:
            until((home / "munge").exists, "munge")
            servers += [subprocess.Popen(line.split()) for line in ("slurmctld -D", "slurmd -D -N a", "slurmd -D -N b")]
            until(lambda: subprocess.getoutput("sinfo -h -o '%D %t'") == "2 idle", "both nodes")
            yield home / "slurm.conf"
        finally:
            for server in reversed(servers):
                server.terminate()
                server.wait()


@pytest.fixture
def d(slurm_conf):
    with tempfile.TemporaryDirectory(prefix="tpoold-test-") as directory:
        daemon = Daemon(directory)
        daemon.env["SLURM_CONF"] = str(slurm_conf)
        yield daemon
        daemon.close()
    until(lambda: subprocess.getoutput("squeue -h") == "", "every allocation to be freed")
