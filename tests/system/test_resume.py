"""A batch or a job that is given again: nothing is skipped or repeated without a word."""
import json

import pytest


def runs(d):
    return sorted((d.dir / "runs").read_text().splitlines())


def results(d, label, *names):
    rows = map(json.loads, d.tpool("results", "--json", "--label", label)[0].splitlines())
    return [tuple(row.get(name) for name in names) for row in rows]


@pytest.fixture
def places(d):
    for name in "ab":
        (d.dir / name).mkdir()
        (d.dir / name / "f").write_text(name)
    return d.start().dir / "a", d.dir / "b"


@pytest.mark.parametrize("first", ["--resume", "--label"])
def test_resume_in_a_second_directory_is_refused(d, places, first):
    a, b = places
    d.tpool("map", first, "count", "cat", input="f\n", cwd=a)
    out, err = d.tpool("map", "--resume", "count", "cat", input="new\nf\n", cwd=b, status=1)
    assert out == "" and f"in {a}, and this is {b}" in err and f"run this in {a};" in err and "another label" in err
    assert d.tpool("map", "--resume", "count", "cat", input=f"{b}/f\n", cwd=b) == ["b", ""]
    a.rename(d.dir / "moved")
    a.symlink_to("moved")
    assert d.tpool("map", "--resume", "count", "cat", input="f\n", cwd=d.dir / "moved") == ["a", ""] and len(d.jobs()) == 2


def test_a_key_in_a_second_directory_draws_a_warning(d, places):
    a, b = places
    assert d.tpool("map", "--key", "k", "cat", input="f\nf\n", cwd=a) == ["aa", ""]
    out, err = d.tpool("map", "--key", "k", "cat", input="f\nf\n", cwd=b)
    assert out == "aa" and err.count(f"in {a}, and this is {b}") == 1


@pytest.mark.parametrize("first, again", [("--resume", "--resume"), ("--label", "--resume"), ("--key", "--key")])
@pytest.mark.parametrize("command", [["./note", "{#}{}"], ["-c", "./note {#}{}"]])
def test_an_item_keeps_its_number(d, first, again, command):
    d.program("note", 'echo "$1" | tee -a runs')
    d.start().tpool("map", first, "n", *command, input="7\n8\n7\n")
    out, err = d.tpool("map", "-k", again, "n", *command, input="9\n7\n7\n8\n6\n5\n")
    assert out.split() == ["49", "17", "37", "28", "56", "65"] and "new item 1 gets 4" in err
    assert d.tpool("map", "-k", again, "n", *command, input="5\n9\n") == ["65\n49\n", ""]
    assert runs(d) == sorted(out.split())


@pytest.mark.parametrize("option", ["--resume", "--key"])
def test_columns_that_the_command_does_not_use_do_not_matter(d, option):
    def sweep(table, script="echo {lr} | awk '{print $1}' >> runs"):
        return d.tpool("sweep", option, "l", "--csv", "-", "-c", script, input=table)[1]
    d.start()
    assert sweep("lr,n\n1,a\n2,b\n") == sweep("note,lr,n\nx,2,other\ny,1,a\nz,3,c\n") == "" and runs(d) == ["1", "2", "3"]
    for table in ("lr,n\n4,a\n", "lr,n\n4,b\n"):
        sweep(table, "echo {lr} $2 >> runs")
    assert runs(d)[3:] == ["4 a", "4 b"]


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_the_jobs_of_a_mended_command_replace_the_old_ones(d, mode):
    def sweep(script, table, *options, **status):
        return d.tpool("sweep", *options, "--resume", "l", "--label", "also", "--csv", "-", "-c", script, input=table, **status)[1]
    d.start()
    sweep("echo old {x}; test {x} != b", "x\na\nb\nc\n", status=1)
    err = sweep("echo new {x} {y}", "y,x\n1,a\n2,b\n", *mode)
    assert "the command is not that of job 1" in err and "2 old jobs moved to the label l.replaced" in err
    d.tpool("wait", "--label", "l")
    d.tpool("wait", "--label", "also")
    assert results(d, "l", "result") == [("old c",), ("new a 1",), ("new b 2",)]
    assert results(d, "l.replaced", "result", "state") == [("old a", "succeeded"), ("old b", "failed")]
    assert sweep("echo new {x} {y}", "y,x\n1,a\n2,b\n") == ""
    sweep("echo old {x}; test {x} != b", "x\na\n")
    assert results(d, "l", "result") == [("old a",), ("old c",), ("new b 2",)] and d.show(1)["attempt"] == 1


def test_old_jobs_stay_until_new_ones_are_accepted(d):
    d.start("[machine]\ncpus = 1").tpool("sweep", "--resume", "l", "true", ":::", "a")
    d.tpool("sweep", "--resume", "l", "--cpus", 9, "echo", ":::", "a", status=1)
    assert [job["id"] for job in d.jobs(label="l")] == [1]


def test_failures_that_nothing_replaces_are_named(d):
    d.start().tpool("map", "-n2", "--resume", "l", "false", input="a\nb\nc\n", status=1)
    assert "have not succeeded (2, from job 1)" in d.tpool("map", "-n2", "--resume", "l", "true", input="a\nb\nc\n")[1]


def test_jobs_that_were_edited_or_have_no_key_are_found(d):
    d.start().tpool("sweep", "--resume", "l", "false", ":::", "a", status=1)
    d.tpool("edit", 1, "--", "echo", "mended")
    d.run(["false", "b"], labels=["l"], cwd=str(d.dir))
    assert d.tpool("sweep", "--resume", "l", "false", ":::", "a", "b", status=1)[0] == "mended\n"
    assert [(job["attempt"], job["labels"]) for job in d.jobs()] == [(2, ["l"])] * 2


def test_blocks_are_found_by_the_keys_that_were_released(d):
    """A record does not show a job's input, so only its key tells one block from another."""
    d.start().run(["cat"], stdin="stored\n", labels=["l"], cwd=str(d.dir), key="resume-5d9ed3f9de404b28/d6c2c03e03d82910239b4e9688f9b249/1", transient_key=True)
    assert d.tpool("map", "-k", "--resume", "l", "--pipe", "--block", 2, "cat", input="b\na\n")[0] == "b\nstored\n"


@pytest.mark.parametrize("option", ["--key", "--unique"])
def test_a_job_that_stands_for_another_is_named(d, option):
    gate = d.start().gate()
    first = ["-c", f"{gate.shell}; echo first"]
    again = first if option == "--key" else ["echo", "other"]
    assert d.tpool("submit", option, "merge", *first) == ["1\n", ""]
    out, err = d.tpool("submit", option, "merge", *again)
    assert out == "1\n" and f'job 1 already has {option} "merge", so no new job is made' in err
    run = d.popen("run", option, "merge", *again)
    assert run.stderr.readline().decode() == err
    gate.open()
    assert run.communicate()[0] == b"first\n"
