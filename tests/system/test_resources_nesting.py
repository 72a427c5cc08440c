"""Jobs that wait for jobs which they submitted finish, or fail at once with the cause."""
import pytest

from harness import handler_pool, until

MACHINE = "max = 8\n[machine]\ncpus = 2\nmemory = 1000M\ngpus = 0,1"
ECHO = """while read -r line; do sleep .02; echo "$line" | jq -c '{id, result: 1}'; done"""


def most_at_once(d):
    now = most = 0
    for step in (d.dir / "steps").read_text().split():
        now += int(step)
        most = max(most, now)
    return most


def start(d, pools):
    d.program("work", "echo 1 >> steps; sleep .02; echo -1 >> steps; echo $*")
    return d.start(pools)


@pytest.mark.parametrize("pools, outer, inner, most", [
    ("max = 2", "", "", 2),
    ("max = 1", "", "", 1),
    ("max = 4\nmin = 1\npolicy = queue-first\nqueue = 100", "", "", 1),
    ("max = 8\n[user]\nmax_running = 1", "", "", 1),
    (MACHINE, "--cpus 1", "--cpus 1", 2),
    (MACHINE, "--cpus 2", "--cpus 1", 1),
    (MACHINE, "--gpus 1", "--gpus 1", 2),
    (MACHINE, "--cpus 1 --preemptible", "--cpus 1 --memory 10M", 2),
    (MACHINE + "\n[user]\nmax_cpus = 1", "--cpus 1", "--cpus 1", 1),
])
def test_map_inside_map_keeps_to_every_bound(d, pools, outer, inner, most):
    out = start(d, pools).shell(f"seq 4 | tpool map -k {outer} -c 'seq 5 | tpool map -k {inner} ./work {{}}'")
    assert out.splitlines() == [f"{a} {b}" for a in range(1, 5) for b in range(1, 6)]
    assert most_at_once(d) <= most
    until(lambda: d.pool()["busy"] == 0 and d.pool()["workers"] <= d.pool()["max"])


def test_a_loan_passes_through_jobs_that_hold_less_and_through_other_pools(d):
    d.start(MACHINE.replace("8", "1") + "\n[pool other]\nmax = 1")
    assert d.shell("tpool run --cpus 2 tpool run --pool other tpool run --cpus 1 tpool run --cpus 2 echo deep") == "deep\n"


def test_a_job_may_add_what_is_free_to_its_loan(d):
    assert d.start(MACHINE).shell("tpool run --cpus 1 tpool run --cpus 2 echo wide") == "wide\n"


def test_a_borrower_gets_its_lenders_gpu(d):
    d.start(MACHINE)
    gate = d.gate()
    d.submit(gate.argv, gpus=1)
    assert d.tpool("run", "--gpus", 1, "-c", "printenv CUDA_VISIBLE_DEVICES; tpool run --gpus 1 printenv CUDA_VISIBLE_DEVICES")[0] == "1\n1\n"


def test_a_labels_limit_is_lent(d):
    d.start().tpool("limit", "l", 1)
    assert d.shell("tpool run --label l tpool run --label l echo inner") == "inner\n"


def test_a_recursive_makefile_gives_what_it_gives_alone(d):
    (d.dir / "Makefile").write_text("all: a b c\na b c:\n\t@$(MAKE) --no-print-directory $@.1 $@.2\n%.1 :\n\t@echo $@\n%.2 :\n\t@echo $@\n")
    alone = d.start("max = 2").shell("make -j6 | sort")
    assert d.shell("make -j6 SHELL=tpool .SHELLFLAGS='run -c' | sort") == alone and len(alone.split()) == 6


def test_sbatch_waits_in_as_many_jobs_as_there_are_cpus(d):
    d.start(MACHINE).shell("PATH=$(tpool slurm):$PATH; sbatch --wait -a 1-2 --wrap 'sbatch --wait --wrap \"echo >> ran\"'")
    assert (d.dir / "ran").read_text() == "\n\n"


@pytest.mark.parametrize("pools, script, cause", [
    (MACHINE, "tpool run --memory 600M tpool run --memory 600M true", "the budget of memory"),
    (MACHINE + "\n[user]\nmax_memory = 500M", "tpool run --memory 300M tpool run --memory 300M true", "your cap on memory"),
    ("max = 1", "tpool run " * 35 + "true", "the max of pool default"),
])
def test_a_job_that_can_never_start_fails_with_the_cause(d, pools, script, cause):
    said = d.start(pools).shell(f"! {script} 2>&1")
    assert "it can never start" in said and cause in said


def test_of_two_holders_that_each_need_more_only_the_younger_fails(d):
    gate = d.start(MACHINE).gate()
    for _ in range(2):
        d.tpool("submit", "--cpus", 1, "-c", f"{gate.shell}; tpool run --cpus 2 true")
    until(lambda: d.states() == ["running"] * 2)
    gate.open()
    assert [d.wait(id)["state"] for id in (1, 2)] == ["succeeded", "failed"]


def test_a_handlers_card_counts_when_shares_leave_no_whole_cards(d):
    d.program("echo", ECHO)
    d.start(MACHINE + ",2,3\n" + handler_pool(d.dir / "echo", min=1, max=1, gpus=1)).run(pool="h", payload=1)
    gate, holders = d.gate(), []
    for _ in range(3):
        d.submit(gate.argv, gpus=0.7)
        holders += d.tpool("submit", "--gpus", 0.3, "-c", f"{gate.shell}; tpool run --gpus 2 true")[0].split()
    until(lambda: d.states()[1:] == ["running"] * 6)
    gate.open()
    assert [d.wait(int(id))["state"] for id in holders] == ["succeeded", "succeeded", "failed"]


def test_a_child_that_is_not_waited_for_starts_after_its_parent(d):
    d.start(MACHINE).shell("tpool run --memory 600M -c 'tpool submit --memory 600M true; tpool run sleep .1'")
    assert d.wait(2)["state"] == "succeeded"


@pytest.mark.parametrize("most, label", [(1, ""), (4, "--label l")])
def test_a_loan_outlasts_a_restart_and_its_lender_and_adds_no_place(d, most, label):
    gate, restarted = d.start(f"max = {most}").gate(), d.gate()
    d.tpool("limit", "l", 1)
    d.tpool("submit", *label.split(), "--linger", 0, "-c", f"tpool wait $(tpool submit {label} {gate.shell}) & {restarted.shell};"
            f"tpool wait --timeout .3s $(tpool submit {label} true); true")
    until(lambda: d.states() == ["running", "running"] and d.show(2)["pid"])
    d.kill()
    d.start()
    restarted.open()
    d.wait(1)
    assert d.states() == ["succeeded", "running", "queued"]
    gate.open()
    assert [d.wait(id)["state"] for id in (2, 3)] == ["succeeded"] * 2


def test_a_preemptible_job_is_not_preempted_by_its_own_calls(d):
    d.program("echo", ECHO)
    d.start(MACHINE + "\n" + handler_pool(d.dir / "echo", min=1, max=2, gpus=1))
    d.tpool("run", "--preemptible", "--gpus", 1, "-c", "seq 8 | tpool map --pool h")
    assert d.show(1)["attempt"] == 1


def test_an_idle_handler_gives_way_to_a_preemptible_job(d):
    d.program("echo", ECHO)
    d.start(MACHINE + "\n" + handler_pool(d.dir / "echo", min=0, max=1, gpus=2, keep_alive="1h"))
    d.run(pool="h", payload=1)
    assert d.run(["true"], gpus=1, preemptible=True)["state"] == "succeeded"


def test_only_a_job_that_is_waited_for_borrows(d):
    gate = d.start(MACHINE).gate()
    d.tpool("submit", "--gpus", 2, "-c", f"tpool submit --gpus 2 true; tpool run sleep .1; touch waited; {gate.shell}")
    until((d.dir / "waited").exists)
    assert d.states() == ["running", "queued", "succeeded"]


@pytest.mark.parametrize("script", [
    "tpool run --after $(tpool submit true) true",
    "tpool map --detach --label a echo <<< 1; tpool run --after a true",
    "ids=($(for i in 1 2 3; do tpool submit true; done)); tpool wait ${ids[1]}",
    "tpool submit true; tpool submit true; tpool wait",
])
def test_what_a_job_waits_for_in_any_way_can_start(d, script):
    d.start("max = 1\nqueue = 0\nwhen_full = block").tpool("run", "-c", script)


def test_a_deadlock_is_found_through_a_dependency(d):
    d.start(MACHINE).tpool("submit", "--memory", "600M", "-c", "tpool run --after $(tpool submit --memory 600M true) true")
    assert d.wait(1)["state"] == "failed" and "it can never start" in d.show(2)["error"]


def test_a_wait_with_a_timeout_is_no_deadlock(d):
    d.start(MACHINE).shell("tpool run --memory 600M -c '! tpool wait --timeout .2s $(tpool submit --memory 600M true)'")
    assert d.wait(2)["state"] == "succeeded"


def test_a_borrowed_worker_is_not_preempted_in_vain(d):
    gate = d.start("max = 1").gate()
    d.tpool("submit", "tpool", "run", "--preemptible", *gate.argv)
    until(lambda: d.states() == ["running"] * 2)
    other = d.submit(["true"])
    gate.open()
    assert d.wait(other)["state"] == "succeeded" and d.show(2)["attempt"] == 1


def test_nothing_is_preempted_for_a_job_that_can_borrow(d):
    gate = d.start(MACHINE).gate()
    id = d.started(gate.shell, cpus=1, preemptible=True)[0]
    d.shell("tpool run --cpus 1 tpool run --cpus 1 true")
    assert (d.show(id)["state"], d.show(id)["attempt"]) == ("running", 1)


def test_memory_that_comes_free_goes_to_a_child_before_a_new_parent(d):
    gate = d.start("max = 4\nmemory = 250M\n[machine]\nmemory = 1000M").gate()
    d.tpool("sweep", "--detach", "--label", "p", "-c", f"{gate.shell}; tpool run true #", ":::", *range(4))
    until(lambda: d.states() == ["running"] * 4)
    late = d.submit(["true"])
    gate.open()
    assert [d.wait(id)["state"] for id in range(1, 5)] == ["succeeded"] * 3 + ["failed"]
    assert d.wait(late)["started_at"] > min(job["started_at"] for job in d.jobs() if job.get("parent") and job["state"] == "succeeded")


def test_sbatch_says_why_the_job_that_it_waits_for_did_not_start(d):
    d.start(MACHINE).shell("PATH=$(tpool slurm):$PATH; sbatch -W --mem=600M --wrap 'sbatch -W --mem=600M --wrap true'", status=1)
    assert "it can never start" in (d.dir / "slurm-1.out").read_text()


@pytest.mark.parametrize("wait", ["tpool wait", "tpool wait --idle"])
def test_a_wait_leaves_out_the_jobs_that_wait_for_its_own(d, wait):
    gate = d.start("max = 8").gate()
    ids = [d.tpool("submit", "-c", f"{gate.shell}; {text}")[0].strip() for text in (wait, wait, f"tpool run {wait}")]
    d.tpool("submit", "--after", ",".join(ids), "true")
    gate.open()
    d.tpool("wait")


@pytest.mark.parametrize("text, status", [
    ("tpool wait $TPOOL_JOB_ID", 1), ("tpool run tpool wait $TPOOL_JOB_ID", 1), ("tpool run --after $TPOOL_JOB_ID true", 125),
    ("tpool wait $(tpool submit --after $TPOOL_JOB_ID true)", 1)])
def test_a_wait_in_a_circle_fails_at_once(d, text, status):
    assert "job 1" in d.start().tpool("run", "-c", text, status=status)[1]
