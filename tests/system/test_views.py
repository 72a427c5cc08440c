"""What people look at: tables, top, metrics, tune, help and completion."""
import json
import re
import select
import subprocess

import pytest

from harness import ROOT, until


@pytest.fixture
def terminal(d):
    class Terminal:
        def tmux(self, *arguments):
            return subprocess.check_output(["tmux", "-u", "-f", "/dev/null", "-S", d.dir / "tmux", *arguments],
                                           env={**d.env, "LANG": "C.UTF-8", "SHELL": "/bin/sh"}, cwd=d.dir, text=True)

        def open(self, shell="bash --norc"):
            self.tmux("new-session", "-d", "-x", "70", "-y", "24", shell)
            until(lambda: self.screen().strip())

        def type(self, *keys):
            self.tmux("send-keys", "--", *keys)

        def screen(self):
            return self.tmux("capture-pane", "-p")

        def shows(self, text):
            until(lambda: text in self.screen(), text)

    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def test_list_shows_the_unfinished_and_the_latest_finished(d):
    d.start("max = 1").submit(["true"], hold=True)
    d.tpool("map", "true", input="x\n" * 30)
    out, err = d.tpool("list")
    assert [int(line.split()[0]) for line in out.splitlines()[1:]] == [1, *range(12, 32)] and "--all" in err
    assert len(d.tpool("list", "--all")[0].splitlines()) == 32
    assert [json.loads(line)["id"] for line in d.tpool("list", "--json", "--state", "waiting")[0].splitlines()] == [1]


def test_users_text_stays_text(d):
    d.start().run(["no\x1b[2Jsuch\nthing\u009b"])
    for command in ("list", "show"):
        out = d.tpool(command)[0]
        assert "\x1b" not in out and "\u009b" not in out and "\\x1b[2Jsuch\\nthing" in out


def test_tables_fit_and_map_draws_a_bar(d, terminal):
    gate = d.start().gate()
    d.run(["echo", "long" * 100])
    terminal.open()
    terminal.type("tpool list; echo end$?", "Enter")
    terminal.shows("end0")
    assert terminal.screen().count("longlong\n") <= 1 and len(terminal.screen().strip().splitlines()) == 5
    terminal.type(f"printf 'false\\n{gate.shell}\\n' | tpool map", "Enter")
    terminal.shows("1/2")
    assert "1 failed" in terminal.screen() and " left" in terminal.screen()
    gate.open()
    terminal.shows("tpool retry")


@pytest.mark.parametrize("quit", ["q", "C-c"])
def test_top_draws_resizes_and_restores_the_terminal(d, terminal, quit):
    d.start("max = 1")
    for _ in range(3):
        d.submit(d.gate().argv, name="n" * 60 + "END")
    terminal.open()
    terminal.type("stty -g > before; tpool top -d 50ms", "Enter")
    terminal.shows("queued        2 ██")
    assert "nnn" in terminal.screen() and "END" not in terminal.screen()
    terminal.tmux("resize-window", "-x", "120", "-y", "30")
    terminal.shows("END")
    terminal.shows(f" {until(lambda: d.show(1)['pid'])} ")
    terminal.type(quit)
    until(lambda: terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n")
    terminal.type("stty -g | cmp - before; echo same$?", "Enter")
    terminal.shows("same0")


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc", f"source {ROOT}/completion/tpool.bash"),
    ("zsh -f", f"cp {ROOT}/completion/tpool.zsh _tpool; fpath+=$PWD; autoload compinit; compinit -u"),
    ("fish --no-config", f"source {ROOT}/completion/tpool.fish")], ids=["bash", "zsh", "fish"])
def test_completion(d, terminal, shell, setup):
    d.start("[pool thumbnails]").submit(["true"])
    terminal.open(shell)
    terminal.type(setup + "; clear; expr 6 + 7000", "Enter")
    terminal.shows("7006")
    for typed, completed in (("tpool subm", "tpool submit"), ("--po", "--pool"), ("thu", "--pool thumbnails")):
        terminal.type(typed, "Tab")
        terminal.shows(completed)
    terminal.type("C-u", "tpool show ", "Tab")
    terminal.shows("tpool show 1")


def test_metrics_pass_promtool(d):
    d.start("[pool other]").run(["false"])
    text = d.tpool("metrics")[0]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert 'tpoold_jobs_finished_total{pool="default",outcome="failed"} 1\n' in text
    assert 'tpoold_job_run_seconds_bucket{pool="default",le="+Inf"} 1\n' in text


def test_events_as_text(d):
    events = d.start().popen("events")
    until(lambda: d.run(["true"], name="marker") and select.select([events.stdout], [], [], 0)[0])
    assert b": marker" in events.stdout.readline()
    d.stop()
    assert events.wait() == 69


def test_exit_codes(d):
    assert "systemctl" in d.tpool("status", status=69)[1]
    assert 'did you mean "status"' in d.tpool("stauts", status=2)[1]
    d.start().run(["false"])
    for arguments, status in ((["cancel"], 2), (["show", "0"], 2), (["show", "x"], 1), (["show", 9], 1), (["wait"], 1),
                              (["submit"], 2), (["submit", "--timeout", "soon", "true"], 2), (["clean", "-a"], 0)):
        d.tpool(*arguments, status=status)


def test_tune(d):
    assert "too short" in d.start("max = 1").tpool("tune", status=1)[1]
    d.ok("pause")
    d.pipeline([{"op": "submit", "argv": ["sleep", "0.1"]}] * 6)
    d.ok("resume")
    d.tpool("wait")
    report = json.loads(d.tpool("tune", "--json", "--try", "min=6,max=6,policy=queue-first", "--wait", "1ms")[0])
    assert report["jobs"] == 6 and "too short" in report["notes"][0] and report["present"]["peak_workers"] == 1
    assert (report["tried"]["p95_wait"], report["tried"]["policy"]) == (0, "queue-first")
    assert report["recommended"]["max"] == 6
    assert "[pool default]\nmin = 1\nmax = 6\n" in d.tpool("tune", "--wait", "1ms")[0]
    assert "observed" in (text := d.tpool("tune")[0]) and "####" in text
    assert d.pool()["max"] == 1


def test_top_tells_who_holds_the_gpus_and_who_waits(d, terminal):
    gate = d.start("[machine]\ngpus = 0,1", show_jobs="all").gate()
    user = d.show(d.submit(gate.argv, gpus=2))["user"]
    d.submit(gate.argv, gpus=1)
    d.tpool("drain", "--by", "tomorrow")
    terminal.open("tpool top -d 50ms")
    terminal.shows("QUEUED FOR")
    until(lambda: re.search(rf"draining(?s:.*)^{user[:10]} +0, 1 +1 default(?s:.*)^{user[:10]} +2 default +1 GPU", terminal.screen(), re.M))
