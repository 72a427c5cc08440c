"""What all of tpool's commands share: exit codes, hints and completion."""
import pytest

from harness import ROOT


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


def test_exit_codes(d):
    assert "systemctl" in d.tpool("status", status=69)[1]
    assert 'did you mean "status"' in d.tpool("stauts", status=2)[1]
    d.start().run(["false"])
    for arguments, status in ((["cancel"], 2), (["show", "0"], 2), (["show", "x"], 1), (["show", 9], 1), (["wait"], 1),
                              (["submit"], 2), (["submit", "--timeout", "soon", "true"], 2), (["clean", "-a"], 0)):
        d.tpool(*arguments, status=status)


def test_hints(d):
    for theirs, ours in {"add": "submit", "kill": "cancel", "follow": "log -f", "rm": "cancel", "stash": "hold", "squeue": "list",
                         "-C": "clean", "-c": "log"}.items():
        assert f"try: tpool {ours}" in d.tpool(theirs, 1, status=2)[1]
    assert "put submit or run before it" in d.tpool("ffmpeg", status=2)[1]
    assert "put -c before it" in d.tpool("map", "--dry-run", "gzip {} | wc", input="a\n", status=2)[1]
    assert "retry" in d.start().tpool("restart", 1, status=1)[1]
