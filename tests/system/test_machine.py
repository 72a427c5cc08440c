"""What happens to a machine in a year: it goes down, and loses mounts, people and logins."""
import json
import os
import re
import signal
import sqlite3
import subprocess

import pytest

from harness import ME, ROOT, alive, handler_pool, is_connected, until

needs_root = pytest.mark.skipif(ME != 0, reason="needs root")
SAVES = "trap 'echo warned' USR1; trap 'echo saving; sleep 0.1; echo saved; exit 0' TERM; echo up; [ $TPOOL_ATTEMPT = 2 ] && exit; while :; do sleep 0.05; done"
KINDS = [({}, False), ({"warn_signal": "USR1", "warn_before": 1}, True), ({"preemptible": True}, True), ({"retries": 1}, True),
         ({"requeue": True}, True), ({"requeue": False, "retries": 1, "warn_signal": "USR1", "warn_before": 1}, False)]


def start_kinds(d):
    started = [d.started(SAVES, **fields) for fields, _ in KINDS]
    until(lambda: all(b"up" in d.output(id) for id, _, _ in started))
    return started


def pretend_reboot(d, down_for):
    """What is on disk is from another boot, and the journals have not reached it."""
    with sqlite3.connect(d.state / "tpoold.db") as db:
        db.execute("UPDATE meta SET boot_id = 'earlier'")
        db.execute("UPDATE jobs SET started_at = started_at - ?", [down_for])
    db.close()
    for path in (d.state / "runners").iterdir():
        path.unlink()


@pytest.mark.parametrize("all_at_once", [False, True])
def test_at_a_shutdown_jobs_save_and_those_that_can_run_again_do(d, all_at_once):
    d.start(f"max = {len(KINDS)}\nkill_grace = 2s")
    started = start_kinds(d)
    d.ok("pause")
    later = d.submit(["true"])
    assert d.stop() == 0
    for _, pid, runner in started:
        os.kill(runner, signal.SIGTERM)
        if all_at_once:
            os.kill(runner, signal.SIGHUP)
            os.killpg(pid, signal.SIGTERM)
    until(lambda: not any(alive(runner) for _, _, runner in started))
    d.start("max = 1").ok("resume")
    for (id, _, _), (fields, runs_again) in zip(started, KINDS):
        job = d.wait(id)
        assert (job["state"], job["attempt"]) == (("succeeded", 2) if runs_again else ("lost", 1)), fields
        assert d.output(id, attempt=1).endswith(b"saved\n")
        assert all_at_once or (b"warned" in d.output(id, attempt=1)) == ("warn_signal" in fields)
        assert "machine went down" in (job["attempts"][0] if runs_again else job)["error"]
        assert fields.get("preemptible") or job["started_at"] < d.wait(later)["started_at"]
    command = re.search(r"2 of your jobs were lost.*: tpool (.*)", d.tpool("status")[0])[1]
    assert "lost" not in d.tpool("status")[0]
    d.tpool(*command.split())
    assert [d.wait(id)["state"] for id, _, _ in started] == ["succeeded"] * len(KINDS)


def test_after_a_power_cut_the_same_jobs_run_again_and_the_downtime_is_not_billed(d):
    d.start(f"max = {len(KINDS)}")
    started = start_kinds(d)
    assert d.stop() == 0
    for _, pid, runner in started:
        os.kill(runner, signal.SIGKILL)
        os.killpg(pid, signal.SIGKILL)
    pretend_reboot(d, 7200)
    d.start()
    assert [d.wait(id)["state"] for id, _, _ in started] == ["succeeded" if again else "lost" for _, again in KINDS]
    assert sum(row["run_seconds"] for row in map(json.loads, d.tpool("usage", "--json")[0].splitlines())) < 600


def test_what_an_attempt_held_is_billed_although_its_start_was_never_stored(d):
    gate = d.gate()
    id, _, runner = d.start().started(gate.shell, cpus=1)
    until(lambda: d.show(id)["state"] == "running")
    d.kill()
    gate.open()
    until(lambda: not alive(runner))
    with sqlite3.connect(d.state / "tpoold.db") as db:
        db.execute("UPDATE jobs SET state = 1, started_at = NULL, holding = NULL")
    db.close()
    assert d.start().wait(id)["state"] == "succeeded"
    usage = json.loads(d.tpool("usage", "--json")[0].splitlines()[0])
    assert usage["cpu_seconds"] == pytest.approx(usage["run_seconds"], abs=0.01) and usage["cpu_seconds"] > 0


def test_a_runner_that_is_told_to_end_alone_is_replaced(d):
    id, _, runner = d.start("max = 1").started(SAVES, retries=1)
    until(lambda: d.output(id))
    os.kill(runner, signal.SIGTERM)
    assert d.wait(id)["attempt"] == 2
    _, _, runner = d.started("true")
    until(lambda: set(d.states()) == {"succeeded"})
    os.kill(runner, signal.SIGTERM)
    until(lambda: not alive(runner))
    assert d.run(["true"])["state"] == "succeeded"


def test_at_a_shutdown_a_job_has_the_time_that_it_asked_for(d):
    id, _, runner = d.start("kill_grace = 0.05s").started("trap 'sleep 0.5 && echo saved; exit' USR1; echo up; while :; do sleep 0.05; done", warn_signal="USR1", warn_before=100)
    until(lambda: d.output(id))
    d.ok("pause")
    os.kill(runner, signal.SIGTERM)
    until(lambda: d.show(id)["attempt"] == 2)
    assert d.output(id, attempt=1) == b"up\nsaved\n"


def test_a_script_with_no_requeue_runs_once_whatever_its_pool_says(d):
    d.start("retries = 2").shell("PATH=$(tpool slurm):$PATH; sbatch --no-requeue --wrap 'echo ran >> ran; false'")
    assert (d.wait(1)["state"], d.show(1)["attempt"], (d.dir / "ran").read_text()) == ("failed", 1, "ran\n")


def test_jobs_wait_for_a_directory_that_is_away(d):
    work = d.dir / "work"
    work.mkdir()
    d.start("max = 1").ok("pause")
    ids = [d.submit("echo $TPOOL_JOB_ID >> order", cwd=str(work), retries=n % 2) for n in range(30)]
    work.rename(d.dir / "away")
    d.ok("resume")
    assert d.run(["true"])["state"] == "succeeded"
    until(lambda: f"30 jobs of {d.show(1)['user']} cannot start: cannot enter directory {work}" in d.tpool("status")[0])
    assert "cannot enter directory" in d.show(ids[-1])["reason"]
    d.ok("cancel", ids=[ids.pop(0)])
    d.tpool("edit", ids[-1], "--cwd", d.dir)
    assert d.wait(ids.pop())["state"] == "succeeded"
    own = d.submit(["true"], cwd=str(work / "own"))
    d.run(["sleep", "1.5"])
    (d.dir / "away/own").mkdir()
    (d.dir / "away").rename(work)
    assert {(job["state"], job["attempt"]) for job in d.ok("wait", ids=ids)["jobs"]} == {("succeeded", 1)}
    assert sorted(map(int, (work / "order").read_text().split())) == ids
    assert d.wait(own)["state"] == "succeeded"
    until(lambda: not d.ok("status")["stalls"])
    d.run(["sleep", "0.2"])
    lone = d.run(["true"], cwd=str(d.dir / "typo"))
    assert lone["state"] == "failed" and "cannot enter directory" in lone["error"]


def test_the_jobs_of_a_removed_pool_can_be_changed(d):
    d.start("[pool old]\nmax = 1").ok("pause", pool="old")
    ids = [d.submit(["true"], pool="old") for _ in range(2)]
    other = d.submit(["true"], hold=True)
    d.reload()
    for _ in range(2):
        d.tpool("edit", ids[0], "--name", "new", "--timeout", "1h")
        d.tpool("expedite", ids[1])
        d.tpool("edit", other, "--pool", "old", status=1)
        d.stop()
        d.start()
    d.tpool("resume", "old")
    assert [d.wait(id)["state"] for id in ids] == ["succeeded"] * 2


def test_a_batch_in_a_removed_pool_can_be_resumed(d):
    gate = d.gate()
    batch = ["sweep", "--resume", "b", "-c", f"{gate.shell}; echo {{}}", ":::", "a", "b", "c"]
    d.start("[pool old]\nmax = 1").tpool("sweep", "-p", "old", "--detach", *batch[1:])
    d.reload()
    resumed = d.popen("sweep", "-p", "old", *batch[1:])
    until(lambda: resumed.poll() is not None or is_connected(resumed.pid))
    gate.open()
    assert resumed.communicate()[0] == b"a\nb\nc\n" and resumed.returncode == 0 and len(d.jobs()) == 3


class People:
    """A user database that only the daemon sees."""
    GROUP = 41000

    def __init__(self, d):
        self.d = d
        self.write()

    def write(self, expired=(), **uids):
        (self.d.dir / "passwd").write_text("root:x:0:0::/root:/bin/sh\n" + "".join(f"{name}:x:{uid}:{self.GROUP}::/:/bin/sh\n" for name, uid in uids.items()))
        (self.d.dir / "shadow").write_text("".join(f"{name}:*:1:::::{1 if name in expired else ''}:\n" for name in uids))

    def start(self, pools=""):
        self.d.configure(pools, socket_group=self.GROUP).spawn(
            ["unshare", "-m", "sh", "-c", 'for file in passwd shadow; do mount --bind $0/$file /etc/$file; done; exec "$@"', self.d.dir])
        self.d.ready()

    def tpool(self, uid, *words, **options):
        return self.d.tpool(*words, user=uid, group=self.GROUP, extra_groups=[], **options)


@pytest.fixture
def people(d):
    if ME != 0 or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    return People(d)


def test_names_that_are_left_in_the_config_do_not_keep_the_daemon_from_starting(d, people):
    people.write(stays=41002)
    people.start("allow = left stays @left\n[user left]\nmax_running = 1\n[user @left]\nshare = 2\n[pool theirs]\nuser = left\nallow = stays")
    assert people.tpool(41002, "submit", "--follow", "id", "-u")[0] == "41002\n"
    people.tpool(41001, "submit", "true", status=1)
    people.tpool(41002, "submit", "-p", "theirs", "true")
    until(lambda: "user left does not exist" in (d.pool("theirs")["error"] or ""))
    d.tpool("set", "max=3")
    assert "left" in d.tpool("reload", status=1)[1] and "left" in d.log()


@pytest.mark.parametrize("fate", ["deleted", "expired"])
def test_the_jobs_of_an_account_that_has_ended_do_not_start(d, people, fate):
    people.write(alice=41001)
    people.start(handler_pool(f"sh {ROOT}/examples/handler.sh", min=0).replace(f"allow = {ME}", "allow = 41001"))
    ids = [int(people.tpool(41001, "submit", "--hold", *words)[0]) for words in (["true"], ["true"], ["-p", "h", "--payload", '"/dev/null"'])]
    people.write(["alice"], **({"alice": 41001} if fate == "expired" else {}))
    d.ok("release", ids=ids)
    for id in ids:
        until(lambda: "the account alice" in (d.show(id)["reason"] or ""))
    assert d.run(["true"])["state"] == "succeeded" and not d.jobs(user="alice", state="succeeded")
    people.write(alice=41001)
    assert [d.wait(id)["state"] for id in ids] == ["succeeded"] * 3


@pytest.mark.parametrize("restarts", [False, True])
def test_the_next_user_of_a_uid_finds_nothing_of_the_last(d, people, restarts):
    def tpool(*words, **options):
        return people.tpool(41001, *words, **options)

    people.write(alice=41001)
    people.start("[pool secret]\nallow = alice\n[user alice]\nmax_running = 7")
    tpool("submit", "--follow", "--key", "k", "--label", "secrets", "--name", "secret", "-c", "echo secret; false", status=1)
    tpool("sweep", "--resume", "b", "echo", ":::", "same")
    tpool("limit", "secrets", "2")
    tpool("submit", "--hold", "--unique", "u", "--label", "secrets", "--on-finish", "touch hooked", "touch", "started")
    tpool("submit", "--label", "secrets", "-c", d.gate().shell)
    until(lambda: d.show(4)["state"] == "running")
    people.write(bob=41001)
    if restarts:
        d.kill()
        people.start("[pool secret]\nallow = alice\n[user alice]\nmax_running = 7")

    assert tpool("list", "--all", "--json")[0] == "" and tpool("usage", "--json")[0] == ""
    for words in (["show"], ["log"], ["wait"], ["retry"], ["cancel"], ["hold"], ["release"], ["requeue"], ["clean"], ["signal", "TERM"],
                  ["edit", "--name", "x"], ["attach"], ["submit", "-c", "true", "--after"]):
        for id in (1, 3, 4):
            process = d.popen(*words, id, user=41001, group=people.GROUP, extra_groups=[], stdin=subprocess.DEVNULL)
            assert b"secret" not in b"".join(process.communicate()) and process.returncode != 0, (words, id)
    for words in (["status"], ["batches"], ["limit"], ["results", "secrets"], ["list", "--label", "secrets"], ["list", "--user", "alice"], ["top", "--once"]):
        said = d.popen(*words, user=41001, group=people.GROUP, extra_groups=[], stdin=subprocess.DEVNULL).communicate()[0]
        assert not re.search(rb"alice|secrets|of 7|same", said), words
    tpool("submit", "-p", "secret", "true", status=1)
    fresh = [int(tpool("submit", "--label", "secrets", *words, "true")[0]) for words in (["--key", "k"], ["--unique", "u"])]
    assert min(fresh) > 4 and {(d.wait(id)["user"], d.wait(id)["state"]) for id in fresh} == {("bob", "succeeded")}
    assert tpool("sweep", "--resume", "b", "echo", ":::", "same")[0] == "same\n" and len(d.jobs(user="bob")) == 3

    d.ok("release", ids=[3])
    assert "deleted" in d.wait(3)["error"] and d.output(1) == b"secret\n" and d.show(1)["user"] == "alice~1"
    until(lambda: len(d.jobs(user="alice~1", state="failed")) == 3 and d.wait(4)["state"] == "cancelled")
    assert not (d.dir / "started").exists() and not (d.dir / "hooked").exists()
    assert {row["user"]: row["jobs"] for row in map(json.loads, d.tpool("usage", "--json", "--by", "user")[0].splitlines())}["bob"] == 3


@pytest.fixture
def own(d):
    """Runs tpool as an ordinary user with a home, and so with a daemon of their own."""
    home = d.dir / "home"
    home.mkdir(mode=0o777)
    home.chmod(0o777)
    pids = []

    def tpool(*words, prefix=(), **variables):
        env = {name: value for name, value in d.env.items() if name != "TPOOL_SOCKET"} | {"HOME": str(home), "TPOOL_AUTOSTART": "1"} | variables
        done = subprocess.run([*prefix, "setpriv", "--reuid=41003", "--regid=41003", "--clear-groups", "tpool", *words], env=env, cwd=home,
                              capture_output=True, text=True, stdin=subprocess.DEVNULL)
        pids.extend(map(int, re.findall(r"kill (\d+)", done.stderr)))
        assert done.returncode == 0, done
        return done.stdout

    tpool.home, tpool.pids = home, pids
    yield tpool
    for pid in filter(alive, pids):
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))


@needs_root
def test_a_users_daemon_is_found_after_a_logout(d, own):
    def log_in(name):
        (d.dir / name).mkdir()
        os.chown(d.dir / name, 41003, 41003)
        return {"XDG_RUNTIME_DIR": str(d.dir / name)}

    gate = d.gate()
    own("submit", "-c", f"{gate.shell}; tpool submit --follow echo nested", **log_in("run"))
    assert (d.dir / "run/tpoold.sock").is_socket()
    subprocess.run(["rm", "-r", d.dir / "run"], check=True)
    assert "running" in until(lambda: "running" in own("list") and own("list", **log_in("other")))
    gate.open()
    own("wait", "1", **log_in("run"))
    assert own("log", "1") == "nested\n" and len(own.pids) == 1
    until((d.dir / "run/tpoold.sock").is_socket)


@needs_root
def test_each_machine_has_a_state_of_its_own_in_a_shared_home(d, own):
    def on(host):
        return ["unshare", "-u", "sh", "-c", f'echo {host} > /proc/sys/kernel/hostname; exec "$@"', "sh"]

    def stop():
        os.kill(own.pids[-1], signal.SIGTERM)
        until(lambda: not alive(own.pids[-1]))

    if subprocess.run([*on("one"), "grep", "-qx", "one", "/proc/sys/kernel/hostname"]).returncode:
        pytest.skip("needs a UTS namespace")
    state = own.home / ".local/state/tpoold"
    own("submit", "--follow", "echo", "first", prefix=on("one"))
    stop()
    assert own("submit", "true", prefix=on("renamed")) == "2\n"
    stop()
    # This is the claim of a machine that has the home over a network.
    (state / "machine").unlink()
    (state / "machine").symlink_to("one")
    assert own("submit", "true", prefix=on("two")) == "1\n" and state.with_name("tpoold-two").is_dir()
    d.configure(state_dir=state)
    assert "belongs to" in subprocess.run([*on("two"), "setpriv", "--reuid=41003", d.build / "tpoold", "-c", d.conf], env=d.env, capture_output=True, text=True).stderr
    assert own("submit", "true", prefix=on("one")) == "3\n"


def test_the_readmes_lab_shares_the_machine_among_people_who_forget_their_options(d, people):
    config = re.search(r"four GPUs:\n\n```\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert len(config.splitlines()) <= 12
    people.write(**{f"user{n}": 41001 + n for n in range(5)})
    people.start(config[config.index("[machine]"):].replace("[machine]", "[machine]\ngpus = 0,1,2,3\ngpu_variable = CARDS"))
    gate = d.gate()
    for uid in range(41001, 41005):
        people.tpool(uid, "map", "--detach", *["--cpus", "1"] * (uid % 2), "-c", f"{gate.shell} # {{}}", input="\n".join(map(str, range(100))))
    people.tpool(41001, "sweep", "--detach", "--gpus", "1", "-c", f"{gate.shell} # {{}}", ":::", *"1234")
    until(lambda: d.pool()["busy"] >= 64)
    assert len(people.tpool(41005, "submit", "--follow", "--gpus", "2", "--cpus", "8", "-c", "echo $CARDS")[0].split(",")) == 2
    assert people.tpool(41005, "submit", "--follow", "-c", "echo $CARDS")[0] == "\n"
