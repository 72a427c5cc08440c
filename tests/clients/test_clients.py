"""Real clients, unchanged. Each runs twice: the second time, the daemon is killed in the middle."""
import pathlib
import subprocess
import sys
import tempfile
import time

import pytest

HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "system"))
from harness import BUILD, ROOT, Daemon, until  # noqa: E402
from slurm_transcripts import USER  # noqa: E402

OUTAGE = 3
CONDA = ROOT / "build/tools/clients/bin"
# Each client's jobs make the file `started` in $MARKS, and then wait for `go` there.
CLIENTS = {
    **{f"submitit-{case}": (["python", HERE / "with_submitit.py", case], states) for case, states in {
        "job": ["succeeded"], "array": ["succeeded"] * 6, "failure": ["failed"], "cancel": ["cancelled"],
        "checkpoint": ["succeeded"]}.items()},
    "dask": (["python", HERE / "with_dask.py"], None),
    "snakemake": (["snakemake", "--slurm", "--jobs", "3", "--snakefile", HERE / "Snakefile", "--default-resources",
                   "mem_mb=500", "runtime=5"], ["succeeded"] * 3),
    "batchtools": (["Rscript", HERE / "with_batchtools.R"], ["succeeded"] * 3),
    "toil": (["python", HERE / "with_toil.py"], ["succeeded"] * 2),
    "executorlib": (["sbatch", "--wait", "-n", "2", "--wrap", f"python {HERE}/with_executorlib.py"], ["succeeded"]),
    "mpirun": (["sbatch", "--wait", HERE / "with_mpirun.sh"], ["succeeded"]),
}


@pytest.fixture
def d():
    with tempfile.TemporaryDirectory(prefix="tpoold-test-") as directory:
        daemon = Daemon(directory)
        daemon.env.update(PATH=f"{BUILD}/slurm-bin:{CONDA}:{daemon.env['PATH']}", USER=USER, MARKS=directory, PYTHONDONTWRITEBYTECODE="1")
        yield daemon.start("max = 8\nkill_grace = 2s\n[machine]\ncpus = 4\ngpus = 0,1")
        daemon.close()


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed"])
@pytest.mark.parametrize("name", CLIENTS)
def test_client(d, name, killed):
    command, states = CLIENTS[name]
    with subprocess.Popen(command, cwd=d.dir, env=d.env) as client:
        try:
            until(lambda: (d.dir / "started").exists() or client.poll() is not None, "a job")
            if killed:
                d.kill()
            (d.dir / "go").touch()
            if killed:
                # The client and its jobs go on meanwhile, and their calls find no daemon.
                time.sleep(OUTAGE)
                d.start()
            assert client.wait(300) == 0
        finally:
            client.kill()
    d.ok("wait", all=True)
    assert d.states() == states or (states is None and len(d.states()) == 2)
