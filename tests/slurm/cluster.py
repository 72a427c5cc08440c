"""Private Slurm clusters. They need the namespaces that `./dev` makes for them."""
import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "system"))
from harness import until  # noqa: E402

NETWORK = """ip link show here >/dev/null 2>&1 && exit
ip link add here type veth peer name there; ip address add 10.0.0.1/24 dev here; ip link set here up"""

CONFIG = """ClusterName=tpoold
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthInfo=socket={home}/munge
StateSaveLocation={home}/controller
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
"""

ACCOUNTING = """AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={home}/munge
AccountingStoreFlags=job_comment
"""

DATABASE = """AuthInfo=socket={home}/munge
DbdHost=localhost
SlurmUser=root
PidFile={home}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=3306
StorageUser=root
"""


CGROUPS = """CgroupPlugin=cgroup/v1
CgroupMountpoint={home}/cgroups
ConstrainRAMSpace=yes
ConstrainSwapSpace=yes
"""

CONFINE = """mkdir -p {home}/cgroups/memory
mount -t cgroup -o memory none {home}/cgroups/memory
exec "$@"
"""


def succeeds(*command, **options):
    return subprocess.run(command, capture_output=True, **options).returncode == 0


@contextlib.contextmanager
def cluster(nodes, settings, port=6817, accounting=False, confined=False):
    """`nodes` maps names to their sizes. Gives the path of slurm.conf."""
    assert os.getppid() == 1, "run this through ./dev"
    subprocess.run(["sh", "-ec", NETWORK], check=True)
    with tempfile.TemporaryDirectory(prefix="tpoold-slurm-") as directory, contextlib.ExitStack() as servers:
        home = pathlib.Path(directory)
        home.chmod(0o755)
        env = {**os.environ, "SLURM_CONF": str(home / "slurm.conf")}

        def serve(line):
            with open(home / "log", "ab") as log:
                server = servers.enter_context(subprocess.Popen(line.split(), env=env, stdout=log, stderr=log))
            servers.callback(server.terminate)

        for name, content in (("key", os.urandom(128)), ("slurmdbd.conf", DATABASE.format(home=home).encode())):
            (home / name).write_bytes(content)
            (home / name).chmod(0o600)
        (home / "slurm.conf").write_text(
            (CONFIG + ACCOUNTING * accounting).format(home=home, port=port) +
            "".join(f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port + 100 + i} {size}\n"
                    for i, (name, size) in enumerate(nodes.items())) + settings)
        serve(f"munged --foreground --socket={home}/munge --key-file={home}/key --pid-file={home}/munge.pid --seed-file={home}/seed")
        until((home / "munge").exists, "munge")
        if accounting:
            options = f"--no-defaults --user=root --datadir={home}/db"
            subprocess.run(["mariadb-install-db", *options.split()], check=True, capture_output=True)
            serve(f"mariadbd {options} --socket={home}/db.sock --bind-address=127.0.0.1 --skip-grant-tables")
            until(lambda: succeeds("mariadb", "--no-defaults", f"--socket={home}/db.sock", "-e", "SELECT 1"), "MariaDB")
            serve("slurmdbd -D")
            until(lambda: succeeds("sacctmgr", "list", "cluster", env=env), "slurmdbd")
        if confined:
            (home / "cgroup.conf").write_text(CGROUPS.format(home=home))
            (home / "confine").write_text(CONFINE.format(home=home))
        prefix = f"unshare --cgroup --mount sh -e {home}/confine " * confined
        for line in ("slurmctld -D", *(f"{prefix}slurmd -D -N {name}" for name in nodes)):
            serve(line)
        until(lambda: subprocess.run(["sinfo", "-h", "-o", "%D %t"], env=env, capture_output=True, text=True).stdout ==
              f"{len(nodes)} idle\n", "the nodes")
        yield home / "slurm.conf"
