"""Drives the real programs from outside. TPOOLD_BUILD names the directory that holds them."""
import base64
import fcntl
import json
import os
import pathlib
import signal
import socket
import subprocess
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("TPOOLD_BUILD", ROOT / "build/plain")).resolve()
SANITIZED = "san" in BUILD.name
PATIENCE = float(os.environ.get("TPOOLD_PATIENCE", 60))
ME = os.geteuid()


def until(condition, what="a condition"):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def alive(pid):
    fields = stat_fields(pid)
    return bool(fields) and fields[0] != "Z"


def open_files(pid):
    names = []
    for path in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        try:
            names.append(os.readlink(path))
        except OSError:
            pass
    return names


def is_connected(pid):
    """A process has its socket a moment before it has connected that."""
    rows = (line.split() for line in pathlib.Path("/proc/net/unix").read_text(errors="replace").splitlines())
    return not {f"socket:[{row[6]}]" for row in rows if row[5:6] == ["03"]}.isdisjoint(open_files(pid))


def is_awaited(leased):
    return fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def read_pid(path):
    return int(until(lambda: path.exists() and path.read_text().strip(), path))


def fill(path, leaving):
    """The daemon may be writing too, so the last blocks are taken as they come."""
    with open(path, "wb", buffering=0) as file:
        with pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(1 << 20))
        file.truncate(file.tell() - leaving)


def data_of(event):
    if place := event.get("file"):
        with open(place["path"], "rb") as file:
            return file.read(-1 if place["growing"] else place["end"])[place["start"] + event["offset"]:]
    data = event["data"]
    return data.encode() if isinstance(data, str) else base64.b64decode(data["base64"])


def output_of(events, stream="stdout"):
    return b"".join(data_of(e) for e in events if e.get("stream") == stream)


def handler_pool(command, name="h", **keys):
    """A pool section for a handler, with what a root daemon requires of one."""
    lines = [f"[pool {name}]", f"handler = {command}", f"user = {ME}", f"allow = {ME}"]
    return "\n".join(lines + [f"{key} = {value}" for key, value in keys.items()]) + "\n"


def read(d, name):
    return (d.dir / name).read_text()


def column(d, name, **filters):
    return [job[name] for job in d.jobs(**filters)]


def submit_all(d, gate, count, **fields):
    return d.pipeline([{"op": "submit", "argv": gate.argv, **fields}] * count)


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")
        self.events = []

    def send(self, *requests):
        self.socket.sendall(b"".join(json.dumps(r).encode() + b"\n" for r in requests))

    def read(self):
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the daemon closed the connection")
        return json.loads(line)

    def reply(self):
        while "event" in (line := self.read()):
            self.events.append(line)
        return line

    def ask(self, op, **fields):
        self.send({"op": op, **fields})
        return self.reply()

    def ok(self, op, **fields):
        reply = self.ask(op, **fields)
        assert reply["ok"], reply
        return reply

    def pipeline(self, requests):
        replies = []
        for start in range(0, len(requests), 5000):
            self.send(*requests[start:start + 5000])
            replies += [self.reply() for _ in requests[start:start + 5000]]
        return replies

    def event(self, wanted):
        """Reads until an event is wanted, and returns it. All are kept in `events`."""
        while not (found := next((e for e in self.events if wanted(e)), None)):
            self.events.append(self.read())
        return found

    def close(self):
        self.lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class Gate:
    """Holds jobs on a lock until it is opened."""

    def __init__(self, path):
        self.file = open(path, "w")
        os.chmod(path, 0o666)
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.argv = ["flock", "-s", str(path), "true"]
        self.shell = " ".join(self.argv)

    def open(self):
        self.file.close()


class Daemon:
    def __init__(self, directory, build=BUILD):
        self.dir = pathlib.Path(directory)
        self.build = build
        self.socket = self.dir / "sock"
        self.state = self.dir / "state"
        self.conf = self.dir / "tpoold.conf"
        self.process = None
        self.gates = []
        reports = f"log_path={self.dir}/sanitizer"
        self.env = {
            "PATH": f"{build}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self.dir),
            "TPOOL_SOCKET": str(self.socket),
            **({"LD_PRELOAD": os.environ["TPOOLD_PRELOAD"]} if "TPOOLD_PRELOAD" in os.environ else {}),
            "ASAN_OPTIONS": reports,
            "UBSAN_OPTIONS": reports + ":halt_on_error=1:print_stacktrace=1",
            "TSAN_OPTIONS": reports + ":atexit_sleep_ms=0",
        }

    def configure(self, pools="", **keys):
        keys = {"socket": self.socket, "state_dir": self.state, "tick": "20ms", **keys}
        lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
        self.conf.write_text(f"[daemon]\n{lines}[pool]\n{pools}\n")
        return self

    def spawn(self, prefix=(), env=None, **options):
        with open(self.dir / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*prefix, self.build / "tpoold", "-c", self.conf], stdin=subprocess.DEVNULL,
                stdout=log, stderr=log, env={**self.env, **(env or {})}, **options)

    def start(self, pools=None, **keys):
        if pools is not None or keys or not self.conf.exists():
            self.configure(pools or "", **keys)
        self.spawn()
        return self.ready()

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log()
            try:
                return self.ask("hello")["ok"]
            except OSError:
                return False
        until(answers, "the daemon")
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def reload(self, pools="", **keys):
        return self.configure(pools, **keys).ok("reload")

    def log(self):
        return (self.dir / "log").read_text(errors="replace")

    def connect(self):
        return Connection(self.socket)

    def ask(self, op, **fields):
        with self.connect() as connection:
            return connection.ask(op, **fields)

    def ok(self, op, **fields):
        with self.connect() as connection:
            return connection.ok(op, **fields)

    def pipeline(self, requests):
        with self.connect() as connection:
            return connection.pipeline(requests)

    def submit(self, work=None, **fields):
        if work is not None:
            fields["command" if isinstance(work, str) else "argv"] = work
        return self.ok("submit", **fields)["id"]

    def show(self, id):
        return self.ok("show", id=id)["job"]

    def wait(self, id):
        return self.ok("wait", ids=[id])["jobs"][0]

    def run(self, work=None, **fields):
        return self.wait(self.submit(work, **fields))

    def output(self, id, stream="stdout", **fields):
        with self.connect() as connection:
            connection.ok("log", id=id, **fields)
            return output_of(connection.events, stream)

    def jobs(self, **filters):
        found = []
        while True:
            page = self.ok("list", after_id=found[-1]["id"] if found else 0, **filters)
            found += page["jobs"]
            if not page["more"]:
                return found

    def program(self, name, script):
        """Puts a shell script in the test's directory."""
        (self.dir / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.dir / name).chmod(0o755)
        return self.dir / name

    def states(self):
        return [job["state"] for job in self.jobs()]

    def pool(self, name="default"):
        return next((p for p in self.ok("status")["pools"] if p["name"] == name), None)

    def gate(self):
        self.gates.append(Gate(self.dir / f"gate{len(self.gates)}"))
        return self.gates[-1]

    def started(self, then, **fields):
        """Submits shell text and waits until it runs. Returns its id, its pid and its runner's."""
        mark = self.dir / f"mark{time.monotonic_ns()}"
        id = self.submit(f"echo $$ $PPID > {mark}; {then}", **fields)
        pids = until(lambda: mark.exists() and mark.read_text().split(), "the job to start")
        return id, int(pids[0]), int(pids[1])

    def threads(self, pool="default"):
        names = []
        for path in pathlib.Path(f"/proc/{self.process.pid}/task").glob("*/comm"):
            try:
                names.append(path.read_text().strip())
            except OSError:
                pass
        return sorted(name for name in names if name.startswith(pool + "/"))

    def popen(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.dir,
                   "env": self.env, **options}
        arguments = [a if isinstance(a, bytes) else str(a) for a in arguments]
        return subprocess.Popen([self.build / "tpool", *arguments], **options)

    def tpool(self, *arguments, status=0, input=b"", **options):
        """Runs tpool, checks its exit status, and returns its two streams as text."""
        process = self.popen(*arguments, stdin=subprocess.PIPE, **options)
        streams = process.communicate(input.encode() if isinstance(input, str) else input, PATIENCE)
        assert process.returncode == status, streams
        return [stream.decode(errors="surrogateescape") for stream in streams]

    def shell(self, script, status=0, shell="bash", **options):
        result = subprocess.run([shell, "-c", script], capture_output=True, text=True, cwd=self.dir,
                                env=self.env, timeout=PATIENCE, **options)
        assert result.returncode == status, result
        return result.stdout

    def close(self):
        """Ends all that the test started, and fails on a crash or a sanitizer's report."""
        for gate in self.gates:
            gate.open()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            try:
                for job in self.jobs(state="running"):
                    self.ask("signal", ids=[job["id"]], signal="KILL")
                self.ask("cancel", user="all")
            finally:
                assert self.stop() == 0, self.log() + "".join(map(pathlib.Path.read_text, self.dir.glob("sanitizer.*")))
        assert not self.process or self.process.returncode not in (-signal.SIGSEGV, -signal.SIGABRT)
        for report in self.dir.glob("sanitizer.*"):
            text = report.read_text()
            assert "SUMMARY" not in text and "runtime error" not in text, text
