"""Options that differ by item, steps that wait for each other, and changing many jobs at once."""
import json
import re
import subprocess
import time

import pytest

from harness import ME, alive, until
from test_users import GROUP, ONE, public_programs


def column(d, name, **filters):
    return [job[name] for job in d.jobs(**filters)]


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


def test_cwd_warn_and_durations(d):
    d.start().shell("mkdir sub")
    assert d.tpool("run", "--cwd", "sub", "--timeout", "2-01:00:00", "--warn", "usr1@0:05:00", "pwd")[0] == f"{d.dir}/sub\n"
    assert (d.show(1)["timeout"], d.show(1)["warn_before"]) == (49 * 3600, 300)
    gate = d.gate()
    maker = d.submit(f"{gate.shell}; mkdir {d.dir}/later")
    d.tpool("submit", "--after", maker, "--cwd", "later", "true")
    gate.open()
    d.tpool("wait")


def test_a_value_in_an_option_tells_items_apart(d):
    def sweep(*values):
        return d.tpool("sweep", "-k", "--resume", "l", "--env", "V={1}", "-c", "echo $V | tee -a runs; : {2}", ":::", *values, ":::", "x")[0]
    d.start()
    assert (sweep("a", "b"), sweep("c", "b", "a")) == ("a\nb\n", "c\nb\na\n") and len(d.jobs()) == 3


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


def test_partners(d):
    d.start().tpool("sweep", "--label", "lanes", "--names", "Sample,lane", "true", ":::", "a", "b", ":::", 1, 2)
    d.tpool("sweep", "--label", "samples", "--after-each", "lanes", "--after", 1, "--names", "sample", "true", ":::", "b")
    d.tpool("map", "--after-each", "samples", "true", input="b\n")
    assert [sorted(ids) for ids in column(d, "after")[4:]] == [[1, 3, 4], [5]]
    for label, status, cause in (("samples", 2, "item 2 (a): it has no partner"), ("lanes", 2, "share no column"), ("typo", 1, "no job of yours")):
        assert cause in d.tpool("map", "--after-each", label, "true", input="b\na\n", status=status)[1]
    assert len(d.jobs()) == 6


def test_a_step_follows_a_partner_whose_command_was_mended(d):
    def steps(first, status):
        d.tpool("map", "--resume", "one", "-c", first, input="a\nb\n", status=status)
        return d.tpool("map", "-k", "--resume", "two", "--after-each", "one", "-c", "echo {} | tee -a runs", input="a\nb\n", status=status)[0]
    d.start()
    assert (steps("test {} = a", 1), steps("true {}", 0), steps("true {}", 0)) == ("a\n", "a\nb\n", "a\nb\n")
    assert column(d, "after", label="two") == [[5], [6]] and sorted((d.dir / "runs").read_text().split()) == ["a", "a", "b"]
    d.tpool("retry", 6)
    steps("true {}", 0)
    assert column(d, "id", label="two") == [7, 9]


def test_a_step_that_has_not_started_follows_a_new_partner(d):
    d.start()
    for first in ("true", "echo"):
        d.tpool("sweep", "--resume", "one", first, ":::", "a")
        d.tpool("sweep", "--detach", "--resume", "two", "--after-each", "one", "--delay", "1h", "true", ":::", "a")
    assert column(d, "after", label="two") == [[3]] and column(d, "state", label="two.replaced") == ["cancelled"]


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


def test_a_batch_whose_client_was_killed_is_incomplete(d):
    client = d.start().popen("map", "--label", "l", "echo", stdin=subprocess.PIPE)
    client.stdin.write(b"a\n")
    client.stdin.flush()
    assert client.stdout.readline() == b"a\n"
    client.kill()
    client.communicate()
    for words, status in ((["wait", "--label", "l"], 1), (["results", "--label", "l"], 1), (["submit", "--after-any", "l", "true"], 1),
                          (["sweep", "--after-each", "l", "true", ":::", "a"], 1)):
        assert "give it again with --resume l" in d.tpool(*words, status=status)[1]
    assert d.tpool("batches")[0].count("incomplete") == 2 and len(d.jobs()) == 1
    d.tpool("map", "--detach", "--resume", "l", "echo", input="a\nb\n")
    assert d.tpool("wait", "--label", "l") == ["", ""]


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


def test_a_job_that_runs_tpool(d):
    job = d.start("max = 4\n[user]\nmax_running = 1").run("if mkdir once; then exec tpool requeue; fi", env=d.env, cwd=str(d.dir))["id"]
    assert d.output(job, attempt=1) == b"" and "attempt 1  requeued\n" in d.tpool("show", job)[0]
    job = d.submit(["tpool", "run", "true"], env=d.env)
    assert d.wait(job)["state"] == "succeeded" and d.output(job, "stderr") == b""


def test_each_step_of_each_sample_succeeds_exactly_once(d):
    """Each step fails once for some samples. The daemon and a client are killed on the way."""
    d.program("step", 'if [ $(($2 % $3)) = 0 ] && mkdir $1.$2 2>/dev/null; then exit 1; fi; echo $1 $2 >> done')
    (d.dir / "samples.csv").write_text("sample,threads\n" + "".join(f"{n},1\n" for n in range(50)))
    steps = [["sweep", "--detach", "--resume", name, "--csv", "samples.csv", "--cpus", "{threads}", *before, "./step", name, "{sample}", every]
             for name, before, every in (("trim", [], 7), ("align", ["--after-each", "trim"], 5), ("count", ["--after-each", "align"], 3))]
    d.start("max = 4\n[machine]\ncpus = 4")
    for number in range(4):
        for step in steps:
            made, client = len(d.jobs()), d.popen(*step)
            if number == 0:
                until(lambda: len(d.jobs()) > made)
            client.kill()
            client.communicate()
            d.tpool(*step)
        if number < 2:
            d.kill()
            d.start()
        d.ok("wait", all=True)
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 150}
    assert sorted((d.dir / "done").read_text().splitlines()) == sorted(f"{step[3]} {n}" for step in steps for n in range(50))


def test_after_failure(d):
    d.start().run(["false"], labels=["bad"])
    d.run(["true"])
    assert d.tpool("run", "--after-failure", "bad", "echo", "tidied")[0] == "tidied\n"
    assert "skipped" in d.tpool("run", "--after-failure", 2, "true", status=125)[1]


def test_edit_one_job(d):
    d.start("[pool b]").submit(["true"], hold=True)
    for words, argv in ((["echo", "2"], ["echo", "2"]), (["--", "3", "4"], ["3", "4"])):
        assert d.tpool("edit", 1, *words)[0] == "" and d.show(1)["argv"] == argv
    d.tpool("edit", 1, "-c", "x", "--", 5)
    assert (d.show(1)["command"], d.show(1)["parameters"]) == ("x", ["5"])
    job = json.loads(d.tpool("edit", "--json", 1, "-p", "b", "--label", "x", "--label", "y")[0])
    assert (job["pool"], job["labels"]) == ("b", ["x", "y"])
    for words, cause in ((["--label", "x", "--pool", "b"], "--set-pool"), (["--priority", 1], "give job ids"), (["x", "echo", "--priority", 1], "not a job id")):
        assert cause in d.tpool("edit", *words, status=2)[1]


def test_edit_and_retry_a_selection(d):
    d.start("[pool b]\n[machine]\nmemory = 8G")
    for label in "xxy":
        d.run('[ "$TPOOL_POOL$FIXED" = b1 ]', labels=[label])
    assert "by --state" in d.tpool("edit", "--label", "x", "--priority", 9)[1]
    assert d.tpool("edit", "--label", "x", "--state", "failed", "--set-label", "z", "--priority", 3)[0] == "2 jobs edited\n"
    assert d.tpool("edit", 2, 3, "--name", "n")[0] == "2 jobs edited\n"
    assert d.tpool("retry", "--pool", "default", "--label", "z", "--set-pool", "b", "--memory", "1G", "--env", "FIXED=1")[0] == "2 jobs retried\n"
    d.tpool("wait", "--label", "z")
    assert [(job["priority"], job["name"], job["memory"]) for job in d.jobs()] == [(3, None, 1 << 30), (3, "n", 1 << 30), (0, "n", None)]
    d.tpool("edit", 3, "--", "echo", "mended")
    assert "failed (exit code 1), with the command that it had before" in d.tpool("show", 3)[0]


def test_a_job_that_is_requeued_is_followed_on(d):
    run = d.start().popen("submit", "--follow", "-c", "if mkdir once; then echo first; exec sleep 600; fi 2>/dev/null; echo second")
    assert run.stdout.readline() == b"first\n"
    assert d.tpool("requeue", 1)[0] == "1 job requeued\n"
    assert (run.communicate()[0], run.returncode) == (b"second\n", 0)
    assert "only a job that is running" in d.tpool("requeue", 1, status=1)[1] and "give job ids" in d.tpool("requeue", status=2)[1]


@pytest.mark.parametrize("selection", [[], ["--label", "l"]])
def test_wait_until_idle(d, selection):
    gate = d.start().gate()
    d.program("chain", f"{gate.shell}; [ $1 != 0 ] && tpool submit --label l ./chain $(($1 - 1))")
    d.tpool("submit", "--label", "l", "./chain", 2)
    assert "time ran out" in d.tpool("wait", "--idle", "--timeout", "10ms", *selection, status=1)[1]
    waiting = d.popen("wait", "--idle", *selection)
    gate.open()
    waiting.communicate()
    assert d.states() == ["succeeded", "succeeded", "failed"] and waiting.returncode == 1


def test_wait_says_what_its_jobs_left_behind(d):
    d.start().tpool("submit", "--label", "l", "tpool", "submit", *d.gate().argv)
    assert "submitted 1 more that has not finished" in d.tpool("wait", "--label", "l")[1]


def test_results_sorted(d):
    d.start().tpool("sweep", "-c", """echo '{"loss":'{}'}'""", ":::", "10", "null", "NaN", "9", "-1e3", '"a"')
    for order, ids in (("loss", [5, 4, 1, 3, 6, 2]), ("-loss", [1, 4, 5, 6, 3, 2])):
        assert [json.loads(line)["id"] for line in d.tpool("results", "-a", "--json", "--sort", order)[0].splitlines()] == ids
    assert d.tpool("results", "-a", "--csv", "--sort", "1")[0].splitlines()[1].startswith("-1e3,")
    assert 'did you mean "loss"' in d.tpool("results", "-a", "--sort", "los", status=2)[1]


def test_since_user_and_held_select(d):
    job = d.start().show(d.submit(["true"], hold=True))
    for selection, rows in ((["--since", "2h"], 1), (["--since", "yesterday"], 1), (["--since", f"@{int(time.time()) + 9}"], 0),
                            (["--user", job["user"]], 1), (["--state", "held"], 1)):
        assert len(d.tpool("list", "--json", *selection)[0].splitlines()) == rows, selection
    assert "no user" in d.tpool("cancel", "--user", ONE.pw_name, status=1)[1]
    assert "such as yesterday" in d.tpool("cancel", "--since", "2027", status=2)[1]


def test_jobs_that_have_expired_are_told_of(d):
    d.start(max_finished=2)
    for n in range(6):
        d.run(["test", "0", "!=", str(n)], labels=["l"])
    until(lambda: len(d.jobs()) == 2)
    for command, status in (("results", 1), ("list", 0), ("wait", 1)):
        assert "have expired (4 succeeded)" in d.tpool(command, "l", status=status)[1]
    assert "5 succeeded, 1 failed; of those, expired: 4 succeeded" in d.tpool("batches")[0]


def test_a_label_waits_for_jobs_that_have_expired(d):
    d.start(max_finished=1)
    for program in ("false", "true", "true"):
        d.submit([program], labels=["l"])
        d.ok("wait", label="l")
    d.submit(["false"])
    d.ok("wait", all=True)
    until(lambda: len(d.jobs()) == 1)
    assert "skipped" in d.tpool("run", "--after", "l", "true", status=125)[1]


def test_a_batch_that_lacks_a_job_has_failed(d):
    d.start().tpool("map", "--on-finish", "echo $TPOOL_SUBJECT_STATE $(cat) > hook", "-c", ": $(({}))", input="1\nx\n", status=1)
    assert re.match("failed .*incomplete", until(lambda: (d.dir / "hook").exists() and (d.dir / "hook").read_text()))


def test_show_and_list_tell_of_a_running_job(d):
    id, pid, _ = d.start().started("exec sleep 600")
    assert re.search(rf"pid  {pid}\n +CPU time  .*\n +memory  ", until(lambda: "memory  " in (out := d.tpool("show", id)[0]) and out))
    d.tpool("signal", "STOP", id)
    until(lambda: "frozen" in d.tpool("list")[0] and "frozen" in d.tpool("show")[0])


def test_a_drain_is_told_to_users(d):
    d.start().tpool("drain", "--by", "tomorrow", "--requeue", "--message", "new\x1bdisks")
    assert re.search(r"timeout ends by .* 00:00.*requeued: new\\x1bdisks", d.tpool("status")[0])
    assert json.loads(d.tpool("status", "--json")[0])["drain"]["requeue"] and "disks" in d.tpool("submit", "true")[1]
    assert "give a later time" in d.tpool("drain", "--by", "2020-01-01 09:00", status=2)[1]
    out, err = d.tpool("drain", "--by", "2999-01-01 09:00")
    assert "ends by 2999-01-01 09:00:00" in out and "replaces an earlier drain" in err
    d.tpool("undrain")
    d.tpool("wait")


def test_stop(d):
    d.start().tpool("stop")
    assert not alive(d.process.pid) and d.process.wait() == 0
    assert "no daemon to stop" in d.tpool("stop", status=69)[1]


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_what_another_user_sees_and_may_do(d):
    def theirs(*arguments, status=0):
        done = subprocess.run([d.dir / "tpool", *map(str, arguments)], user=ONE.pw_uid, group=GROUP.gr_gid, env=d.env, cwd=d.dir, text=True, capture_output=True)
        assert done.returncode == status, done
        return done.stdout + done.stderr
    gate = d.start("[machine]\ngpus = 0,1", socket_group=GROUP.gr_name, show_jobs="all").gate()
    public_programs(d)
    d.started(f"{gate.shell}; : secret", gpus=1, name="training")
    assert re.search(r"running +default +root .*training  # on GPU 0", theirs("list"))
    assert "training" in theirs("show", 1) and "secret" not in theirs("show", 1) + theirs("list", "--json")
    assert "you have no jobs" in theirs("log", status=1) and theirs("wait") == "" == theirs("complete", "--", "cancel", "")
    for command in ("cancel", "log", "wait"):
        assert "job 1 belongs to root" in theirs(command, 1, status=1)
    assert "only for the user who runs" in theirs("expedite", 1, status=1) and "job 1 is running" in d.tpool("hold", "--user", "root")[1]
    assert "not yours" in theirs("stop", status=1)
    theirs("submit", "--hold", "--label", "l", "true")
    assert "add --user" in d.tpool("limit", "l", 1, status=1)[1]
    d.tpool("limit", "--user", ONE.pw_name, "l", 1)
    assert "no job has" in d.tpool("limit", "--user", "root", "l", 1)[1]
    assert json.loads(theirs("batches", "--json"))["limit"] == 1
    d.tpool("cancel", "--user", ONE.pw_name)
    assert "cancelled by root" in theirs("wait", 2, status=1) and "cancelled by root" in theirs("show")
