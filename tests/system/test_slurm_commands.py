"""sbatch and its kin. What the real Slurm can check too is in the transcripts of slurm_transcripts.py."""
import contextlib
import json
import os
import pty
import re
import signal
import socket
import sqlite3
import subprocess
import threading

import pytest

from harness import BUILD, ME, PATIENCE, ROOT, stat_fields, until
from slurm_transcripts import MACHINE, TRANSCRIPTS, USER, expected, run

COMMANDS = BUILD / "slurm-bin"


@pytest.fixture
def s(d):
    d.env["PATH"] = f"{COMMANDS}:{d.env['PATH']}"
    return d


def sbatch(d, line):
    return int(d.shell(f"sbatch --parsable {line}"))


def refusal(d, line, status=1):
    return d.shell(f"{line} 2>&1", status=status)


def text_of(path):
    return path.read_text() if path.exists() else ""


def at_terminal(d, line, typed=b""):
    """All that it prints with a terminal, and its status."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(["sh", "-c", line], stdin=theirs, stdout=theirs, stderr=theirs, env=d.env, cwd=d.dir)
    os.close(theirs)
    os.write(ours, typed)
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        seen = b""
        while chunk := terminal.read(4096):
            seen += chunk
    return seen.decode(), process.wait(PATIENCE)


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda transcript: transcript.stem)
def test_a_transcript_prints_what_it_does_with_slurm(s, transcript):
    s.start(MACHINE).stop()
    with contextlib.closing(sqlite3.connect(s.state / "tpoold.db")) as db, db:
        db.execute("UPDATE meta SET last_deleted_id = 2000")
    assert run(transcript, s.start().dir, {**s.env, "PAUSE": "0.02"}) == expected(transcript)


def test_their_jobs_are_ordinary_jobs(s):
    s.start("[pool gpu]\nmax_timeout = 1h\n[machine]\ncpus = 8\nmemory = 9G\ngpus = 0,1\n[resources]\nmatlab = 2\n[user]\nmax_cpus = 6")
    id = sbatch(s, "-p other,gpu -n2 -c3 --mem-per-cpu 1GB --gres gpu:a100:2,lscratch:9 -L matlab:2 --nice=5 -t 0:01 "
                   "--wrap 'echo $SLURM_JOB_GPUS $SLURM_GPUS_ON_NODE $SLURM_JOB_PARTITION'")
    job = s.wait(id)
    assert [job[field] for field in ("pool", "cpus", "memory", "gpus", "uses", "priority", "timeout")] == [
        "gpu", 6, 6 << 30, 2, {"matlab": 2}, -5, 60]
    assert s.tpool("log", id)[0] == "0,1 2 gpu\n" and "wrap" in s.tpool("list")[0]
    assert json.loads(s.tpool("usage", "--json")[0].splitlines()[0])["jobs"] == 1
    assert "max_cpus" in refusal(s, "sbatch -c7 --wrap true")
    for options, amounts in (("", [1, 0, None]), ("--mem=0 -G2 --cpus-per-gpu 2", [4, 2, 9 << 30]),
                             ("-n2 --gpus-per-task 1 --mem-per-gpu 1g", [2, 2, 2 << 30]), ("-n9 -O --gres=gpu", [1, 1, None])):
        job = s.show(sbatch(s, f"-H -p cluster {options} --wrap true"))
        assert [job["cpus"], job["gpus"], job["memory"], job["pool"]] == [*amounts, "default"]
    sbatch(s, "-H -p debug --wrap true")
    assert s.shell("squeue -h -p cluster -o %i; scancel -p cluster; squeue -h -p default -o %i").split() == list("23456")

    s.submit(["echo", "a b"], hold=True, pool="gpu"), s.submit("true", name="\x1b[2J", hold=True, pool="gpu")
    assert s.shell("squeue -h -p gpu -o '%j %l'") == "echo 'a b' 1:00:00\n\\x1b[2J 1:00:00\n"
    assert s.shell("sinfo -h -o '%P %l %G'") == "default* infinite gpu:2\ngpu 1:00:00 gpu:2\n"


@pytest.mark.parametrize("line, cause", [
    ("sbatch --nodes 2 --wrap true", "only this one machine"), ("sbatch -n4 --ntasks-per-node 2 --wrap true", "several nodes"),
    ("sbatch -d after:1 --wrap true", "not for its start"), ("sbatch -d 'afterok:1?afterok:2' --wrap true", "any one"),
    ("sbatch -d afterok:9 --wrap true", "no job 9"), ("sbatch --gres=gpus:1 --wrap true", "write --gres gpu:N"),
    ("sbatch -d afternotok:1 --wrap true", "any task"), ("sbatch -D nowhere --wrap true", "No such file"),
    ("sbatch -D /dev/null --wrap true", "Not a directory"), (r"printf '\357\273\277#!/bin/sh\n' | sbatch", "byte order mark"),
    ("srun -n2 --gpu-bind=map_gpu:1,0 true", "gpus-per-task"), ("scancel 1.0", "steps"), ("scontrol update job=1 Partition=x", "tpool edit")])
def test_what_cannot_be_honoured_is_refused_with_its_cause(s, line, cause):
    sbatch(s.start(), "-H -a 1-2 --wrap true")
    assert cause in refusal(s, line) and s.states() == ["waiting"] * 2


def test_notes_are_only_for_a_terminal(s):
    line = "sbatch -H -C haswell -p debug --wrap true"
    assert refusal(s.start(), line, 0) == "Submitted batch job 1\n"
    assert re.search(r"note: no pool is named debug.*note: ignored.* --constraint.*job 2", at_terminal(s, line)[0], re.S)


def test_the_readmes_lines_start_a_daemon_without_a_word(d):
    """As a user other than root, whose default paths are all in the test's directory."""
    lines = next(block for block in (ROOT / "README.md").read_text().split("```") if "tpool slurm" in block)
    prefix = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"] * (ME == 0)
    if os.path.exists("/run/tpoold.sock") or os.path.exists("/run/systemd/system"):
        pytest.skip("the system's daemon might be used")
    d.shell(f"mkdir -m 777 bin .config && cd {BUILD} && cp -a tpool tpoold tpoold-runner tpool-slurm slurm-bin {d.dir}/bin")
    (d.dir / ".config/tpoold.conf").write_text("[machine]\ngpus = 0,1\n")
    d.program("train.sh", "echo $SLURM_ARRAY_TASK_ID $CUDA_VISIBLE_DEVICES")
    d.program("python", "sbatch -Q -W -d afterok:1 --wrap true")
    env = {**d.env, "PATH": f"{d.dir}/bin:{d.dir}:/usr/bin:/bin", "XDG_RUNTIME_DIR": str(d.dir)}
    del env["TPOOL_SOCKET"]
    try:
        result = subprocess.run([*prefix, "sh", "-ec", lines.replace("1-100", "1-10")], env=env, cwd=d.dir, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE)
    finally:
        subprocess.run([*prefix, d.dir / "bin/tpool", "stop"], env=env, check=True)
    assert (result.returncode, result.stdout) == (0, "Submitted batch job 1\n")
    assert re.fullmatch("10 [01]\n", text_of(d.dir / "slurm-1_10.out"))


def test_an_array_that_is_refused_halfway_leaves_nothing(s):
    s.start(max_jobs_per_user=5)
    assert "max_jobs_per_user" in refusal(s, "sbatch -a 1-6 --wrap 'touch ran'")
    assert s.jobs() == [] and not (s.dir / "ran").exists()


@contextlib.contextmanager
def relay(d, on_reply):
    """A socket before the daemon's. A reply for which on_reply() is true is dropped, with its connection."""
    def copy(source, target, replies):
        with contextlib.suppress(OSError):
            for line in source.makefile("rb"):
                if replies and on_reply(json.loads(line)):
                    break
                target.sendall(line)
        for end in source, target:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.socket(socket.AF_UNIX)
                ends[1].connect(str(d.socket))
                for pair, replies in (ends, False), (ends[::-1], True):
                    threading.Thread(target=copy, args=(*pair, replies), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(d.dir / "relay"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield {**d.env, "TPOOL_SOCKET": str(d.dir / "relay")}
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("options, fatal, count", [("", 1, 1), ("-a 1-5", 1, 5), ("-a 1-5%2", 3, 5)])
def test_a_daemon_that_is_killed_before_it_answers_gets_each_job_once(s, options, fatal, count):
    def kill_once(reply):
        if (reply.get("ok"), reply.get("id")) != (True, fatal) or reply.get("duplicate"):
            return False
        s.kill()
        return s.start()

    with relay(s.start(), kill_once) as env:
        out = subprocess.check_output(f"sbatch -W {options} --wrap 'echo $SLURM_ARRAY_TASK_ID >> ran'", shell=True, env=env, cwd=s.dir)
    assert out == b"Submitted batch job 1\n" and s.states() == ["succeeded"] * count
    assert sorted(text_of(s.dir / "ran").splitlines()) == (list("12345") if options else [""])


def test_an_interrupted_array_leaves_nothing(s):
    with relay(s.start(), lambda reply: reply.get("id") == 3 and until(lambda: started)[0].send_signal(signal.SIGINT)) as env:
        started = []
        started.append(subprocess.Popen(["sbatch", "-a", "1-5", "--wrap", "true"], env=env, cwd=s.dir))
        assert started[0].wait(PATIENCE) == 1
    assert s.jobs() == []


def test_a_command_waits_for_a_daemon_that_is_down(s):
    s.start().kill()
    process = subprocess.Popen(["sbatch", "-H", "--wrap", "true"], env=s.env, cwd=s.dir)
    until(lambda: stat_fields(process.pid)[0] in "SZ")
    s.start()
    assert process.wait(PATIENCE) == 0 and s.states() == ["waiting"]


TASK = """import os, signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
print("task ready", os.environ.get("SLURM_RESTART_COUNT"), flush=True)
if "SLURM_RESTART_COUNT" not in os.environ:
    signal.sigwait([signal.SIGUSR2])
    subprocess.check_call(["tpool", "edit", os.environ["SLURM_JOB_ID"], "--timeout", "1h"])  # or the next attempt is warned at once
    print("requeued", subprocess.call(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]))
"""


def test_a_task_that_is_warned_requeues_its_job(s):
    (s.dir / "task.py").write_text(TASK)
    id = sbatch(s.start(), "-t 60 --signal=USR2@90 -o out --wrap 'trap \"echo shell\" USR2; srun python3 task.py'")
    until(lambda: "ready" in text_of(s.dir / "out"))
    s.ok("edit", ids=[id], changes=dict(timeout=90.001))
    assert (s.wait(id)["state"], s.show(id)["attempt"]) == ("succeeded", 2)
    assert text_of(s.dir / "out") == "task ready None\nrequeued 0\ntask ready 1\n"
    assert s.shell(f"sacct -DnXP -j {id} -o State") == "REQUEUED\nCOMPLETED\n"


def test_a_warning_with_b_reaches_only_the_shell_and_full_reaches_all(s):
    s.program("inner", "trap 'echo inner USR1' USR1; trap 'echo inner; exit 0' USR2; echo ready; while :; do sleep 9 & wait; done")
    s.program("job", "trap 'echo shell USR1' USR1; trap 'echo shell; wait; exit 0' USR2; srun ./inner & while :; do wait; done")
    id = sbatch(s.start(), "-t 60 --signal B:10@90 -o out job")
    until(lambda: "ready" in text_of(s.dir / "out"))
    s.ok("edit", ids=[id], changes=dict(timeout=90.001))
    until(lambda: "USR1" in text_of(s.dir / "out"))
    s.shell(f"scancel -f -s USR2 {id}")
    assert s.wait(id)["state"] == "succeeded"
    assert sorted(text_of(s.dir / "out").splitlines()) == ["inner", "ready", "shell", "shell USR1"]


def test_srun_passes_on_a_signal_and_can_end_all_tasks_with_one(s):
    s.program("job", """srun sh -c 'trap "exit 9" USR1; touch ready; while :; do sleep 0.02; done' &
        until [ -e ready ]; do sleep 0.02; done; kill -USR1 $!; wait $!; echo $?
        srun -K -O -n2 sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 1000; false'; echo $?""")
    s.start().shell("sbatch -W -o out -e err job")
    assert text_of(s.dir / "out") == "9\n143\n"


def test_the_other_final_states(s):
    s.start("[machine]\ncpus = 4", sync="normal")
    timed, lost = (sbatch(s, f"--wrap 'echo $PPID > {name}; exec sleep 1000'") for name in ("timed", "lost"))
    large = sbatch(s, "--mem 20 --wrap \"python3 -c 'import signal; a = b\\\"x\\\" * (60 << 20); signal.pause()'\"")
    s.ok("edit", ids=[timed], changes=dict(timeout=0.01))
    supervisor = int(until(lambda: text_of(s.dir / "lost")))
    os.kill(int(text_of(ROOT / f"/proc/{supervisor}/stat").split()[3]), signal.SIGKILL)
    s.ok("wait", ids=[timed, lost, large])
    assert s.shell("sacct -nXP -o State,ExitCode") == "TIMEOUT|0:0\nNODE_FAIL|0:0\nOUT_OF_MEMORY|0:125\n"
    assert re.fullmatch(r"00:00:\d\d\|\d\d:\d\d\.\d{3}\|\d{5,}K\|20M\n", s.shell(f"sacct -nXP -j {large} -o Elapsed,TotalCPU,MaxRSS,ReqMem"))


def test_mail_goes_through_hooks_and_names_stay_text(s):
    s.env["PATH"] += f":{s.dir}"
    s.start().program("mail", 'echo "$*" >> mails')
    s.shell("""sbatch -W --mail-type=ALL --mail-user='a@b;touch' -J '$(touch x)' --wrap true
               sbatch -W --mail-type=FAIL --wrap true; sbatch -W --mail-type=fail -J bad --wrap false
               sbatch -W --mail-type=BEGIN,END -a 1-3 -J all --wrap true""")
    until(lambda: len(text_of(s.dir / "mails").splitlines()) == 5)
    assert sorted(re.sub(r"=\d+", "=N", text_of(s.dir / "mails")).splitlines()) == [
        "-s Slurm Job_id=N Name=$(touch x) Began -- a@b;touch", "-s Slurm Job_id=N Name=$(touch x) Ended, succeeded -- a@b;touch",
        f"-s Slurm Job_id=N Name=all Began -- {USER}", f"-s Slurm Job_id=N Name=bad Ended, failed -- {USER}",
        f'-s Slurm Job_id=N_* Name=all Ended, {{"succeeded":3}} -- {USER}']
    assert len(s.shell("sacct -nX").splitlines()) == 6


def test_srun_with_a_terminal(s):
    out, status = at_terminal(s.start(), "srun --pty sh", b"test -t 0 && echo job=$SLURM_JOB_ID; exit 4\n")
    assert "job=1" in out and status == 4


def test_srun_in_a_job_of_tpool_queues_nothing(s):
    assert s.start().tpool("run", "srun", "-n2", "printenv", "SLURM_JOB_ID")[0] == "1\n1\n" and len(s.jobs()) == 1


def test_a_launcher_never_reaches_our_srun(s):
    s.program("srun", 'echo "the cluster got $*"')
    s.env["PATH"] = s.env["PATH"].replace(":", f":{s.dir}:", 1)
    s.start(f"[pool found]\nlauncher = srun -Q\n[pool named]\nlauncher = env {COMMANDS}/srun")
    assert s.tpool("run", "-p", "found", "true")[0] == "the cluster got -Q true\n"
    assert "tpoold's own srun" in s.tpool("run", "-p", "named", "touch", "ran", status=1)[1]
    assert not (s.dir / "ran").exists()


def test_the_calls_that_the_real_slurm_does_not_answer_in_the_same_way(s):
    sbatch(s.start(), "-H -A lab --no-requeue --signal B:USR2@30 --wrap true")
    assert s.shell("squeue --noheader -o '%i %t' -t all --only-job-state") == "1 PD\n"
    assert s.shell("squeue --user= --states=PD,CF --noheader --format=%i -r") == "1\n"
    assert re.search(r"^MaxArraySize += \d+$", s.shell("scontrol show config"), re.M)
    assert s.shell(f"SBATCH_ACCOUNT=new sacctmgr -n -s list user {USER} format=account%256").split() == ["lab", "new"]


@pytest.mark.skipif(ME != 0, reason="acting as another user needs root")
def test_another_user_sees_only_what_is_shared_and_cancels_nothing(s):
    s.start(show_jobs="all", socket_group="nogroup").shell(f"cp -a {BUILD}/tpool-slurm {COMMANDS} .")
    other = "setpriv --reuid=nobody --regid=nogroup --clear-groups slurm-bin/"
    for who in f"{other}sbatch -A own", "sbatch -A secret":
        s.shell(f"{who} -H --wrap true")
    assert s.shell(f"{other}squeue -h -o '%i %u %j %a %Z'") == f"1 nobody wrap own {s.dir}\n2 root wrap (null) \n"
    assert "denied" in refusal(s, f"{other}scancel 1 2") and s.states() == ["waiting"] * 2
    assert "is root's" in refusal(s, f"{other}sbatch -d afterok:2 --wrap true")


def test_a_dependency_counts_the_tasks_that_retention_has_deleted(s):
    s.start(max_finished=2).shell("sbatch -W -a 1-5%1 --wrap '[ $SLURM_ARRAY_TASK_ID != 1 ]'", status=1)
    until(lambda: len(s.states()) == 2)
    for named in "1", "1_[1-5]":
        s.shell(f"sbatch -W -d 'afterok:{named}' --wrap 'touch ran'", status=1)
    assert not (s.dir / "ran").exists()
    s.shell("sbatch -W -d afterany:1 --wrap true")


@pytest.mark.parametrize("after_reply", ["batches", "id"])
def test_a_parent_that_retention_deletes_during_sbatch_still_counts(s, after_reply):
    def expire_once(reply):
        if after_reply in reply and not expired:
            s.reload(max_finished=1)
            expired.append(until(lambda: not s.ask("show", id=2)["ok"]))

    expired = []
    s.start().shell("sbatch -W -a 1-3%1 --wrap true")
    with relay(s, expire_once) as env:
        subprocess.run("sbatch -H -a 1-3 -d afterany:1 --wrap true", shell=True, env=env, cwd=s.dir, check=True)
    assert expired and s.states().count("waiting") == 3


def test_a_task_without_a_counterpart_waits_for_the_whole_array(s):
    sbatch(s.start(), "-H -a 1-2 --wrap true")
    id = sbatch(s, "-a 2-3 -d aftercorr:1 --wrap true")
    assert [s.show(task)["after"] for task in (id, id + 1)] == [[2], [{"label": "slurm-array-1", "last_id": 2}]]


def test_steps_append_if_their_job_does(s):
    s.start().shell("sbatch -W --open-mode=append --wrap 'srun -o step echo a; srun -o step echo b'")
    assert text_of(s.dir / "step") == "a\nb\n"


def test_a_script_with_no_requeue_runs_again_only_for_a_retry(s):
    id = sbatch(s.start(), "--no-requeue -o out --wrap 'echo ran >> runs; [ $TPOOL_ATTEMPT != 1 ] || exec sleep 1000'")
    until(lambda: text_of(s.dir / "runs"))
    assert "--no-requeue" in s.ask("requeue", ids=[id])["message"]
    s.tpool("drain", "--requeue")
    assert s.wait(id)["state"] == "cancelled" and "drained" in s.show(id)["error"]
    s.tpool("undrain")
    s.ok("retry", ids=[id])
    assert s.wait(id)["state"] == "succeeded" and text_of(s.dir / "runs") == "ran\n" * 2


def test_a_step_has_its_jobs_gpus_and_no_more(s):
    s.start("[machine]\ncpus = 4\ngpus = 0,1\ngpu_variable = HIP_VISIBLE_DEVICES")
    s.program("job", """srun --gres gpu:2 true; echo $?
        srun -G1 --export=NONE printenv HIP_VISIBLE_DEVICES OMP_NUM_THREADS""")
    s.shell("env -u OMP_NUM_THREADS sbatch -W -G1 -c2 -o out -e err job")
    assert text_of(s.dir / "out") == "1\n0\n2\n" and "more GPUs (2)" in text_of(s.dir / "err")
    s.tpool("run", "srun", "-G1", "true")


def test_the_variables_follow_a_retry_with_other_resources(s):
    s.start("[machine]\nmemory = 9G\ngpus = 0,1")
    s.shell("sbatch -W --mem 100 -o out --wrap 'echo $SLURM_MEM_PER_NODE $SLURM_GPUS_ON_NODE $SLURM_JOB_GPUS'")
    s.tpool("retry", "--memory", "1G", "--gpus", "2", 1)
    assert s.wait(1)["state"] == "succeeded" and text_of(s.dir / "out") == "1024 2 0,1\n"


def test_the_limit_that_squeue_shows_can_be_moved(s):
    sbatch(s.start("max_timeout = 1h"), "-H --wrap true")
    assert s.shell("scontrol update job=1 TimeLimit=-5; squeue -h -o %l") == "55:00\n"


def test_cont_thaws_a_job_that_is_stopped(s):
    sbatch(s.start(), "-o out --wrap 'echo ready; exec sleep 1000'")
    until(lambda: text_of(s.dir / "out"))
    for options, state in ("-f -s STOP", "ST\n"), ("-s CONT", "R\n"):
        s.shell(f"scancel {options} 1")
        until(lambda: s.shell("squeue -h -o %t") == state)


def test_a_list_with_only_some_members(d):
    d.start().pipeline([{"op": "submit", "argv": ["true"], "hold": True, "name": name} for name in ("a", "a", None)])
    assert d.ok("list", only=["name", "hold", "exit_code", "env", 'no" such'])["jobs"] == [
        {"id": 1, "state": "waiting", "hold": True, "name": "a"}, {"id": 2, "state": "waiting"},
        {"id": 3, "state": "waiting", "name": None}]


def test_the_manual_has_each_option_under_its_kind_and_each_field(s):
    page = (ROOT / "man/tpoold-slurm.7.scd").read_text()
    for command in os.listdir(COMMANDS):
        sections = "".join(part for part in page.split("\n# ") if command.upper() in re.findall(r"\w+", part.split("\n")[0]) or part.startswith("ALL "))
        for heading, options in re.findall(r"^(\w+).*:\n((?:  .*\n)+)", s.shell(f"{command} --help"), re.M):
            kind = {"Options": "Work", "Accepted": "Ignored", "Refused": "Refused"}[heading]
            listed = re.findall(r"--[\w-]+", "".join(re.findall(rf"^\*{kind}\*\n((?:\t.*\n)+)", sections, re.M)))
            assert set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", options, re.M)) - set(listed) == set(), (command, kind)
    tables = "".join((ROOT / f"src/slurm/report/{name}_columns.c").read_text() for name in ("job", "node"))
    fields = re.findall(r"""^    [A-Z]+\((?:(?:'.'|0), +)?"([\w-]+)",""", tables, re.M)
    assert len(fields) > 100 and set(fields) - set(re.findall(r"[\w-]+", page)) == set()


def test_an_empty_filter_cancels_nothing_and_each_task_has_its_own_threads(s):
    held = sbatch(s.start(MACHINE), "--hold --wrap true")
    assert "--name is empty" in refusal(s, "scancel --me -n ''") and s.show(held)["state"] == "waiting"
    s.wait(sbatch(s, "-n 2 -o threads --wrap 'srun printenv OMP_NUM_THREADS'"))
    assert text_of(s.dir / "threads") == "1\n1\n"


def test_an_array_past_the_quota_stores_no_job(s):
    s.start().shell("sbatch --array 0-1000000 --wrap true", status=1)
    assert s.submit(["true"]) == 1


def test_what_a_script_leaves_is_no_failure(s):
    s.start().shell("sbatch -W --wrap 'sleep 600 &'")
    assert s.states() == ["succeeded"]


def test_no_job_waits_for_the_fragment_of_an_array(s):
    def kill_once(reply):
        if reply.get("id") == 3:
            clients[0].kill()

    s.start()
    with relay(s, kill_once) as env:
        clients = [subprocess.Popen(["sbatch", "-a", "1-5000", "--wrap", "true"], env=env, cwd=s.dir)]
        clients[0].wait()
    assert "lacks tasks" in s.shell("sbatch -d afterok:1 --wrap true 2>&1", status=1)


def test_an_array_after_an_array_is_one_dependency(s):
    sbatch(s.start(), "-H -a 1-2000 --wrap true")
    id = sbatch(s, "-a 1-2000 -d afterok:1 --wrap true")
    assert s.show(id + 1999)["after"] == [{"label": "slurm-array-1", "last_id": 2000}]
    s.shell("scancel 1_7")
    assert s.ok("wait", label=f"slurm-array-{id}")["counts"] == {"skipped": 2000}
