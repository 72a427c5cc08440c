"""A batch or a job that is given again: nothing is skipped or repeated without a word."""
import json
import signal
import subprocess

import pytest

from harness import PATIENCE, column, until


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
    assert out == "" and f"in {a}, and this is {b}" in err and "another label" in err
    a.rename(d.dir / "moved")
    a.symlink_to("moved")
    assert d.tpool("map", "--resume", "count", "cat", input="f\n", cwd=d.dir / "moved")[0] == "a" and len(d.jobs()) == 1


def test_a_key_in_a_second_directory_is_refused(d, places):
    a, b = places
    assert d.tpool("map", "--key", "k", "cat", input="f\nf\n", cwd=a) == ["aa", ""]
    assert "another --key" in d.tpool("map", "--key", "k", "cat", input="f\nf\n", cwd=b, status=1)[1]


@pytest.mark.parametrize("first, again", [("--resume", "--resume"), ("--label", "--resume"), ("--key", "--key")])
@pytest.mark.parametrize("command", [["./note", "{#}{}"], ["-c", "./note {#}{}"]])
def test_an_item_keeps_its_number(d, first, again, command):
    d.program("note", 'echo "$1" | tee -a runs')
    d.start().tpool("map", first, "n", *command, input="7\n8\n7\n")
    out, err = d.tpool("map", "-k", again, "n", *command, input="9\n7\n7\n8\n6\n5\n")
    assert out.split() == ["49", "17", "37", "28", "56", "65"] and "3 kept, 3 new" in err
    assert d.tpool("map", "-k", again, "n", *command, input="5\n9\n")[0] == "65\n49\n"
    assert runs(d) == sorted(out.split())


@pytest.mark.parametrize("option", ["--resume", "--key"])
def test_columns_that_the_command_does_not_use_do_not_matter(d, option):
    def sweep(table, script="echo {lr} | awk '{print $1}' >> runs"):
        return d.tpool("sweep", option, "l", "--csv", "-", "-c", script, input=table)[1]
    d.start()
    sweep("lr,n\n1,a\n2,b\n")
    assert "2 kept" in sweep("note,lr,n\nx,2,other\ny,1,a\nz,3,c\n") and runs(d) == ["1", "2", "3"]
    for table in ("lr,n\n4,a\n", "lr,n\n4,b\n"):
        sweep(table, "echo {lr} $2 >> runs")
    assert runs(d)[3:] == ["4 a", "4 b"]


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_the_jobs_of_a_mended_command_replace_the_old_ones(d, mode):
    def sweep(script, table, *options, **status):
        d.tpool("sweep", *options, "--resume", "l", "--label", "also", "--csv", "-", "-c", script, input=table, **status)
    d.start()
    sweep("echo old {x}; test {x} != b", "x\na\nb\nc\n", status=1)
    sweep("echo new {x} {y}", "y,x\n1,a\n2,b\n", *mode)
    d.tpool("wait", "l", "also")
    assert results(d, "l", "result") == [("new a 1",), ("new b 2",), ("old c",)]
    assert results(d, "l.replaced", "result", "state") == [("old a", "succeeded"), ("old b", "failed")]
    sweep("echo new {x} {y}", "y,x\n1,a\n2,b\n")
    sweep("echo old {x}; test {x} != b", "x\na\n")
    assert [job["id"] for job in d.jobs(label="l")] == [3, 5, 6] and "was replaced" in d.tpool("retry", 1, status=1)[1]


def test_old_jobs_stay_until_new_ones_are_accepted(d):
    d.start("[machine]\ncpus = 1").tpool("sweep", "--resume", "l", "true", ":::", "a")
    d.tpool("sweep", "--resume", "l", "--cpus", 9, "echo", ":::", "a", status=1)
    assert [job["id"] for job in d.jobs(label="l")] == [1]


def test_failures_that_nothing_replaces_are_named(d):
    d.start().tpool("map", "-n2", "--resume", "l", "false", input="a\nb\nc\n", status=1)
    assert "tpool clean 2\n" in d.tpool("map", "-n2", "--resume", "l", "true", input="a\nb\nd\n")[1]


def test_an_edited_job_does_not_stand_for_its_item(d):
    d.start().tpool("sweep", "--resume", "l", "echo", ":::", "a")
    d.tpool("retry", 1, "-c", "echo other")
    assert d.tpool("sweep", "--resume", "l", "echo", ":::", "a")[0] == "a\n"


def test_blocks_are_found_by_their_bytes(d):
    for data in ("a\nb\n", "c\nb\na\n"):
        (d if d.process else d.start()).tpool("map", "--resume", "l", "--pipe", "--block", 2, "-c", "cat >> runs", input=data)
    assert runs(d) == ["a", "b", "c"]


def test_what_decides_a_result_runs_it_again(d):
    def sweep(*options):
        return d.tpool("sweep", "--resume", "l", *options, "-c", "echo $DATA $(cat) {} | tee -a runs", ":::", "x")[0]
    d.start().shell("echo 1 > one; echo 2 > two")
    assert sweep("--env", "DATA=small", "--timeout", "1h") == sweep("--env", "DATA=small", "--cpus", 1, "--name", "n") == "small x\n"
    assert [sweep("--env", "DATA=full"), sweep("--stdin", "one"), sweep("--stdin", "two"), sweep("--stdin", "one")] == ["full x\n", "1 x\n", "2 x\n", "1 x\n"]
    assert len(runs(d)) == 5 and d.jobs(label="l")[0]["timeout"] is None


def test_an_option_that_is_left_out_does_not_stay(d):
    d.start().tpool("sweep", "--resume", "l", "-j1", "--timeout", "1h", "test", "-e", ":::", "f", status=1)
    (d.dir / "f").touch()
    d.tpool("sweep", "--resume", "l", "test", "-e", ":::", "f")
    assert d.jobs(label="l")[0]["timeout"] is None and d.ok("batches", label="l")["batches"][0]["limit"] is None


def test_reads_makes_force_and_a_dry_run(d):
    def sweep(*options):
        return d.tpool("sweep", *options, "--resume", "l", "--reads", "in/{}", "--makes", "{}.out", "cp", "in/{}", "{}.out", ":::", *"abc")[0]
    d.start().shell("mkdir in; touch in/a in/b in/c")
    assert sweep("--dry-run").count("# it is new") == 3 and d.jobs() == []
    sweep()
    assert sweep("--dry-run") == ""
    d.shell("echo new > old; touch -d 2001-01-01 old; mv old in/a; rm b.out")
    assert sweep("--dry-run").splitlines() == ["cp in/a a.out  # what it reads or waits for is missing, or has changed since it started", "cp in/b b.out  # a file that it makes is missing"]
    sweep()
    assert d.shell("cat a.out b.out") == "new\n" and len(d.jobs()) == 5
    sweep("--force")
    assert len(d.jobs()) == 8 and "need --resume" in d.tpool("sweep", "--reads", "{}", "true", ":::", "a", status=2)[1]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_new_job_waits_for_the_one_that_it_replaces(d, crashes):
    gate = d.start("max = 4").gate()
    d.tpool("submit", "--resume", "l", "-c", f"trap '{gate.shell}; echo old >> runs; exit' TERM; touch ready; sleep 600 & wait")
    until((d.dir / "ready").exists)
    d.tpool("submit", "--resume", "l", "-c", "echo new >> runs")
    if crashes:
        d.kill()
        d.start()
    assert "waits for job 1" in d.show(2)["reason"]
    gate.open()
    d.tpool("wait", "l")
    assert (d.dir / "runs").read_text().split()[-1] == "new" and d.show(1)["state"] == "cancelled"


def test_a_step_waits_for_the_new_jobs_of_a_label(d):
    def steps(word):
        d.tpool("sweep", "--detach", "--resume", "a", "-c", f"{gate.shell}; echo {word} > {{}}", ":::", "f")
        return d.tpool("submit", "--resume", "b", "--after", "a", "cat", "f")[0]
    d.start()
    for word in ("one", "two"):
        gate = d.gate()
        id = steps(word)
        assert steps(word) == id and 'the label "a"' in d.show(int(id))["reason"]
        d.kill()
        d.start()
        gate.open()
        d.tpool("wait", "b")
        assert steps(word) == id and d.tpool("log", "b")[0] == f"{word}\n"


def test_a_job_does_not_run_on_a_label_that_was_given_again_meanwhile(d):
    gate = d.start().gate()
    d.tpool("sweep", "--detach", "--resume", "a", "-c", f"[ {{}} = 1 ] || {gate.shell}", ":::", 1, 2)
    d.tpool("submit", "--after", "a", "true")
    d.wait(1)
    d.tpool("sweep", "--detach", "--force", "--resume", "a", "true", ":::", 1)
    gate.open()
    assert d.wait(3)["error"] == "it depends on job 1, which was replaced"


def test_a_retry_brings_back_what_waited_for_the_label(d):
    d.start().tpool("sweep", "--label", "a", "test", "-e", ":::", ".", "f", status=1)
    d.tpool("sweep", "--detach", "--label", "b", "--after", "a", "true", ":::", *range(600))
    d.tpool("submit", "--label", "c", "--after", "b", "--after-any", "a", "true")
    assert d.ok("wait", label="c")["counts"] == {"skipped": 1} and d.ok("wait", label="b")["counts"] == {"skipped": 600}
    (d.dir / "f").touch()
    d.tpool("retry", 2)
    d.tpool("wait", "c", "b")


def test_rows_outlast_their_output(d):
    sweep = ["sweep", "-k", "--resume", "l", "--names", "n", "-c", """echo {} >> runs; echo '{"val":{"acc":'$((9 - {}))'}}'""", ":::", 1, 2, 3]
    out = d.start(keep_finished="10ms").tpool(*sweep)[0]
    until(lambda: all(job["expired"] for job in d.jobs()))
    rows = [line.split(",") for line in d.tpool("results", "l", "--csv", "--sort", "val.acc")[0].splitlines()]
    assert [(row[0], row[-1]) for row in rows] == [("n", "val.acc"), ("3", "6"), ("2", "7"), ("1", "8")] and "result" not in rows[0]
    assert d.tpool(*sweep)[0] == out and len(runs(d)) == 3 and not list((d.state / "output").iterdir())
    d.tpool("clean", "l")
    d.tpool(*sweep)
    assert len(runs(d)) == 6


def test_a_script_that_has_changed_is_marked(d):
    (d.dir / "train.py").write_text("print(1)")
    d.start().tpool("sweep", "--resume", "l", "python3", "train.py", ":::", "a")
    (d.dir / "train.py").write_text("import sys; sys.exit('no such ' + sys.argv[1])")
    err = d.tpool("sweep", "--resume", "l", "python3", "train.py", ":::", "a", "b", status=1)[1]
    assert "1 kept" in err and "--force" in err and "train.py has changed" in err
    assert results(d, "l", "changed", "error") == [("train.py", None), (None, "no such b")]
    assert "no such job has the cells" in d.tpool("results", "l", "--where", "1=c", status=1)[1]


def test_ctrl_c_spares_the_jobs_of_other_calls(d):
    gate = d.start("max = 4").gate()
    d.tpool("sweep", "--detach", "--resume", "l", "-c", f"{gate.shell} {{}}", ":::", "a")
    client = d.popen("sweep", "--resume", "l", "-c", f"{gate.shell} {{}}", ":::", "a", "b")
    until(lambda: len(d.jobs()) == 2)
    client.send_signal(signal.SIGINT)
    client.communicate(timeout=PATIENCE)
    gate.open()
    assert [d.wait(id)["state"] for id in (1, 2)] == ["succeeded", "cancelled"]


def test_a_key_does_not_take_over_a_job_with_a_like_key(d):
    d.start().tpool("submit", "--key", "run-01", "--label", "mine", "true")
    d.tpool("map", "--key", "run", "true", input="a\n")
    assert len(d.jobs(label="mine")) == 1 and d.show(1)["labels"] == ["mine"]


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


@pytest.mark.parametrize("first, mode", [("--resume", ["--detach"]), ("--resume", []), ("--label", ["--detach"]), ("--label", ["--line-buffer"])])
def test_resume_runs_only_what_has_not_succeeded(d, first, mode):
    train = d.program("train", 'echo "$1" >> runs; [ "$1" != b ] || [ -n "$FIXED" ]')
    d.start().tpool("sweep", first, "lr", train, ":::", "a", "b", status=1)
    d.tpool("sweep", *mode, "--resume", "lr", train, ":::", "c", "b", "a", env={**d.env, "FIXED": "1"})
    d.tpool("wait", "--label", "lr")
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "b", "c"]
    assert [job["id"] for job in d.jobs(label="lr")] == [1, 3, 4]


def test_a_key_goes_by_command_and_item(d):
    def run(script, items):
        return d.tpool("map", "-k", "--key", "k", "-c", script, input=items)[0]
    d.start()
    assert run("echo {} | tee -a runs", "b\nc\n") == "b\nc\n"
    assert run("echo {} | tee -a runs", "a\nb\nc\nb\n") == "a\nb\nc\nb\n"
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "b", "c"]
    assert run("echo new {}", "b\n") == "new b\n"


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_keyed_batch_that_was_cut_off_can_be_given_again(d, detach):
    gate = d.start("max = 1").gate()
    command = ["--key", "k", "-c", f"{gate.shell}; test {{}} != c"]
    batch = d.popen("map", *command, stdin=subprocess.PIPE)
    batch.stdin.write(b"a\nb\nc\n")
    batch.stdin.close()
    until(lambda: len(d.jobs()) == 3)
    batch.send_signal(signal.SIGINT)
    assert batch.wait() == 130
    gate.open()
    d.tpool("map", *detach, *command, input="a\nb\nc\n", status=0 if detach else 1)
    label = d.tpool("map", "--detach", "--label", "later", *command, input="a\nb\nc\n")[0].strip()
    assert "2 succeeded, 1 failed" in d.tpool("wait", "--label", label, status=1)[1]


def test_resume_with_a_directory_and_a_number_for_each(d):
    d.start().shell("mkdir a b c other other/a")
    for items in ("a\nb\n", "c\na\nb\n"):
        d.tpool("map", "--resume", "l", "--cwd", "{}", "--output", "{#}", "true", input=items)
    assert column(d, "stdout_path") == ["1", "2", "3"]
    assert f"in {d.dir}, and this is {d.dir}/other;" in d.tpool(
        "map", "--resume", "l", "--cwd", "{}", "--output", "{#}", "true", input="a\n", cwd=d.dir / "other", status=1)[1]


def test_a_failed_row_runs_again_with_its_new_cells(d):
    def sweep(label, table, *options, **status):
        d.tpool("sweep", "--resume", label, "--csv", "-", "--cpus", "{n}", *options, "-c", "[ $OMP_NUM_THREADS = 2 -o {s} = a ]", input=table, **status)
    d.start("[machine]\ncpus = 2")
    sweep("one", "s,n\na,1\nb,1\n", status=1)
    sweep("one", "s,n\na,2\nb,2\n")
    assert column(d, "cpus", label="one") == [1, 2]
    sweep("two", "s,n\na,2\nb,2\n", "--after-each", "one")
    assert column(d, "after", label="two") == [[1], [3]]


def test_a_column_that_no_command_uses_may_be_edited(d):
    def sweep(label, table, *words, **status):
        return d.tpool("sweep", "--resume", label, "--csv", "-", *words, input="s,lane,note\n" + table, **status)[1]
    d.start()
    sweep("one", "a,L1,\na,L2,old\n", "true", "{s}", "{lane}")
    sweep("two", "a,L1,new\na,L2,newer\n", "--after-each", "one", "true", "{s}")
    assert column(d, "after", label="two") == [[1], [2]]
    assert "no partner" in sweep("three", "a,L3,\n", "--after-each", "one", "true", "{s}", status=2)
    sweep("one", "a,L1,new\na,L2,newer\n", "echo", "{s}", "{lane}")
    assert column(d, "id", label="one") == [5, 6]


def test_a_mended_row_replaces_its_failure(d):
    def sweep(table, **status):
        return d.tpool("sweep", "--resume", "l", "--id", "S", "--csv", "-", "test", "-e", "{path}", input="s,path\n" + table, **status)[1]
    d.start()
    sweep("a,/\nb,typo\nc,lost\n", status=1)
    assert "tpool clean 3\n" in sweep("a,/\nb,.\nd,..\n") and "row 2 (a .): an earlier row has the same --id" in sweep("a,/\na,.\n", status=2)
    d.tpool("clean", "l", "--where", "s=c")
    assert d.ok("wait", label="l")["counts"] == {"succeeded": 3} and column(d, "id", label="l.replaced") == [2]


def test_changes_that_may_not_be_meant_are_refused(d):
    d.start("timeout = 2h").tpool("sweep", "--resume", "r", "--names", "x", "test", "a", "=", ":::", "a", "b", status=1)
    assert "would get {x/.} as plain text" in d.tpool("edit", 2, "--output", "{x/.}", status=2)[1]
    assert "would get {} as plain text" in d.tpool("retry", 2, "-c", "echo ${x} {}", status=2)[1]
    assert "--state" in d.tpool("retry", "--label", "r", status=2)[1]
    assert d.tpool("edit", 1, "--set-label", "r", "--set-label", "x")[1] == ""
    assert "label r" in d.tpool("edit", 1, "--set-label", "x", status=2)[1]
    assert [job["attempt"] for job in d.jobs()] == [1, 1]
    d.tpool("submit", "--hold", "--warn", "USR1@5m", "true")
    assert "timeout  2h, the pool's timeout" in d.tpool("show", 3)[0]
    d.tpool("expedite", 3)
    assert d.tpool("expedite", "--undo", 3)[0] == "1 job put back in line\n" and not d.show(3)["expedited"]
