"""`tpool sweep`, and the tables and lists that it reads."""
import re
import subprocess

import pytest


def dry_run(d, table, *command, **options):
    return d.tpool("sweep", "--dry-run", "--csv", "-", "e", *command, input=table, **options)


@pytest.mark.parametrize("head", [
    "# made by hand\nlr,name", "# made by me, today\n#\n\nlr,name", "# columns: x,lr,name\n# lr,name\nlr,name", "# lr,name",
    '"sep=,"\nlr,name', "SEP=,,\r\nlr,name", "lr\u00a0,\u00a0name", '"lr ",name'])
def test_what_is_around_the_header(d, head):
    assert dry_run(d, f"{head}\n1,a\n2,name\n", "{lr}", "{name}") == ["e 1 a\ne 2 name\n", ""]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["My grid", "My grid,", "Grid, May, 2nd", 'A 5" disk; its "grid\nby me\n', "lr"])
def test_the_columns_that_are_named_tell_the_header_from_a_title(d, title, separator):
    out, err = dry_run(d, f"{title}\n" + "lr,name\n1,a\n".replace(",", separator), "{lr}")
    assert (out, err) == ("e 1\n", "")


@pytest.mark.parametrize("table, command, printed", [
    ("# a comment\nlr;name\n1;a\n", "{2}", "a"), ("x,y\n1,a\n2,b\n", "{1}", "1\ne 2"), ('"sep=;"\na,b;c\n"1,2";3\n', "{1}", "1,2"),
    ("cmd\na;b\nc;d\n", "{cmd}", "'a;b'\ne 'c;d'"), ("cmd\na;b\nc\n", "{}", "'a;b'\ne c"),
    ('size (w,h);lr\n"3,4";5\n', "{lr}", "5"), ("size (w,h,d);lr\n2,3,4;5\n", "{2}", "5"), ("name,tags (a;b)\nx,p;q\n", "{1}", "x"),
    ('n\tdisk\n1\t5" wide\n2\t"big" one\n', "{disk}", "'5\" wide'\ne '\"big\" one'"), ('n\tdisk\n1\t"a\t""b"""\n', "{disk}", "'a\t\"b\"'"),
    ("ÉPOQUE,n\n7,1\n", "{époque}", "7"), ("Δ,δ\n1,2\n", "{δ}{Δ}", "21"), ('a,b\r\n"x\r\ny",2\r\n', "{a}", "'x\r\ny'")])
def test_cells_and_names(d, table, command, printed):
    assert dry_run(d, table, command) == [f"e {printed}\n", ""]


@pytest.mark.parametrize("table, command, cause", [
    ("1,2\n3,4\n", "{2}", "may be the header or a row"), ("Grid, May\nlr,n\n1,2\n", "{lr}", "names no column"), ("a,b\n1,2\n", "{rate}", "the columns are {a}, {b}"),
    ("a,b\n1,2\n", "{a}{rate}", "{rate} names no column"), ("#id,b\n1,2\n", "{2}", "line 1"),
    ("Grid\nby me\na;b\n1;2\n", "{}", "line 1"), ("lr;n\n0,5;1\n", "{lr}", "write 0.5")])
def test_a_doubtful_table_is_refused(d, table, command, cause):
    out, err = dry_run(d, table, command, status=2)
    assert out == "" and cause in err


def test_an_error_counts_the_lines_above_the_header(d):
    assert "line 5 has 1 cell" in dry_run(d, "Grid\r\n\r\nlr;name\r\n1;a\r\n2\r\n", "{lr}", status=2)[1]
    assert dry_run(d, "a,b\n1,2\n", "awk", "{print $1}", "{1}")[1] == ""


@pytest.mark.parametrize("left, right, pairs", [
    ("a\n\nc\n", "1\n2\n3\n", ["a 1", "'' 2", "c 3"]), ("a\r\n\r\nc\r\n\r\n\r\n", "1\n\n3\n", ["a 1", "c 3"])])
def test_files_are_paired_line_by_line(d, left, right, pairs):
    (d.dir / "left").write_text(left)
    out, err = d.tpool("sweep", "--dry-run", "e", "::::", "left", "::::+", "-", "::::", "left", input=right)
    assert (out.splitlines(), err) == ([f"e {pair} {last}" for pair in pairs for last in left.split()], "")


@pytest.mark.parametrize("words", [["rm", "-rf", "data/{dir}"], ["-c", "rm -rf data/{dir}"], ["--cwd", "{dir}", "rm", "-rf", "data", "{n}"],
                                   ["--output", "{dir}", "echo", "{n}"]])
def test_an_empty_cell_in_a_path_is_refused_before_anything_runs(d, words):
    d.start().shell("mkdir -p data/a a")
    error = d.tpool("sweep", "--csv", "-", *words, input="n,dir\n1,a\n2,\n", status=2)[1]
    assert "row 2" in error and ("{dir?}" in error or words[0].startswith("--")) and d.jobs() == []


def test_an_empty_cell_may_be_a_word_or_be_allowed(d):
    assert dry_run(d, "n,dir\n1,\n", "{dir}", "/data/{dir?}", "\\{own}", "${HOME}") == ["e '' /data/ '{own}' '${HOME}'\n", ""]


@pytest.mark.parametrize("line, cause", [
    ("--names sample echo {smaple} ::: a", "did you mean {sample}"), ("echo ::: a b c :::+ 1 2", "paired"),
    ("echo ::: 1 2 --dry-run", "--dry-run"), ("echo ::: 1 2 --timeout=5", "--timeout"),
    ("echo" + " ::: 0 1 2 3 4 5 6 7 8 9" * 12, "10"), ("--csv /dev/zero echo", "NUL")])
def test_a_sweep_that_cannot_be_meant_makes_no_job(d, line, cause):
    assert cause in d.start().tpool("sweep", *line.split(), status=2)[1] and d.jobs() == []


def test_names_stand_for_a_missing_header(d):
    assert d.tpool("sweep", "--dry-run", "--csv", "-", "--names", "a,b", "e", "{b}", input="1,2\n3,4\n")[0] == "e 2\ne 4\n"


@pytest.mark.parametrize("table", [
    'lr,name\n.1,"a,b;c"\n-2,é\n', '\ufeffLR;Name\r\n\r\n.1;"a,b;c"\r\n;\r\n-2;é', '"lr"\t"NAME"\t\n.1\ta,b;c\t\n-2\té\t\n\n',
    'sep=;\nlr ; name\r.1 ; "a,b;c"\r-2;é\r'])
def test_tables_as_people_save_them(d, table):
    assert d.tpool("sweep", "--dry-run", "--csv", "-", "e", "{lr}", "{Name}", input=table)[0] == "e .1 'a,b;c'\ne -2 é\n"


@pytest.mark.parametrize("table, cause", [
    (b"My grid\nlr;name\n1;a\n", "title"), (b"My grid,\nlr,name\n1,a\n", "title"), (b"lr,name\n1,a\n2\n", "line 3 has 1 cell"),
    (b"lr,name\n1,\xe9\n", "line 2 is not UTF-8"), ("lr,name\n1,a\n".encode("utf-16"), "UTF-16"), (b'lr\n"1\n', "quotes"),
    (b"a,A\n1,2\n", "twice"), (b"lr,name\n", "one row")])
def test_a_bad_table_makes_no_job(d, table, cause):
    assert cause in d.start().tpool("sweep", "--csv", "-", "true", input=table, status=2)[1] and d.jobs() == []


def test_a_million_combinations_start_at_once(d):
    values = [":::", *range(100)]
    with d.popen("sweep", "--dry-run", "e", *values * 3, stderr=subprocess.DEVNULL) as sweep:
        assert [sweep.stdout.readline() for _ in range(101)][-1] == b"e 0 1 0\n"
        sweep.kill()


@pytest.mark.parametrize("words, cause", [
    (["--names", "lr", "-c", "echo $lr"], "write {lr} without the $"),
    (["--names", "lr", "--on-finish", "echo {lr}", "echo"], "a hook runs once"),
    (["--shell", "python3", "-c", "print(1)"], "needs a shell"),
    (["echo", ":::", "-j2"], "could be an option")])
def test_a_sweep_with_another_reading_is_refused(d, words, cause):
    assert cause in d.start().tpool("sweep", *words, ":::", "1", status=2)[1]
    assert d.jobs() == []


def test_a_refused_row(d):
    d.start("[machine]\ncpus = 2")
    assert re.search(r"row 2 \(b 99\): .*no job was made", d.tpool(
        "sweep", "--label", "l", "--csv", "-", "--cpus", "{n}", "true", "{s}", input="s,n\na,1\nb,99\n", status=1)[1])
    d.tpool("sweep", "--label", "l", "--cpus", 99, "true", ":::", "a", status=1)
    assert d.jobs() == [] and "incomplete" not in d.ok("list", label="l")
    d.tpool("map", "--label", "l", "-c", ": $(({}))", input="1\nx\n", status=1)
    assert "incomplete" in d.tpool("wait", "--label", "l", status=1)[1]


def test_doubtful_rows_and_options_are_refused(d):
    def refusal(table, *words):
        return d.tpool("sweep", "--csv", "-", *words, input=table, status=2)[1]
    d.start()
    assert "line 3 starts with #" in refusal("s,n\na,1\n#b,2\n", "echo", "{n}")
    assert "row 2" in refusal("s,n\na,1\na,2\n", "--output", "{s}", "echo", "{n}")
    assert "the whole row" in refusal("s,n\na,1\n", "--output", "{s}", "echo")
    assert "16G" in d.tpool("submit", "--gpu-memory", 16, "true", status=2)[1] and d.jobs() == []
    for command in (["-c", "echo $S"], ["printenv", "S"]):
        assert d.tpool("sweep", "--csv", "-", "--env", "S={s}", *command, input="s,n\na,1\n") == ["a\n", ""]


@pytest.mark.parametrize("line", ["sweep echo --lr {lr} ::: 1", "sweep -c 'echo --lr={lr}' ::: 1", "map echo {file}"])
def test_a_name_in_braces_is_refused_in_a_command_that_has_no_placeholder(d, line):
    assert "names no column" in d.start().shell(f"echo x | tpool {line} 2>&1", status=2) and d.jobs() == []
