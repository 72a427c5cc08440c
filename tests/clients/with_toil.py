import os
import pathlib
import time

from toil.common import Toil
from toil.job import Job


def cards():
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def on_a_gpu():
    marks = pathlib.Path(os.environ["MARKS"])
    (marks / "started").touch()
    while not (marks / "go").exists():
        time.sleep(0.1)
    return cards()


def root(job):
    return cards(), job.addChildFn(on_a_gpu, cores=2, memory="500M", disk="1M", accelerators="cuda:1").rv()


if __name__ == "__main__":
    options = Job.Runner.getDefaultArgumentParser().parse_args(["store", "--batchSystem", "slurm", "--retryCount", "0"])
    with Toil(options) as toil:
        assert toil.start(Job.wrapJobFn(root, cores=1, memory="500M", disk="1M")) == ("", "0")
