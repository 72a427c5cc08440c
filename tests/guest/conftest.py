"""A Debian guest with the package installed, under QEMU. Commands reach it over a serial line."""
import base64
import os
import pathlib
import re
import shutil
import socket
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
RELEASE = "3ba50d6"
HOME = BUILD / "guest"
PACKAGES = "linux-image-cloud-amd64 systemd-sysv udev dbus dbus-user-session libpam-systemd adduser make procps sudo"

AGENT = """stty raw -echo; echo ready
while read -r line; do
    echo "$line" | base64 -d > /run/script
    bash -e /run/script < /dev/null > /run/output 2>&1
    echo "$? $(base64 -w0 /run/output)"
done"""
AGENT_UNIT = """[Unit]
After=multi-user.target
[Service]
ExecStart=sh /agent
StandardInput=tty
TTYPath=/dev/ttyS1
Environment=HOME=/root"""


def released_package():
    """It needs the project's history."""
    home = BUILD / f"deb-{RELEASE}"
    if not list(home.glob("tpoold_*.deb")):
        (home / "tpoold").mkdir(parents=True, exist_ok=True)
        subprocess.run(f"git -C {ROOT} archive {RELEASE} | tar -x && dpkg-buildpackage -b -uc -us", shell=True, check=True,
                       cwd=home / "tpoold", env={**os.environ, "DEB_BUILD_OPTIONS": "nocheck noopt"})
    return next(home.glob("tpoold_*.deb"))


def make_disk():
    root = HOME / "root"
    if not root.exists():
        depends = subprocess.check_output(["dpkg-deb", "-f", BUILD / "tpoold.deb", "Depends"], text=True)
        include = ",".join(PACKAGES.split() + [entry.split()[0] for entry in depends.split(",")])
        suite = re.search(r"VERSION_CODENAME=(\w+)", pathlib.Path("/etc/os-release").read_text())[1]
        shutil.rmtree(HOME, ignore_errors=True)
        subprocess.run(["debootstrap", "--variant=minbase", f"--include={include}", suite, HOME / "new"], check=True)
        (HOME / "new").rename(root)
    (root / "agent").write_text(AGENT)
    (root / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
    shutil.copy(BUILD / "tpoold.deb", root)
    shutil.copy(released_package(), root / "released.deb")
    (HOME / "disk").unlink(missing_ok=True)
    subprocess.run(["mkfs.ext4", "-q", "-d", root, HOME / "disk", "2G"], check=True)


class Guest:
    def boot(self):
        ours, theirs = socket.socketpair()
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-smp", "2", "-display", "none", "-nic", "none",
             "-kernel", HOME / "root/vmlinuz", "-initrd", HOME / "root/initrd.img",
             "-append", "root=/dev/vda rw console=ttyS0 quiet systemd.wants=agent.service",
             "-drive", f"file={HOME}/disk,format=raw,if=virtio", "-serial", f"file:{HOME}/console",
             "-chardev", f"socket,id=agent,fd={theirs.fileno()}", "-serial", "chardev:agent"],
            pass_fds=[theirs.fileno()])
        theirs.close()
        ours.settimeout(300)
        self.line = ours.makefile("rwb")
        assert b"ready" in self.line.readline()

    def cut_power(self):
        self.qemu.kill()
        self.qemu.wait()

    def __call__(self, script, status=0):
        self.line.write(base64.b64encode(script.encode()) + b"\n")
        self.line.flush()
        code, _, output = self.line.readline().partition(b" ")
        output = base64.b64decode(output).decode().strip()
        assert int(code) == status, output
        return output

    def until(self, condition):
        self(f"for _ in $(seq 240); do {condition} && exit; sleep 0.5; done; exit 1")


@pytest.fixture(scope="session")
def guest():
    make_disk()
    guest = Guest()
    try:
        guest.boot()
        guest("dpkg -i /tpoold.deb")
        yield guest
    finally:
        guest.cut_power()
