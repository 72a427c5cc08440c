"""`tpool results`: the table of what a batch's jobs gave."""
import csv
import io
import json

from harness import ROOT, handler_pool, read


def test_results(d):
    train = d.program("train", """echo noise; case $1 in -1) echo '{"loss":-0.5,"state":"=1+1"}';; *) echo "$1"; exit 3;; esac""")
    d.start().tpool("sweep", "--label", "l", "--names", "lr", train, ":::", "-1", "=cmd()", " @x,y", status=1)
    rows = list(csv.reader(io.StringIO(d.tpool("results", "--label", "l", "--csv")[0])))
    assert rows[0] == "lr state exit_code seconds peak_memory loss result.state result".split()
    assert [row[:3] + row[5:] for row in rows[1:]] == [
        ["-1", "succeeded", "0", "-0.5", "'=1+1", ""], ["'=cmd()", "failed", "3", "", "", "'=cmd()"], ["' @x,y", "failed", "3", "", "", "' @x,y"]]
    second = json.loads(d.tpool("results", "--json", 2)[0])
    assert (second["lr"], second["result"]) == ("=cmd()", "=cmd()") and second["peak_memory"] > 0
    assert "loss" in d.tpool("results", "--all")[0] and "1 succeeded, 2 failed" in d.tpool("batches")[0]
    assert d.tpool("log", "--tag", 2, 3)[0] == "=cmd()\tnoise\n=cmd()\t=cmd()\n @x,y\tnoise\n @x,y\t @x,y\n"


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


def test_results_sorted(d):
    d.start().tpool("sweep", "-c", """echo '{"loss":'{}'}'""", ":::", "10", "null", "NaN", "9", "-1e3", '"a"')
    for order, ids in (("loss", [5, 4, 1, 3, 6, 2]), ("-loss", [1, 4, 5, 6, 3, 2])):
        assert [json.loads(line)["id"] for line in d.tpool("results", "-a", "--json", "--sort", order)[0].splitlines()] == ids
    assert d.tpool("results", "-a", "--csv", "--sort", "1")[0].splitlines()[1].startswith("-1e3,")
    assert 'did you mean "loss"' in d.tpool("results", "-a", "--sort", "los", status=2)[1]


def test_a_result_that_repeats_its_item_has_no_second_column(d):
    d.program("echo", """printf '{"a":%s,"b":1}' $1""")
    d.start().tpool("sweep", "--label", "r", "--names", "a,b", "./echo", "{a}", "{b}", ":::", 32, ":::", 1, 2)
    heading, *rows = (line.split(",") for line in d.tpool("results", "--csv", "r")[0].splitlines())
    assert "result.a" not in heading and [row[heading.index("result.b")] for row in rows] == ["1", "1"]


def test_columns_that_do_not_tell_the_jobs_apart_displace_none(d):
    def sweep(first, second, *values):
        d.tpool("sweep", "--resume", "a", "--names", f"{first},{second}", "-c", f"echo {{{first}}} {{{second}}} | tee -a runs", ":::", *values)
        return sorted(json.loads(row)["result"] for row in d.tpool("results", "--json", "a")[0].splitlines())
    d.start()
    sweep("lr", "bs", 1, 2, 3, ":::", 8)
    assert sweep("rate", "bs", 2, 3, ":::", 8) == ["1 8", "2 8", "3 8"]
    assert sweep("rate", "wd", 2, ":::", 0.1) == ["1 8", "2 0.1", "2 8", "3 8"] == sorted(read(d, "runs").splitlines())
