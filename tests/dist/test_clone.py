"""The manual's way to install from a clone, for an ordinary user."""
import os
import pathlib
import re
import subprocess
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]


def test_a_clone_by_url_installs_and_runs_a_job():
    steps = re.search(r"```\n(meson setup[^`]*)```", (ROOT / "man/tpoold.8.scd").read_text())[1]
    with tempfile.TemporaryDirectory(prefix="tpoold-test-") as home:
        subprocess.run(["git", "clone", "-q", ROOT.as_uri(), f"{home}/tpoold"], check=True)
        subprocess.run(["chown", "-R", "41001:41000", home], check=True)
        out = subprocess.check_output(["sh", "-ec", f"trap '~/.local/bin/tpool stop >&2' EXIT\n{steps}"], cwd=f"{home}/tpoold", text=True,
                                      env={"HOME": home, "PATH": os.defpath}, user=41001, group=41000, stdin=subprocess.DEVNULL, timeout=900)
    assert out.endswith("\nLinux\n")
