"""`tpool run` beside the same command without it. $R is `tpool run`, or nothing."""
import array
import fcntl
import os
import pathlib
import pty
import random
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import termios
import time

import pytest

from accounts import GROUP, ONE, TWO, as_user
from harness import ME, PATIENCE, SANITIZED, alive, is_connected, read_pid, stat_fields, until

PYTHON = "/usr/bin/python3"
# It counts the signals that come before the last, which is sent to it alone.
COUNTER = """import os, signal, sys
number, count = getattr(signal, "SIG" + sys.argv[1]), 0
signal.pthread_sigmask(signal.SIG_BLOCK, [number, signal.SIGRTMIN])
print("ready", flush=True)
while signal.sigwait([number, signal.SIGRTMIN]) == number:
    count += 1
    print("got", count, flush=True)
"""
FINALLY = """import time
try:
    print("ready", flush=True)
    time.sleep(600)
finally:
    print("tidied")
"""
AS_ROOT = pytest.mark.skipif(ME != 0, reason="it needs root")
HAS_NAMESPACES = pytest.mark.skipif(subprocess.run(["unshare", "-mnpuf", "true"], capture_output=True).returncode != 0, reason="it needs namespaces")
NO_PROC = pytest.mark.skipif(SANITIZED, reason="a sanitizer needs its own /proc and address space")

SCRIPTS = [
    "seq 3 | $R sort -r",
    "$R cat <<< text",
    "head -c 3000000 /dev/zero | $R wc -c",
    "$R head -c 1200M /dev/zero | wc -c",
    r"printf 'a\0\377\r\n' | $R od -c",
    "seq 9 > f; { $R head -n2; echo rest; cat; } < f",
    "seq 3 | while read n; do $R echo $n; done",
    "yes | $R head -n1; echo ${PIPESTATUS[@]}",
    "$R yes | head -n1; echo ${PIPESTATUS[@]}",
    "$R diff <(seq 3) <(seq 4)",
    "$R tee >(cat > copy; echo > done) <<< a; until [ -e done ]; do sleep .01; done; cat copy",
    "$R sh -c 'for n in $(seq 300); do echo out $n; echo err $n >&2; done' 2>&1",
    "$R sh -c 'echo three >&3; cat <&7' 3>&1 7<<< seven",
    "$R ls /proc/self/fd 5</dev/null",
    "$R cat <&-",
    "$R ls / >&-",
    "$R sh -c 'echo a >&2; echo b' 2>&-",
    "echo a > f; $R echo b >> f; cat f",
    "$R seq 3 > /dev/full",
    "$R stat -L -c %F /dev/stdin /dev/stdout < /dev/null | cat",
    "mkfifo p; $R sh -c 'exec >&-; read line < p' | { cat; echo closed > p; }",
    "exec 9> lock; flock 9; $R flock -n 9; echo $?; $R flock -n lock true",
    "$R sh -c 'exit 255'",
    "$R sh -c 'exit 125'",
    f"{PYTHON} -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' $R sh -c 'kill -SEGV $$'",
    f"{PYTHON} -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' $R sh -c 'kill -KILL $$'",
    "trap '' HUP USR1; $R grep SigIgn /proc/self/status",
    "env --block-signal=TERM --ignore-signal=CHLD $R grep -E 'Sig(Blk|Ign)' /proc/self/status",
    "nohup $R sh -c 'kill -HUP $$; echo lives' 2>&1",
    "mkfifo p; $R sh -c 'trap \"echo bye; exit 7\" TERM; echo > p; while :; do sleep .01; done' & read < p; kill $!; wait $!",
    "set -m; mkfifo p; $R sh -c 'echo > p; read a < p' & read < p; kill -TSTP $!; wait $! 2>/dev/null; echo $?; kill -CONT $!; echo > p; exec 2>&-",
    "mkfifo p; $R sh -c 'echo > p; exec sleep 600' & read < p; kill -USR2 $!; wait $! 2>/dev/null",
    "test $($R cut -d' ' -f5,6 /proc/self/stat | tr -d ' ') = $(cut -d' ' -f5,6 /proc/$$/stat | tr -d ' ')",
    "mkfifo p; $R sh -c '{ read a < p; echo later > p; } > /dev/null 2>&1 &'; echo > p; cat p",
    "ulimit -n 77 -s 2048 -f 100 -c 0; $R bash -c 'ulimit -a'",
    "umask 027; $R sh -c 'touch new; stat -c %a new'",
    "nice -n 7 ionice -c 3 taskset 1 chrt -b 0 $R sh -c 'nice; ionice; nproc; chrt -p $$ | cut -d: -f2'",
    "choom -n 300 -- setarch -R $R cat /proc/self/oom_score_adj /proc/self/personality",
    "setpriv --no-new-privs $R grep NoNewPrivs /proc/self/status",
    r"mkdir $'a\xff b'; cd a*; A=$'\xfe\n' $R sh -c 'echo \"$A\" \"${PWD##*/}\" \"$1\"' sh $'\xfd' | od -c".replace(r'\"', '"'),
    "f() { echo function; }; export -f f; $R bash -c f",
    "echo 'echo no first line' > s; chmod +x s; $R ./s",
    r"printf 'all: a b\na b:\n\t@echo $@ $(MAKELEVEL) $(findstring jobserver,$(MAKEFLAGS)) > $@\n' > inner;"
    r"printf 'all:\n\t+@$$R make -s -f inner\n' > Makefile; make -j2; cat a b",
    f"echo 'def test(): assert 1 == 2' > test_a.py; $R {PYTHON} -m pytest -q -p no:cacheprovider | sed 's/ in .*s$//'; echo ${{PIPESTATUS[0]}}",
    pytest.param("setpriv --regid 4321 --groups 11,12 $R id -G", marks=AS_ROOT),
    pytest.param("setpriv --bounding-set -all --inh-caps -all $R grep Cap /proc/self/status", marks=AS_ROOT),
    pytest.param("mkdir m; unshare -m sh -c 'mount -t tmpfs none m; cd m; touch inside; $R ls'", marks=HAS_NAMESPACES),
    pytest.param("unshare -u sh -c 'hostname box; $R hostname'", marks=HAS_NAMESPACES),
    pytest.param("unshare -n $R cut -d: -sf1 /proc/net/dev", marks=HAS_NAMESPACES),
    pytest.param("unshare -pf --mount-proc $R sh -c 'test $$ -lt 9 && exit 4'", marks=HAS_NAMESPACES),
    pytest.param("unshare -U $R id -u", marks=[HAS_NAMESPACES, NO_PROC]),
]


def both_ways(d, run):
    """Gives what came without tpool, having checked that the same comes with it."""
    results = []
    for name, prefix in ("a", ""), ("b", "tpool run"):
        (d.dir / name).mkdir()
        (d.dir / name / "counter.py").write_text(COUNTER)
        (d.dir / name / "finally.py").write_text(FINALLY)
        results.append(run(cwd=d.dir / name, env={**d.env, "R": prefix, "TERM": "xterm", "PS1": "$ "}))
    assert results[1] == results[0]
    assert d.jobs() and all(job["foreground"] for job in d.jobs())
    return results[0]


@pytest.mark.parametrize("script", SCRIPTS)
def test_in_a_script(d, script):
    def run(**options):
        result = subprocess.run(["bash", "-c", script], capture_output=True, stdin=subprocess.DEVNULL, timeout=PATIENCE, **options)
        return result.returncode, result.stdout, result.stderr
    assert both_ways(d.start(), run)[0] not in (126, 127)


class Terminal:
    def __init__(self, *argv, **options):
        self.master, slave = pty.openpty()
        self.resize(30, 90)
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], stdin=slave, stdout=slave, stderr=slave, **options)
        os.close(slave)
        self.seen, self.matched = b"", 0

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, pattern):
        while not (found := re.compile(pattern.encode()).search(self.seen, self.matched)):
            assert select.select([self.master], [], [], PATIENCE)[0], (pattern, self.seen)
            self.seen += os.read(self.master, 65536)
        self.matched = found.end()

    def is_at_rest(self):
        """less, for one, misses a signal that comes just before it reads."""
        members = filter(None, (stat_fields(pid) for pid in os.listdir("/proc") if pid.isdigit()))
        return all(fields[0] not in "RD" for fields in members if int(fields[3]) == self.process.pid)

    def talk(self, *steps):
        """Types each first text, and waits for each second."""
        for keys, answer in zip(steps[::2], steps[1::2]):
            until(self.is_at_rest)
            if callable(keys):
                keys(self)
            else:
                os.write(self.master, keys.encode())
            self.expect(answer)
        return self


def shell(**options):
    return Terminal("bash", "--norc", "--noediting", "-i", **options).talk("", r"\$ ")


def leader(terminal):
    return os.tcgetpgrp(terminal.master)


def signal_again(terminal):
    """Two signals of a kind are one to a process that has yet to take the first."""
    pid = leader(terminal)
    for member in [pid, *pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        until(lambda: "ShdPnd:\t0000000000000000" in pathlib.Path(f"/proc/{member}/status").read_text())
    os.kill(pid, signal.SIGTERM)


PROMPT = r"\$ $"
TALKS = {
    "size": ["$R stty size\n", "30 90"],
    "colours": ["mkdir d; $R ls --color=auto\n", "\033\\[01;34md"],
    "password": ["$R bash -c 'read -sp word: w < /dev/tty; echo [$w]' < /dev/null\n", "\nword:", "secret\n", r"\[secret\]"],
    "end of input": ["$R sh -c 'echo ready; wc -l'\n", "\nready\r\n", "a\nb\n", "b\r\n", "\4", "2"],
    "ctrl-c runs finally": [f"$R {PYTHON} finally.py 2>/dev/null\n", "ready\r\n", "\3", "tidied"],
    "ctrl-c ends a script": ["bash -c '$R sh -c \"echo ready; exec sleep 600\"; echo next'\n", "\nready\r\n", "\3", r"\^C"],
    "ctrl-c is caught": ["bash -c '$R sh -c \"trap exit INT; echo ready; read a\"; echo next'\n", "\nready\r\n", "\3", "next\r\n"],
    "ctrl-c comes once": [f"$R {PYTHON} counter.py INT\n", "ready\r\n", "\3", "got 1\r\n", "\3", "got 2\r\n",
                          lambda t: os.kill(leader(t), signal.SIGRTMIN), ""],
    "a group's signal comes once": [f"$R {PYTHON} counter.py TERM\n", "ready\r\n", lambda t: os.killpg(leader(t), signal.SIGTERM), "got 1\r\n",
                                    signal_again, "got 2\r\n", lambda t: os.kill(leader(t), signal.SIGRTMIN), ""],
    "resize": [f"$R {PYTHON} counter.py WINCH\n", "ready\r\n", lambda t: t.resize(40, 100), "got 1\r\n",
               lambda t: os.kill(leader(t), signal.SIGRTMIN), ""],
    "ctrl-z": ["$R sh -c 'echo ready; read a; echo got $a'\n", "\nready\r\n", "\32", "(?s)Stopped.*" + PROMPT, "echo $?\n", "148\r\n" + PROMPT,
               "fg\n", "a'\r\n", "line\n", "got line"],
    "ctrl-z is ignored": ["$R sh -c 'trap \"\" TSTP; echo ready; read a; echo got $a'\n", "\nready\r\n", "\32", r"\^Z", "line\n", "got line"],
    "background input": ["$R head -n1 & wait $! 2>/dev/null; echo $?\n", "(?s)149\r\n.*" + PROMPT, "fg\n", "-n1\r\n", "line\n", "line\r\nline"],
    "less": ["seq 100 | $R less\n", "29\r\n:", " ", "58\r\n:", "\32", "(?s)Stopped.*" + PROMPT, "fg\n", "58\r\n:", "q", ""],
    "a shell": ["$R bash --norc --noediting\n", PROMPT, "sh -c 'echo ready; read a'\n", "\nready\r\n", "\32", "(?s)Stopped.*" + PROMPT,
                "fg\n", "a'\r\n", "\n", PROMPT, "exit 5\n", "exit\r\n"],
}


@pytest.mark.parametrize("name", TALKS)
def test_on_a_terminal(d, name):
    def run(**options):
        terminal = shell(**options).talk(*TALKS[name], "", PROMPT, "echo status $?; exit\n", r"status \d+\r\n")
        terminal.process.wait(PATIENCE)
        os.close(terminal.master)
        return re.sub(rb"\[1\] \d+", b"", terminal.seen[:terminal.matched])
    both_ways(d.start(), run)


def running(d, script="exec sleep 600", *options, **keys):
    """Gives the client and its command's pid."""
    client = d.popen("run", *options, "-c", f"echo $$; {script}", **keys)
    return client, int(client.stdout.readline())


@pytest.mark.parametrize("first", [["bash", "--norc", "-ic"], ["sh", "-c"]])
def test_a_closed_terminal_ends_the_job(d, first):
    d.start("[resources]\nlicence = 1")
    terminal = Terminal(*first, "tpool run --use licence=1 bash --norc", cwd=d.dir, env={**d.env, "PS1": "$ "}).talk("", PROMPT)
    os.close(terminal.master)
    d.tpool("run", "--use", "licence=1", "true")
    terminal.process.wait(PATIENCE)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_client_takes_its_job_along_but_no_server(d, number):
    script = "(setsid sh -c 'echo $$ > server; exec sleep 600' > /dev/null 2>&1 &); sleep 600 & echo $! > child; wait"
    client, command = running(d.start(), script)
    server, child = read_pid(d.dir / "server"), read_pid(d.dir / "child")
    until(lambda: stat_fields(server)[1] == stat_fields(command)[1], "the server to be orphaned")
    client.send_signal(number)
    assert d.wait(1)["state"] == "cancelled"
    assert (alive(command), alive(child), alive(server)) == (False, False, True)
    os.kill(server, signal.SIGKILL)


@pytest.mark.parametrize("victim, state", [("keeper", "cancelled"), ("runner", "lost")])
def test_no_command_outlives_its_reservation(d, victim, state):
    client, command = running(d.start("max = 1"))
    runner, = (int(pid) for path in pathlib.Path(f"/proc/{d.process.pid}/task").glob("*/children") for pid in path.read_text().split())
    os.kill(runner if victim == "runner" else int(stat_fields(command)[1]), signal.SIGKILL)
    assert (client.wait(), d.wait(1)["state"], d.show(1)["exit_code"]) == (125, state, None)
    until(lambda: not alive(command))


def test_a_job_whose_client_has_gone_never_starts(d):
    gate = d.start("max = 1").gate()
    d.submit(gate.argv)
    for id, number in (2, signal.SIGINT), (3, signal.SIGKILL):
        client = d.popen("run", "touch", "ran")
        until(lambda: len(d.jobs()) == id)
        client.send_signal(number)
        assert (client.wait(), d.wait(id)["state"]) == (-number, "cancelled")
    client = d.popen("run", "touch", "ran")
    until(lambda: len(d.jobs()) == 4)
    d.kill()
    client.kill()
    gate.open()
    assert d.start().run(["true"])["state"] == "succeeded"
    assert d.wait(4)["error"] == "its caller had gone before its turn" and not (d.dir / "ran").exists()


def test_a_stopped_client_holds_up_nobody_and_runs_when_it_goes_on(d):
    gate = d.start("max = 1").gate()
    d.submit(gate.argv)
    client = d.popen("run", "echo", "late")
    until(lambda: len(d.jobs()) == 2)
    client.send_signal(signal.SIGSTOP)
    gate.open()
    d.tpool("run", "true")
    assert "may be stopped" in d.show(2)["reason"]
    client.send_signal(signal.SIGCONT)
    assert (client.communicate(), client.returncode) == ((b"late\n", b""), 0)


def test_the_daemons_commands_reach_the_job(d):
    client, command = running(d.start(), "trap 'echo usr1' USR1; echo set; while :; do read -t .01 <> <(:); done", "--name", "build")
    assert client.stdout.readline() == b"set\n" and "build" in d.tpool("list")[0]
    assert until(lambda: d.show(1)["pid"]) == command
    d.tpool("signal", "USR1", 1)
    assert client.stdout.readline() == b"usr1\n"
    d.tpool("signal", "STOP", 1)
    until(lambda: stat_fields(client.pid)[0] == "T")
    assert "cannot run again" in d.tpool("requeue", 1, status=1)[1]
    d.tpool("cancel", 1)
    assert (client.communicate()[1], client.returncode) == (b"tpool: job 1: cancelled\n", 143)
    assert "went to the caller" in d.tpool("log", 1, status=1)[1]

    client, _ = running(d)
    d.tpool("drain", "--requeue")
    assert (client.communicate()[1], client.returncode) == (b"tpool: job 2: cancelled (the machine is drained)\n", 143)


def test_limits_hold(d):
    d.start("nice = 3\nretries = 2\n[machine]\nconfine = cpus\nmemory = 1G")
    assert d.tpool("run", "--cpus", 1, "-c", "nice; grep -c 'Cpus_allowed_list:.[0-9]*$' /proc/self/status")[0] == "3\n1\n"
    d.tpool("run", "--timeout", "50ms", "-c", "sleep 600 & echo $! > child; wait", status=124)
    assert not (d.dir / "child").exists() or not (d.dir / "child").read_text() or not alive(read_pid(d.dir / "child"))
    hog = [PYTHON, "-c", "import sys, time; kept = b'x' * (200 << 20); time.sleep(float(sys.argv[1]))"]
    assert "ran out of memory" in d.tpool("run", "--memory", "50M", *hog, 600, status=137)[1]
    d.tpool("run", "--memory", "100M", "tpool", "run", "--memory", "400M", *hog, .4)
    assert [job["attempt"] for job in d.jobs()] == [1] * 5


def test_a_guess_of_memory_is_wary_and_kills_nothing(d):
    d.start("[machine]\ncpus = 16\nmemory = 1G")
    for size in 1, 200, 1:
        d.tpool("run", "--memory", "auto", PYTHON, "-c", f"import time; kept = b'x' * ({size} << 20); time.sleep(.4)")
    first, second, third = (job["granted"]["memory"] >> 20 for job in d.jobs())
    assert second < 200 < third < first == 501


def test_guesses_leave_room_for_inner_jobs(d):
    d.start("[machine]\nmemory = 1G").shell("seq 2 | xargs -P2 -n1 tpool run --memory auto -c 'sleep .2; tpool run --memory auto true'")


def test_it_is_not_retried_without_its_input(d):
    d.start().tpool("run", "-c", "cat > out; false", input="text", status=1)
    assert "give that again" in d.tpool("retry", 1, status=1)[1] and (d.dir / "out").read_text() == "text"


@pytest.mark.parametrize("prefix", ["", "tpool run --cpus 2"])
@pytest.mark.parametrize("late", range(3))
def test_the_jobs_of_a_pipeline_run_together(d, prefix, late):
    stages = [f"tpool run --cpus 2 {command}" for command in ("seq 300000", "cat", "wc -l")]
    stages[late] = f"(until tpool list --json | grep -c foreground | grep -qx {2 + bool(prefix)}; do :; done; {stages[late]})"
    d.program("pipeline", " | ".join(stages))
    assert d.start("max = 1\n[machine]\ncpus = 2").shell(f"{prefix} ./pipeline") == "300000\n"


def test_a_pipeline_that_can_never_fit_fails_and_one_reader_lends_to_one_writer(d):
    d.start("max = 1\n[machine]\nmemory = 1G")
    d.shell("set -o pipefail; ! tpool run --memory 600M yes 2> first | tpool run --memory 600M cat 2> second > /dev/null")
    assert "other end of its pipe" in (d.dir / "first").read_text() + (d.dir / "second").read_text()
    assert d.shell("seq 6 | xargs -P6 -n1 tpool run flock -n lock echo | tpool run wc -l") == "6\n"


def test_work_that_has_begun_ends_under_a_drain_and_across_a_restart(d):
    gate = d.start().gate()
    client, _ = running(d, f"{gate.shell}; touch asking; tpool run echo inner")
    d.tpool("drain")
    d.kill()
    gate.open()
    until((d.dir / "asking").exists)
    d.start()
    assert (client.communicate(), client.returncode) == ((b"inner\n", b""), 0)


def test_a_terminal_is_put_back_after_a_timeout(d):
    terminal = shell(cwd=d.start().dir, env={**d.env, "PS1": "$ "})
    terminal.talk("tpool run --timeout .3s -c 'stty -echo; sleep 600'; stty -a | grep -c ' -echo '\n", "\n0\r\n", "exit\n", "exit")
    terminal.process.wait(PATIENCE)


def test_srun_stops_and_is_interrupted_as_a_command_is(d):
    terminal = shell(cwd=d.start().dir, env={**d.env, "PS1": "$ ", "PATH": f"{d.build}/slurm-bin:{d.env['PATH']}"})
    terminal.talk("bash -c 'srun sh -c \"echo ready; read a; echo got; read b\"; echo next'\n", "\nready\r\n", "\32", "(?s)Stopped.*" + PROMPT,
                  "fg\n", "next'\r\n", "\n", "got\r\n", "\3", PROMPT, "exit\n", "exit")
    assert terminal.process.wait(PATIENCE) == 130


def test_a_name_gets_no_job_past_its_memory(d):
    (d.dir / "job-keeper").symlink_to(PYTHON)
    d.start().tpool("run", "--memory", "50M", "-c", "./job-keeper -c 'import time; kept = b\"x\" * (200 << 20); time.sleep(600)'; true", status=137)


@NO_PROC
def test_a_caller_that_cannot_take_its_turn_fails(d):
    d.start().shell("ulimit -n 6; tpool run true", status=125)


def test_a_command_ends_without_a_daemon_and_its_result_is_kept(d):
    gate = d.start().gate()
    client, _ = running(d, f"{gate.shell}; exit 6")
    d.kill()
    gate.open()
    assert client.wait() == 6 == d.start().wait(1)["exit_code"]


@pytest.mark.parametrize("options", [["--retries", 1], ["--preemptible"], ["--key", "k"], ["--output", "o"], ["-p", "launched"], ["-p", "full"]])
def test_the_stored_way_loses_no_input(d, options):
    d.start(f"[pool launched]\nlauncher = /usr/bin/env\nallow = {ME}\n[pool full]\nmax = 1\nqueue = 1\noverflow = launched")
    for _ in range(2):
        d.submit(d.gate().argv, pool="full")
    assert "--stdin -" in d.tpool("run", *options, "sort", input="b\na\n", status=125)[1] and len(d.jobs()) == 2
    assert d.tpool("run", *options, "--stdin", "-", "sort", input="b\na\n") == ["a\nb\n", ""]
    assert not d.show(3)["foreground"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TPOOLD_SEEDS", 2))))
def test_clients_and_daemons_killed_at_random(d, seed):
    """Each command takes one of two locks, which only a command beyond the budget could find taken."""
    d.program("work", """for lock in a b a b; do exec 9> $lock; flock -n 9 && break; done
                         flock -n 9 || echo $1 >> over; echo $1 >> began; sleep 0.0$(($1 % 7)); echo $1 >> ended; exit $(($1 % 5))""")
    d.start("max = 8\n[resources]\nlicence = 2")
    chance, clients, killed = random.Random(seed), [], set()
    for number in range(60):
        clients.append(d.popen("run", "--name", number, "--use", "licence=1", "./work", number))
        time.sleep(chance.random() / 40)
        if chance.random() < .3:
            killed.add(victim := chance.randrange(max(0, number - 8), number + 1))
            clients[victim].kill()
        if chance.random() < .1:
            # A client that finds no daemon at its start gives up.
            until(lambda: all(client.poll() is not None or is_connected(client.pid) for client in clients))
            d.kill()
            d.start()
    statuses = [client.wait(PATIENCE) for client in clients]
    d.ok("wait", all=True)
    began, ended = ([int(word) for word in (d.dir / name).read_text().split()] for name in ("began", "ended"))
    jobs = {int(job["name"]): job for job in d.jobs()}
    assert not (d.dir / "over").exists() and len(began) == len(set(began)) and len(jobs) == len(d.jobs())
    for number in set(range(60)) - killed:
        assert (statuses[number], jobs[number]["exit_code"], number in ended) == (number % 5, number % 5, True), jobs[number]
    for number, job in jobs.items():
        assert job["state"] == "cancelled" or (job["exit_code"], number in ended) == (number % 5, True), job
    assert [resource["used"] for resource in d.ok("status")["resources"] if resource["name"] == "licence"] == [0]


KEEPER, COMMAND, _, END = range(4)


def report(kind):
    return struct.pack("I", kind).ljust(328, b"\0")


def turn_of(d, user, **fields):
    """Submits a foreground job as that user, and gives its connection, its id and its turn."""
    connection = as_user(d, user.pw_uid)
    connection.send({"op": "submit", "argv": ["true"], "foreground": True, **fields})
    text, passed = b"", []
    while b'"turn"' not in text:
        data, came, *_ = socket.recv_fds(connection.socket, 4096, 1)
        assert data
        text, passed = text + data, passed + came
    return connection, int(re.search(rb'"id":(\d+)', text)[1]), socket.socket(fileno=passed[0])


def act_as(user, turn, script):
    """`say` sends a report."""
    start = f"""import os, signal, socket, time
turn = socket.socket(fileno={turn.fileno()})
def say(kind): turn.send({[report(kind) for kind in range(4)]}[kind])
say({KEEPER}); turn.recv(1)
"""
    with turn:
        return subprocess.Popen([PYTHON, "-c", start + script], user=user.pw_uid, group=user.pw_gid, pass_fds=[turn.fileno()], cwd="/", stdout=subprocess.PIPE)


@AS_ROOT
@pytest.mark.parametrize("lie, state", [
    (f"say({END})", "cancelled"), ("os.kill(os.getpid(), signal.SIGSTOP)", "timed_out"), ("turn.send(b'x' * 999)", "cancelled"), ("pass", "timed_out")])
def test_a_client_that_lies_or_stalls_gets_past_no_timeout(d, lie, state):
    d.start("max = 1\nmax_timeout = 1s\nkill_grace = 100ms", socket_group=GROUP.gr_name)
    connection, id, turn = turn_of(d, ONE)
    liar = act_as(ONE, turn, f"""go, ready = os.pipe()
if not os.fork():
    signal.signal(signal.SIGTERM, signal.SIG_IGN); say({COMMAND}); turn.recv(1); print(os.getpid(), flush=True); os.write(ready, b"x"); time.sleep(600)
os.read(go, 1); {lie}; time.sleep(600)""")
    command = int(liar.stdout.readline())
    assert d.wait(id)["state"] in (state, "timed_out") and d.show(id)["exit_code"] is None and not alive(command)
    assert d.run(["true"])["state"] == "succeeded"
    liar.kill()
    connection.close()


@AS_ROOT
@pytest.mark.parametrize("claimed", [ONE, TWO])
def test_a_client_cannot_name_anothers_process(d, claimed):
    """Root forges the credentials here, which is more than a user could do."""
    d.start("max = 1\nmax_timeout = 50ms", socket_group=GROUP.gr_name)
    victim = subprocess.Popen([shutil.which("sh"), "-c", "sleep 600 & echo $!; wait"], user=TWO.pw_uid, stdout=subprocess.PIPE, start_new_session=True)
    pids = victim.pid, int(victim.stdout.readline())
    connection, id, turn = turn_of(d, ONE)
    for kind, pid in zip((KEEPER, COMMAND), pids):
        try:
            turn.sendmsg([report(kind)], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, array.array("i", [pid, claimed.pw_uid, 0]))])
        except ConnectionError:
            pass
    until(lambda: "does not answer" in (d.show(id)["reason"] or ""))
    with as_user(d, TWO.pw_uid) as other:
        assert other.ask("follow", id=id, foreground=True)["error"] == "not_found"
    assert d.run(["true"], timeout=.05)["started_at"] and all(map(alive, pids)) and not d.pool()["error"]
    os.killpg(victim.pid, signal.SIGKILL)
    connection.close()


@pytest.mark.parametrize("arguments, status, complaint", [
    (["true"], 0, ""),
    (["-c", "exit 42"], 42, ""),
    (["-c", "kill -USR1 $$"], -signal.SIGUSR1, ""),
    (["--timeout", "50ms", "sleep", "600"], 124, "timed_out"),
    (["no-such-program"], 127, "cannot run no-such-program: No such file"),
    (["/etc/passwd"], 126, "Permission denied"),
    (["-p", "none", "true"], 125, "no pool"),
    (["--bogus", "true"], 125, "--bogus"),
])
def test_run_exits_as_the_job_did(d, arguments, status, complaint):
    assert complaint in d.start().tpool("run", *arguments, status=status)[1]
