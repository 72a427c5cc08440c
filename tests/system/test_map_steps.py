"""Batches whose items wait for their partners in an earlier batch."""
from harness import column, until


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
