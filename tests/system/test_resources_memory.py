"""What counts as a job's memory where no cgroup does the counting."""
import os
import sys

import pytest

MIB = 1 << 20
# The job stays until its runner has measured it, which shows as more reads by the runner.
MEASURED = """
def reads():
    return int(open(f"/proc/{runner}/io").read().split()[5])
for _ in range(2):
    before = reads()
    while reads() == before:
        time.sleep(0.02)
"""


def python(text, stays=True):
    return [sys.executable, "-Sc", f"import mmap, os, time\nrunner = os.getppid()\n{text}\n{MEASURED if stays else ''}"]


@pytest.fixture
def mapping(d):
    """Python that maps and reads a file of 300 MiB."""
    if os.popen(f"stat -fc %T {d.dir}").read() == "tmpfs\n":
        pytest.skip("the kernel cannot drop a file that is on tmpfs")
    with open(d.dir / "large", "wb") as file:
        file.truncate(300 * MIB)
    return f"file = open('{d.dir}/large'); pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); pages[::4096]"


@pytest.mark.parametrize("forks", ["", "; os.fork()"])
def test_a_mapped_file_does_not_count_against_the_limit(d, mapping, forks):
    job = d.start().run(python(f"held = b'x' * (30 << 20){forks}; {mapping}"), memory=100 * MIB)
    assert job["state"] == "succeeded" and job["max_rss"] > 300 * MIB and 30 * MIB < job["peak_memory"] < 100 * MIB


def test_auto_learns_no_mapped_file_even_from_a_job_that_is_over_at_once(d, mapping):
    d.start("[machine]\ncpus = 1\nmemory = 1G")
    jobs = [d.run(python(mapping, stays=False), memory="auto") for _ in range(3)]
    assert all(job["state"] == "succeeded" and 0 < job["peak_memory"] < 64 * MIB for job in jobs)
    assert jobs[2]["granted"]["memory"] < 192 * MIB


def test_shared_memory_counts(d):
    text = "pages = mmap.mmap(-1, 100 << 20)\nfor _ in range(100): pages.write(bytes(1 << 20))\ntime.sleep(600)"
    assert d.start().run(python(text), memory=50 * MIB)["out_of_memory"]
