"""What a script finds inside its job, where the test cluster has nothing to compare with: GPUs, MPIs and kills."""
import contextlib
import pathlib
import random
import signal
import sqlite3
import subprocess

import pytest

from harness import BUILD, alive, read_pid, until

MACHINE = "max = 8\n[machine]\ncpus = 8\nmemory = 1G\ngpus = 0,1,2,3\ngpu_variable = CARDS"


@pytest.fixture
def s(d):
    d.env["PATH"] = f"{BUILD}/slurm-bin:{d.env['PATH']}"
    return d.start(MACHINE)


def submit(s, options, script):
    (s.dir / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
    return int(s.shell(f"sbatch --parsable -o out {options} job.sh"))


def printed(s, options, script):
    s.wait(submit(s, options, script))
    return (s.dir / "out").read_text().splitlines()


def test_a_job_has_a_tmpdir_of_its_own_that_goes_with_it(s):
    script = "cd $TMPDIR; pwd; echo $SLURM_TMPDIR; mkdir -p a/b; ln -s ~ home; chmod 0 a; tpool submit --follow -c 'echo ${TMPDIR-none}'"
    own, slurms, nested = printed(s, "", script)
    assert own == slurms != str(s.dir) and not pathlib.Path(own).parent.exists() and nested == "none" and (s.dir / "job.sh").exists()
    assert printed(s, f"--export ALL,TMPDIR={s.dir}/mine", "cd $TMPDIR; pwd") == [f"{s.dir}/mine"] and (s.dir / "mine").is_dir()
    killed, = printed(s, "", "echo $TMPDIR; kill -9 $PPID")
    assert printed(s, "", "echo next") and not pathlib.Path(killed).exists()


def test_steps_and_tasks_see_only_their_own_cards(s):
    assert sorted(printed(s, "-n 4 --gpus-per-task 1", "srun sh -c 'echo $SLURM_PROCID:$CARDS'")) == ["0:0", "1:1", "2:2", "3:3"]
    together = "touch on$CARDS; until [ $(ls on? | wc -l) = 4 ]; do sleep 0.01; done; echo $CARDS"
    assert sorted(printed(s, "-n 4 -G 4", f"for n in 1 2 3 4; do srun -n1 --gres gpu:1 sh -c '{together}' & done; wait")) == list("0123")
    s.program("nested", f"rm on?; for n in 1 2; do srun -n1 -G1 sh -c '{together.replace('4', '2')}' & done; wait; srun --gres none printenv CARDS")
    assert sorted(printed(s, "-n 2 -G 3", "srun -n1 -G2 ./nested")) == ["", "0", "1"]
    assert printed(s, "--exclusive", "echo $CARDS; srun -n2 -G 2 printenv CARDS") == ["0,1,2,3", "0,1", "0,1"]
    assert sorted(printed(s, "-G 2 --ntasks-per-gpu 2", "srun sh -c 'echo $SLURM_PROCID:$CARDS'")) == ["0:0", "1:0", "2:1", "3:1"]
    assert printed(s, "-G 1", "srun -G1 sh -c 'sleep 1000 & echo $! > left'; srun -G1 sh -c 'test -e /proc/$(cat left) || echo gone'") == ["gone"]
    assert sorted(s.shell("srun -n2 --gpus-per-task 2 printenv CARDS").split()) == ["0,1", "2,3"]


def test_steps_of_random_sizes_that_are_killed_at_random_keep_within_the_job(s):
    """Each task locks its card, and as many of the job's CPUs as it has."""
    s.program("task", """exec 9> card$CARDS; [ ${#CARDS} != 1 ] || flock -w 0 9 || echo card $CARDS >> over
                         for fd in $(seq 3 $((2 + $1))); do
                             for cpu in 1 2 3 4 5 6 1 2 3 4 5 6 none; do eval "exec $fd> cpu$cpu"; flock -n $fd && break; done
                             [ $cpu != none ] || echo cpu >> over
                         done
                         exec sleep 0.05""")
    chance, lines = random.Random(1), []
    for _ in range(40):
        tasks, each = chance.randint(1, 2), chance.randint(1, 3)
        kill = f"timeout -s TERM 0.{chance.randint(1, 9)} " * (chance.random() < .4)
        lines.append(f"{kill}srun -Q -n{tasks} -c{each} {chance.choice(['', '--gpus-per-task 1'])} ./task {each} 2> /dev/null &")
    assert printed(s, "-n 6 -G 3", "\n".join(lines) + "\nwait; srun -n1 -c6 -G3 printenv CARDS") == ["0,1,2"]
    assert not (s.dir / "over").exists()


def test_threads_go_by_the_cpus_that_a_program_has(s):
    script = "echo $OMP_NUM_THREADS; for words in '' '-n1 -c4' -n2; do srun $words printenv OMP_NUM_THREADS | uniq; done; tpool submit --follow -c 'echo ${OMP_NUM_THREADS-none}'"
    assert printed(s, "--ntasks-per-node 8", script) == ["8", "1", "4", "4", "none"]
    assert printed(s, "--cores-per-socket 4 --export ALL,OMP_NUM_THREADS=3", "echo $SLURM_CPUS_ON_NODE; srun -c2 printenv OMP_NUM_THREADS") == ["4", "3"]


def test_a_warning_reaches_the_tasks_and_not_their_children(s):
    id = submit(s, "", f"srun bash -c 'trap \"echo warned\" USR1; (echo $BASHPID > child; {(gate := s.gate()).shell}; echo the child lives) & wait; wait'")
    read_pid(s.dir / "child")
    s.shell(f"scancel -s USR1 {id}")
    until(lambda: "warned" in (s.dir / "out").read_text())
    gate.open()
    assert s.wait(id)["state"] == "succeeded" and (s.dir / "out").read_text() == "warned\nthe child lives\n"


def test_out_of_memory_the_wrapper_lives_to_see_it(s):
    assert printed(s, "--mem 60M", "tail /dev/zero; echo status $?")[-1] == "status 137"
    assert s.shell("sacct -nXP -j 1 -o State") == "OUT_OF_MEMORY\n"
    assert "status 137" not in printed(s, "--mem 60M --oom-kill-step", "tail /dev/zero; sleep 1; echo status 137")


def test_without_its_submitters_variables_a_script_has_a_logins(s):
    s.env["LEFT_OUT"] = "yes"
    assert printed(s, "--export NONE", "echo ${LEFT_OUT-no}; srun echo found; tr '\\0' '\\n' < /proc/$$/environ | grep -c ^SHLVL")[-3:] == ["no", "found", "1"]


def test_squeue_forgets_a_job_after_five_minutes(s):
    id = s.wait(submit(s, "", "true"))["id"]
    s.shell(f"squeue -j {id}")
    s.stop()
    with contextlib.closing(sqlite3.connect(s.state / "tpoold.db")) as db, db:
        db.execute("UPDATE jobs SET finished_at = finished_at - 301")
    assert "Invalid job id" in s.start().shell(f"squeue -j {id} 2>&1", status=1) and "COMPLETED" in s.shell(f"sacct -j {id}")


def test_an_arrays_own_raw_id_is_its_last_tasks(s):
    id = submit(s, "-a 0-2%1", f"[ $SLURM_ARRAY_TASK_ID = 0 ] || {(gate := s.gate()).shell}")
    until(lambda: s.states() == ["succeeded", "running", "queued"])
    assert s.shell(f"sacct -nXP -j {id} -o JobIdRaw,State").split() == ["1_0|COMPLETED", "2|RUNNING", "1|PENDING"]
    s.shell(f"scontrol update JobId={id} ArrayTaskThrottle=2 JobName=renamed")
    until(lambda: s.states() == ["succeeded", "running", "running"] and s.show(2)["name"] == "renamed")
    later = submit(s, f"-d afterany:{id}", "true")
    s.shell(f"scontrol update JobId={later} Dependency=")
    assert s.wait(later)["state"] == "succeeded"
    gate.open()


def test_srun_looks_into_a_running_job(s):
    id = submit(s, "-G 2", f"echo $TMPDIR > tmpdir; srun {(gate := s.gate()).shell}")
    tmpdir = until(lambda: (s.dir / "tmpdir").exists() and (s.dir / "tmpdir").read_text())
    assert s.shell(f"srun --jobid {id} --overlap sh -c 'echo $SLURM_JOB_ID $CARDS $TMPDIR'") == f"{id} 0,1 {tmpdir}"
    with subprocess.Popen(["env", "--default-signal=HUP", "srun", "--jobid", str(id), "--overlap", "sh", "-c", "echo $$ > guest; exec sleep 1000"], env=s.env, cwd=s.dir) as guest:
        pid = read_pid(s.dir / "guest")
        gate.open()
    assert guest.returncode == 128 + signal.SIGHUP and not alive(pid)
    s.shell(f"srun --jobid {id} true", status=1)


def test_what_clients_ask_for_is_answered(s):
    assert s.shell("sinfo -a -h -o '%P %G %l %p %c %m %B'").split()[:2] == ["default*", "gpu:4"]
    s.wait(submit(s, "-A lab --extra=x", "srun true"))
    assert s.shell("sshare -U --format Account%256 --noheader").split() == ["lab"]
    rows = [row.split("|") for row in s.shell("sacct -nP -o JobID,MaxRSS,Group,TresUsageInTot,AdminComment").split()]
    assert [(row[0], bool(row[1]), row[2:]) for row in rows] == [(id, id != "1", [""] * 3) for id in ("1", "1.batch", "1.0")]


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_the_tasks_of_an_mpi_program_are_ranks(s, mpi):
    (s.dir / "ranks.c").write_text(r"""#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d %s %s %d\n", rank, getenv("SLURM_PROCID"), getenv("CARDS"), sum);
    return MPI_Finalize();
}""")
    s.program("wrapper", "exec ./ranks")
    s.shell(f"mpicc.{mpi} -o ranks ranks.c")
    assert printed(s, "-G 1", "srun ./ranks 2> errors") == ["0 0 0 0"]
    for line in "srun env A=1 B=2 C=3 ./ranks", "srun --mpi=pmi2 ./wrapper", "srun bash -c 'cd . && ./ranks'":
        assert sorted(printed(s, "-n 3 --gpus-per-task 1", line + " 2> errors")) == ["0 0 0 3", "1 1 1 3", "2 2 2 3"], (s.dir / "errors").read_text()
