"""Placeholders in commands and options, and items that stay text."""
import pytest

from harness import column

NASTY = ["a b", "$(touch pwned)", "`touch pwned`", "';touch pwned;'", '";touch pwned;"', "*", "-n", "x\ny", "{}"]


def test_placeholders(d):
    out = d.tpool("map", "--dry-run", "e", "{}", "{.}", "{/}", "{//}", "{/.}", "n{#}",
                  input="\ufeffa.d/b.tar.gz\r\n\r\nplain\n/x y")[0]
    assert out.splitlines() == ["e a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar n1",
                                "e plain plain plain . plain n2", "e '/x y' '/x y' 'x y' / 'x y' n3"]


@pytest.mark.parametrize("script", [
    "printf '[%s]' {}", "printf %s '[{}]'", 'printf %s "[{}]"', 'printf "[%s]" "$(printf %s {})"',
    "f() { printf '[%s]' {}; }; f other", "printf '[%s]'", "printf '[%s]' \"$1\"", "# it's\nprintf '[%s]' {}"])
def test_an_item_is_never_code(d, script):
    out = d.start().tpool("map", "-0k", "-c", script, input="\0".join(NASTY))[0]
    assert out == "".join(f"[{item}]" for item in NASTY) and not (d.dir / "pwned").exists()


@pytest.mark.parametrize("script", ["echo $(({} + 1))", "[[ {} -gt 0 ]] && echo 2"])
def test_not_even_in_bash_arithmetic(d, script):
    out = d.start().tpool("map", "--shell", "bash", "-c", script, input="1\nx[$(touch pwned)]\n", status=1)[0]
    assert out == "2\n" and not (d.dir / "pwned").exists()


def test_shell_text_is_shown_as_it_was_meant(d):
    err = d.start().tpool("map", "-c", "test -e {/}.gz", input=b"a/b\xff\n", status=1)[1]
    assert 'job 1 failed (exit code 1): test -e "b\\xff".gz\n' in err
    assert 'test -e "b\\xff".gz' in d.tpool("list")[0]
    assert "item" in d.tpool("map", "--name", "mine", "-c", "false", input="item\n", status=1)[1]
    assert d.show(2)["name"] == "mine"


def test_awk_gets_its_item(d):
    (d.dir / "f").write_text("x y\n")
    assert d.start().tpool("map", "-c", "awk '{print $1}'", input="f\n")[0] == "x\n"


def test_items_that_share_a_file_do_not_overwrite_it(d):
    assert "write over x.out" in d.start().tpool("map", "--output", "{/}.out", "echo", input="a/x\nb/x\n", status=1)[1]
    assert (d.dir / "x.out").read_text() == "a/x\n"
    d.tpool("map", "-j1", "--append", "--output", "{/}.out", "echo", input="a/x\nb/x\n")
    assert (d.dir / "x.out").read_text() == "a/x\na/x\nb/x\n"


@pytest.mark.parametrize("shell", ["sh -c", "bash -ec", "env bash -o pipefail -c"])
def test_an_item_stays_text_in_a_shell_of_the_users_own(d, shell):
    item = "x; echo y $(touch pwned) 'a\"\n"
    assert d.start().tpool("map", *shell.split(), "echo {}", input=item) == [item, ""] and not (d.dir / "pwned").exists()


def test_an_item_cannot_end_a_string_in_another_programs_code(d):
    out, error = d.start().tpool("map", "python3", "-c", "print('{}')", input="a b\n');open('pwned','w\n", status=1)
    assert out == "a b\n" and "reads as code" in error and not (d.dir / "pwned").exists()


@pytest.mark.parametrize("command", [
    ["-c", "bash -ec 'echo {}'"], ["-c", "flock lock -c 'echo {}'"], ["-c", "python3 -c 'print(\"{}\")'"], ["-c", "eval echo {}"],
    ["su", "root", "-c", "echo {}"]])
def test_an_item_is_not_read_as_code_by_an_inner_program(d, command):
    assert "reads as code" in d.start().tpool("map", *command, input='x"; touch ran; "\n', status=1)[1]
    assert d.jobs() == []


def test_the_arguments_of_a_script_are_not_code(d):
    (d.dir / "run.sh").write_text('printf "[%s]" "$@"')
    assert d.start().tpool("map", "bash", "-e", "run.sh", "-c", "x{}", input="a;b\n")[0] == "[-c][xa;b]"
    assert d.tpool("map", "echo", "-e", "ssh", "{}", input="a b\n")[0] == "ssh a b\n"


def test_an_items_output_is_not_the_item(d):
    (d.dir / "a").write_text("data")
    assert "the item itself" in d.start().tpool("map", "--output", "{}", "cat", input="a\n", status=1)[1]
    assert (d.dir / "a").read_text() == "data"


def test_a_retry_does_not_send_several_jobs_to_one_file(d):
    d.start().tpool("map", "--label", "l", "false", input="a\nb\n", status=1)
    assert "that one file" in d.tpool("retry", "--label", "l", "--output", "out", status=2)[1]


def test_placeholders_in_options(d):
    d.start("[machine]\ncpus = 4\nmemory = 8G").shell("mkdir a 5%j")
    d.tpool("sweep", "--csv", "-", "--name", "n-{s}", "--label", "all", "--label", "l-{s}", "--env", "S={s}", "--env", "J=\\{}", "--cwd", "{s}",
            "--cpus", "{n}", "--memory", "{n}G", "--timeout", "{n}:00:00", "--output", "{s}.{#}.%j", "-c", 'echo "$S $J" > seen; : {}',
            input="A title\ns,n\na,1\n5%j,2\n")
    assert [(job["name"], job["cpus"], job["memory"] >> 30, job["timeout"], job["stdout_path"]) for job in d.jobs(label="all")] == [
        ("n-a", 1, 1, 3600, "a.1.%j"), ("n-5%j", 2, 2, 7200, "5%%j.2.%j")]
    assert column(d, "id", label="l-a") == [1] and d.shell("cat a/seen 5%j/seen") == "a {}\n5%j {}\n"


def test_an_item_stays_text_in_the_name_of_its_output(d):
    assert d.start().tpool("map", "--output", "logs/{}.%j", "echo", input="5%j\n")[0] == "5%j\n"
    assert (d.dir / "logs/5%j.1").read_text() == "5%j\n" and f"output file  {d.dir}/logs/5%j.1" in d.tpool("show")[0]
    assert "the one file" in d.tpool("map", "--dry-run", "--output", "log", "echo", status=2)[1]


@pytest.mark.parametrize("arguments, input, cause", [
    (["sweep", "--csv", "-", "--cpus", "{n}", "--env", "S={s}"], "s,n\na,1\nb,many\n", 'row 2 (b many): --cpus needs a number such as 4 or 0.5, not "many"'),
    (["sweep", "--csv", "-", "--name", "{n}", "--env", "S={s}"], "s,n\na,1\nb,\n", "row 2 (b ): --name must be"),
    (["map", "--timeout", "{}"], "1\n" * 40000 + "0\n", "item 40001 (0): --timeout must be"),
    (["map", "--gpu-memory", "{}"], "1G\nlots\n", "item 2 (lots): --gpu-memory needs"),
    (["map", "-n2", "--output", "{}"], "a\n", "only {#}"), (["map", "-I", ""], "a\n", "-I needs"),
    (["map", "-n2", "--after-each", "l"], "a\n", "no one item"), (["map", "--resume", "l", "--after-each", "l"], "a\n", "step before"),
    (["map", "--cwd", "missing"], "a\n", "missing: No such file"), (["submit", "--cwd", "tpoold.conf"], "", "Not a directory"),
    (["submit", "--timeout", "10:00"], "", "write 10:00:00 or 0:10:00"), (["submit", "--timeout", "1:60:00"], "", "a duration"),
    (["submit", "--warn", "USR1"], "", "SIGNAL@DURATION"), (["submit", "--warn", "USR1@1h", "--timeout", "5m"], "", "shorter")], ids=range(14))
def test_bad_options_make_no_job(d, arguments, input, cause):
    assert cause in d.start().tpool(*arguments, "true", input=input, status=2)[1] and d.jobs() == []


def test_a_placeholder_of_ones_own(d):
    assert d.start().tpool("map", "-I", "@", "--env", "V=@", "-c", "echo @ $V {} | awk '{print}'", input="$x\n") == ["$x $x {}\n", ""]
    assert d.tpool("sweep", "-I@@", "echo", "{1}", "x@@", ":::", "a") == ["{1} xa\n", ""]


def test_a_value_in_an_option_tells_items_apart(d):
    def sweep(*values):
        return d.tpool("sweep", "-k", "--resume", "l", "--env", "V={1}", "-c", "echo $V | tee -a runs; : {2}", ":::", *values, ":::", "x")[0]
    d.start()
    assert (sweep("a", "b"), sweep("c", "b", "a")) == ("a\nb\n", "c\nb\na\n") and len(d.jobs()) == 3
