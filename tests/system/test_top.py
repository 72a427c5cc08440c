"""`tpool top`, under tmux."""
import re

import pytest

from harness import until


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


def test_top_tells_who_holds_the_gpus_and_who_waits(d, terminal):
    gate = d.start("[machine]\ngpus = 0,1", show_jobs="all").gate()
    user = d.show(d.submit(gate.argv, gpus=2))["user"]
    d.submit(gate.argv, gpus=1)
    d.tpool("drain", "--by", "tomorrow")
    terminal.open("tpool top -d 50ms")
    terminal.shows("QUEUED FOR")
    until(lambda: re.search(rf"draining(?s:.*)^{user[:10]} +0, 1 +1 default(?s:.*)^{user[:10]} +2 default +1 GPU", terminal.screen(), re.M))
