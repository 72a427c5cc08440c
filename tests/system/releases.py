"""The earlier releases, built from the project's history."""
import fcntl
import os
import subprocess

import pytest

from harness import ROOT

RELEASES = {1: "f35406d", 2: "3ba50d6", 3: "0415e9e"}


def release(commit):
    """The directory that holds the release's programs. It needs the project's history."""
    if "TPOOLD_PRELOAD" in os.environ:
        pytest.skip("earlier releases need Linux 5.9")
    source = ROOT / "build" / f"release-{commit}"
    source.mkdir(parents=True, exist_ok=True)
    with open(source / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (source / "built").exists():
            subprocess.run(["tar", "-x"], input=subprocess.check_output(["git", "archive", commit], cwd=ROOT), cwd=source, check=True)
            subprocess.run("rm -rf build && meson setup build -Doptimization=0 -Ddebug=false && ninja -C build && touch built",
                           shell=True, cwd=source, check=True)
    return source / "build"
