import os
import pathlib
import time

from executorlib import SlurmJobExecutor


def rank():
    from mpi4py import MPI
    marks = pathlib.Path(os.environ["MARKS"])
    (marks / "started").touch()
    while not (marks / "go").exists():
        time.sleep(0.1)
    return MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


if __name__ == "__main__":
    with SlurmJobExecutor(pmi_mode="pmi2") as executor:
        assert executor.submit(rank, resource_dict={"cores": 2}).result() == [(0, 2), (1, 2)]
