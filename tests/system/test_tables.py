"""The tables and lists that a sweep reads, and the table of its results."""
import csv
import io
import json

import pytest

from harness import ROOT, handler_pool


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


ODD = {"loss": float("nan"), "low": -float("inf"), "seed": 2**64 - 1, "all": [float("inf"), 1], "acc": 0.5, "note": 'NaN " 1e999'}
AS_TEXT = {**ODD, "loss": "NaN", "low": "-Infinity", "seed": "18446744073709551615", "all": ["Infinity", 1]}


def test_numbers_as_python_writes_them(d):
    d.start().run(["echo", json.dumps(ODD)])
    assert AS_TEXT.items() <= json.loads(d.tpool("results", "--json", 1)[0]).items()
    [row] = csv.DictReader(io.StringIO(d.tpool("results", "--csv", 1)[0]))
    assert [row[name] for name in ("loss", "low", "seed", "acc")] == ["NaN", "-Infinity", str(ODD["seed"]), "0.5"]
    d.run(["echo", str({"loss": 1})])
    assert "job 2 is not JSON" in d.tpool("results", "--all")[1]


def test_the_example_handler_writes_them_as_text(d):
    source = (ROOT / "examples/handler.py").read_text().replace('numbers = payload["numbers"]', "return json.loads(payload)")
    (d.dir / "handler.py").write_text(source)
    assert d.start(handler_pool(f"python3 {d.dir}/handler.py", max=1)).run(pool="h", payload=json.dumps(ODD))["result"] == AS_TEXT


def test_excel_gets_a_bom(d):
    d.start().tpool("sweep", "echo", ":::", "é")
    plain = d.tpool("results", "--csv", 1)[0]
    assert plain.startswith("1,state,") and d.tpool("results", "--excel", 1)[0] == "\ufeff" + plain


@pytest.mark.parametrize("pool, options", [("", ["-j1", "--line-buffer"]), ("max = 1", ["--line-buffer"]), ("", ["-j1"])])
def test_one_job_at_a_time_prints_in_order(d, pool, options):
    out = d.start(pool).tpool("sweep", *options, "seq", ":::", *[30000, 1] * 10)[0]
    assert out.split() == [*map(str, range(1, 30001)), "1"] * 10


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
