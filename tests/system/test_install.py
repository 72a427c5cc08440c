"""An installed tree, and what systemd is told."""
import os
import re
import socket
import subprocess

import pytest

from harness import PATIENCE, SANITIZED, handler_pool, until


def test_socket_activation_and_notifications(d):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, socket.socket(socket.AF_UNIX) as listener:
        systemd.bind(str(d.dir / "notify"))
        listener.bind(str(d.socket))
        listener.listen()
        systemd.settimeout(60)

        def hears(text):
            until(lambda: text in systemd.recv(4096).decode(), text)

        d.configure(tick="1h").spawn(
            prefix=["bash", "-c", f'LISTEN_PID=$$ exec "$@" 3<&{listener.fileno()}', "bash"], pass_fds=[listener.fileno()],
            env={"LISTEN_FDS": "1", "NOTIFY_SOCKET": str(d.dir / "notify"), "WATCHDOG_USEC": "400000"})
        hears("READY=1\nSTATUS=default: 2 workers, 0 busy")
        hears("WATCHDOG=1")
        gate = d.gate()
        d.submit(f"env; {gate.shell}")
        hears("1 busy")
        assert b"NOTIFY_SOCKET" not in until(lambda: d.output(1))
        with d.connect() as c:
            c.send({"op": "reload"})
            hears("RELOADING=1")
            hears("READY=1")
        d.process.terminate()
        hears("STOPPING=1")
    assert d.process.wait() == 0 and d.socket.exists()


def test_an_installed_tree_works_and_its_units_verify(d):
    subprocess.run(["meson", "install", "--no-rebuild", "-C", d.build, "--destdir", d.dir], check=True, capture_output=True)
    prefix = d.dir / "usr/local"
    d.build = prefix / "bin"
    assert d.start().tpool("run", "echo", "installed")[0] == "installed\n"
    assert "installed" in d.tpool("list")[0]
    for scope, directory in (("--system", "lib/systemd/system"), ("--user", "share/systemd/user")):
        units = list((prefix / directory).iterdir())
        for unit in units:
            unit.write_text(unit.read_text().replace("=/usr/local", f"={prefix}"))
        result = subprocess.run(["systemd-analyze", scope, "verify", *units], capture_output=True, text=True,
                                env={**os.environ, "XDG_RUNTIME_DIR": str(d.dir), "MANPATH": str(prefix / "share/man")})
        assert (len(units), result.returncode, result.stderr) == (3, 0, "")


def test_inih_is_used_as_its_author_releases_it(d):
    """Debian's patch adds variables that set the limits. Left alone, they are those of a stock build."""
    symbols = d.shell(f"nm -D {d.build}/tpoold").split()
    assert [name for name in symbols if name.startswith("ini_")] == ["ini_parse_stream"]
    handler = "echo " + "a ; b # c " * 5000 + "d"
    assert f"handler = {handler}\n" in d.configure(handler_pool(handler)).shell("tpoold --check -c tpoold.conf")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer brings libraries of its own")
def test_tpool_loads_no_library_but_libc(d):
    assert re.findall(r"NEEDED.*\[(.*)]", d.shell(f"readelf -d {d.build}/tpool")) == ["libc.so.6"]


def test_a_socket_that_differs_from_systemds_is_refused(d):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(d.dir / "other"))
        listener.listen()
        d.configure().spawn(prefix=["bash", "-c", f'LISTEN_PID=$$ exec "$@" 3<&{listener.fileno()}', "bash"],
                            pass_fds=[listener.fileno()], env={"LISTEN_FDS": "1"})
        assert d.process.wait(PATIENCE) != 0 and f"systemd listens on {d.dir}/other" in d.log()
