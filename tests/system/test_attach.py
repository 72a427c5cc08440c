"""--tty and attach, with real programs under tmux."""
import os
import signal
import subprocess

import pytest

from harness import alive, stat_fields, until


class Screen:
    def __init__(self, d):
        self.d = d
        self.tmux("new-session", "-d", "-x", "90", "-y", "30", "PS1='$ ' sh")
        self.keys("stty -g > modes", "Enter")

    def tmux(self, *arguments):
        return subprocess.check_output(["tmux", "-S", self.d.dir / "tmux", *arguments], env={**self.d.env, "SHELL": "/bin/sh"}, cwd=self.d.dir, text=True)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, text):
        until(lambda: text in self.tmux("capture-pane", "-ep"), text)

    def is_restored(self, status):
        self.keys("echo status $? $(stty -g | cmp - modes && echo restored); unset it", "Enter")
        self.shows(f"status {status} restored")


@pytest.fixture
def screen(d):
    screen = Screen(d.start())
    yield screen
    screen.tmux("kill-server")


def test_answer_a_question_leave_and_come_back_after_a_restart(d, screen):
    d.program("ask", r"stty size; printf '\033[31mname?\033[m '; read a; echo hello $a; read b; stty size; echo bye $b; read c; exit 7")
    screen.keys("tpool run --tty ./ask", "Enter")
    screen.shows("30 90")
    screen.shows("\033[31mname?")
    screen.keys("you", "Enter")
    screen.shows("hello you")
    screen.keys("C-\\")
    screen.shows("come back with")
    screen.is_restored(125)
    d.kill()
    d.start()
    screen.tmux("resize-window", "-x", "100", "-y", "40")
    screen.keys("clear; tpool attach 1; echo over $?", "Enter")
    until(lambda: "come back" not in screen.tmux("capture-pane", "-p"))
    screen.shows("hello you")
    screen.keys("now", "Enter")
    screen.shows("40 100")
    d.kill()
    d.start()
    until(lambda: screen.keys("Enter") or "over 7" in screen.tmux("capture-pane", "-p"))
    screen.keys("Enter", "true", "Enter")  # an Enter that came in raw mode is a stray \r on the shell's line
    screen.is_restored(0)


def test_ctrl_c_reaches_the_job_and_a_killed_viewer_restores_the_screen(d, screen):
    d.tpool("submit", "--tty", "top", "-d", "0.1")
    screen.keys("sh -c 'echo $$ > viewer; exec tpool attach 1'", "Enter")
    screen.shows("PID")
    os.kill(int((d.dir / "viewer").read_text()), signal.SIGTERM)
    screen.shows("goes on")
    screen.is_restored(143)
    assert screen.tmux("display", "-p", "#{cursor_flag}") == "1\n" and d.show(1)["state"] == "running"
    screen.keys("clear; tpool run --tty sh -c 'echo $((6 * 7)) sheep; exec sleep 600'", "Enter")
    screen.shows("42 sheep")
    screen.keys("C-c")
    assert d.wait(2)["signal"] == signal.SIGINT


def test_a_stalled_viewer_does_not_stall_the_job(d):
    viewer = d.start().popen("run", "--tty", "seq", "300000", stdin=subprocess.DEVNULL)
    until(d.jobs)
    assert d.wait(1)["state"] == "succeeded" and viewer.poll() is None
    assert viewer.communicate()[0].endswith(b"\r\n300000\r\n")


def test_piped_keys_and_jobs_without_a_terminal(d):
    assert d.start().tpool("run", "--tty", "--delay", "0.1", "wc", "-l", input="a\nb\n")[0].split() == ["a", "b", "2"]
    assert "has finished" in d.tpool("attach", 1, status=1)[1]
    assert "no terminal" in d.tpool("attach", d.submit(["true"], hold=True), status=1)[1]


def test_processes_linger_on_a_terminal_too(d):
    script = "seq 100000 | tee >(tail --pid $$ -s 0.01 -f /dev/null & cat > part; wait; mv part whole; echo late) > /dev/null"
    assert d.start().tpool("run", "--tty", "--linger", "1h", "bash", "-c", script) == ["late\r\n", ""]
    assert (d.dir / "whole").read_text().split() == [str(n + 1) for n in range(100000)]
    d.tpool("run", "--tty", "--linger", "never", "-c", "sleep 600 & exit")
    assert "1 killed" in d.tpool("show")[0]
    assert d.tpool("run", "--tty", "--linger", "never", "true") == ["", ""]


def test_a_job_on_a_terminal_is_its_runners_child_and_leads_the_foreground(d):
    id, pid, runner = d.start().started("read line; echo got $line; read line", tty=True)
    _, parent, group, session, _, foreground = stat_fields(pid)[:6]
    assert (int(parent), int(group), int(foreground)) == (runner, pid, pid)
    until(lambda: d.ask("input", id=id, data="\x1aon\r")["ok"])
    until(lambda: b"got on" in d.output(id))
    d.ok("signal", ids=[id], signal="HUP")
    assert d.wait(id)["signal"] == signal.SIGHUP
    until(lambda: not stat_fields(session))


def test_a_job_on_a_terminal_goes_with_its_runner(d):
    id, pid, runner = d.start().started("trap '' HUP; exec sleep 600", tty=True)
    session = stat_fields(pid)[3]
    os.kill(runner, signal.SIGKILL)
    assert d.wait(id)["state"] == "lost"
    until(lambda: not alive(pid) and not alive(session))


@pytest.mark.parametrize("text, command, last", [
    ("abc", "cat", "abcabc"), ("a\n", "cat; cat; read line; echo over", "over"),
    ("echo $((6 * 7)) > answer\n", "bash --norc; cat answer", "42")])
def test_the_end_of_piped_input_reaches_every_reader(d, text, command, last):
    assert d.start().tpool("run", "--tty", "-c", command, input=text)[0].split()[-1] == last


@pytest.mark.parametrize("reader", ["cat", "dd bs=1"])
def test_a_long_piped_line_is_whole(d, reader):
    text = "".join("x" * size + "\n" for size in (3999, 4000, 4001, 4096, 8000)) + "\0" * 5000 + "é" * 5500
    d.start().tpool("run", "--tty", "-c", f"{reader} > got", input=text)
    assert (d.dir / "got").read_text() == text


def test_keys_wait_with_their_sender_while_the_job_does_not_read(d):
    gate = d.start().gate()
    id = d.started(f"stty -echo; echo quiet; {gate.shell}; wc -l > {d.dir}/count", tty=True)[0]
    until(lambda: d.output(id))
    with d.connect() as c:
        def type_page():
            return c.ask("input", id=id, data=("x" * 63 + "\n") * 64)["ok"]
        pages = sum(type_page() for _ in range(2000))
        assert pages < 1800
        gate.open()
        for _ in range(200):
            until(type_page)
        until(lambda: c.ask("input", id=id, data="\4")["ok"])
    assert d.wait(id)["state"] == "succeeded" and int((d.dir / "count").read_text()) == (pages + 200) * 64


def test_a_job_has_its_callers_stty_settings(d, screen):
    screen.keys("stty erase ^H intr ^X -ixon -iutf8; stty -g > callers; tpool submit --tty -c 'stty -g > jobs'", "Enter")
    until(d.jobs)
    assert d.wait(1)["state"] == "succeeded" and (d.dir / "jobs").read_text() == (d.dir / "callers").read_text()
    screen.keys("tpool submit --tty -c 'stty -a' &", "Enter")
    until(lambda: len(d.jobs()) == 2)
    assert d.wait(2) and b"intr = ^C" in d.output(2)
    for wrong in ("sane", "500:5", (d.dir / "jobs").read_text().strip() + ":0"):
        assert "stty -g" in d.ask("submit", argv=["true"], tty=True, tty_modes=wrong)["message"]


QUERIES = ["\5", "\033Z", "\033[6n", "\033[?996n", "\033[c", "\033[>0c", "\033[18t", "\033[?2026$p", "\033[>q", "\033[?u", "\033[?1;1;0S",
           "\033]11;?\a", "\033]4;1;?\033\\", "\033]52;c;?\a", "\033P$qm\033\\", "\033P+q544e\033\\", "\033_Gi=1,a=q;AAAA\033\\",
           "\033Ptmux;\033\033]11;?\033\033\\\033\\"]
DRAWING = "\033[1;31mé\0\033[m\033[?25l\033[2 q\033[s\033[u\033[2S\033[>1u\033]0;why?\a\033]8;;http://a/?b\033\\"


@pytest.mark.parametrize("times", [1, 200])
def test_attach_replays_all_but_the_queries_and_passes_on_new_ones(d, times):
    (d.dir / "old").write_text(DRAWING.join(QUERIES) * times)
    id = d.start().submit("stty -echo; cat old; read line; printf '\\033[6n'", tty=True, cwd=str(d.dir))
    until(lambda: d.output(id) == (d.dir / "old").read_bytes())
    assert d.tpool("attach", id, input="\n")[0] == DRAWING * (len(QUERIES) - 1) * times + "\033[6n"


def test_attach_types_no_answer_to_an_old_query(d, screen):
    id = d.submit(f"printf '\\033[6n\\033[cready'; head -n 1 > {d.dir}/typed", tty=True)
    until(lambda: b"ready" in d.output(id))
    screen.keys("tpool attach 1", "Enter")
    screen.shows("ready")
    screen.keys("mine", "Enter")
    assert d.wait(id) and (d.dir / "typed").read_text() == "mine\n"


def test_attach_waits_for_a_job_that_has_not_started(d):
    id = d.start().submit("read line; echo got $line", tty=True, hold=True)
    viewer = d.popen("attach", id, stdin=subprocess.PIPE)
    assert b"not running yet" in viewer.stderr.readline()
    d.ok("release", ids=[id])
    assert viewer.communicate(b"it\n")[0] == b"it\r\ngot it\r\n" and viewer.returncode == 0
