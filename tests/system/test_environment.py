"""What a job that a job submits has of its parent's environment."""
import shlex
import subprocess

import pytest

from harness import ME, handler_pool, until

POOLS = f"""max = 8
[pool a]
env = MODEL=a ONLY_A=1
[pool b]
env = MODEL=b
[pool guarded]
user = {ME}
allow = {ME}
launcher = env
env = MODEL=guarded
[machine]
cpus = 16
gpus = 0,1
"""
NAMES = "OMP_NUM_THREADS CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER TERM MODEL ONLY_A TPOOL_CPUS TPOOL_GPUS".split()


def chosen(output):
    return " ".join(sorted(line for line in output.split() if line.split("=")[0] in NAMES))


@pytest.mark.parametrize("line, expected", [
    ("tpool run --cpus 1 tpool run --cpus 8", "OMP_NUM_THREADS=8 TPOOL_CPUS=8"),
    ("tpool run -p a --cpus 1 --gpus 1 --tty tpool run", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1"),
    ("tpool run -p a tpool run -p b", "MODEL=b"),
    ("tpool run -p guarded --cpus 1 tpool run", ""),
    ("tpool run --cpus 1 tpool run --cpus 2 tpool run --cpus 3", "OMP_NUM_THREADS=3 TPOOL_CPUS=3"),
    ("OMP_NUM_THREADS=1 tpool run --cpus 1 tpool run --cpus 8", "OMP_NUM_THREADS=1 TPOOL_CPUS=8"),
    ("tpool run --cpus 1 --env OMP_NUM_THREADS=1 tpool run", "OMP_NUM_THREADS=1"),
    ("tpool run -p a --cpus 1 env OMP_NUM_THREADS=4 MODEL=own tpool run -p b", "MODEL=own OMP_NUM_THREADS=4"),
    ("CUDA_VISIBLE_DEVICES=7 CUDA_DEVICE_ORDER=PCI_BUS_ID tpool run --gpus 1 tpool run --gpus 1 tpool run",
     "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=7"),
])
def test_a_child_has_what_the_user_set_and_not_what_its_parent_was_given(d, line, expected):
    assert chosen(d.start(POOLS).shell(f"{line} env", stdin=subprocess.DEVNULL)) == expected


def test_a_childs_hook_and_a_batchs_hook_have_none_of_it_either(d):
    d.start(POOLS).shell("tpool run -p a --cpus 1 -c " + shlex.quote(
        "tpool run --on-finish 'env > one; mv one job' true; tpool sweep --on-finish 'env > two; mv two batch' true ::: 1"))
    until(lambda: (d.dir / "job").exists() and (d.dir / "batch").exists())
    assert chosen((d.dir / "job").read_text() + (d.dir / "batch").read_text()) == ""


def test_a_handlers_child_has_the_logins_path_back(d):
    script = f"read -r line; {d.build}/tpool run printenv PATH >&2; echo '{{\"id\":1,\"result\":1}}'; exec cat"
    d.start(handler_pool(d.program("handler", script), env="PATH=/bin:/of/pool", min=0))
    assert d.run(pool="h", payload=0)["state"] == "succeeded"
    assert d.output(1, "stderr") == d.output(d.run(["printenv", "PATH"])["id"])
