tpoold-resources(7)

# NAME

tpoold-resources - how jobs share CPUs, memory, GPUs and other resources

# DESCRIPTION

A job can say what it needs:

```
tpool submit --cpus 4 --memory 8G --gpus 2 train.py
tpool map --memory auto --use database=1 import {} < files
```

It starts when it has a worker and all that it asked for. One *budget* covers
all pools and users, and what is in use never exceeds it, even across a crash of
the daemon. The budget needs no set-up: it is the machine's CPUs, 90% of its
memory and its GPUs. *tpoold.conf*(5) says how to change it and how to add named
resources, such as the connections to a database.

A job that asks for nothing is not counted, and waits only for a worker. The
pool's *max* still limits how many jobs run at once.

A job that could never fit is refused. If a reload lowers the budget, running
jobs go on. A queued job that no longer fits stays queued, says so, and holds up
no other.

*tpool show* and *tpool list* say what a job waits for, which jobs hold it and
when it should start, if timeouts or two like runs tell that. Other users' jobs are counted there, and named only with
*show_jobs* = all. *tpool status*, *top* and *metrics* show each resource, and which
job has which GPU.

# CPUS

*--cpus* reserves CPUs, and may be a fraction. Without *confine*, it does not stop
a job from using more. Under the systemd units it also sets the job's CPU weight,
so that busy jobs share the cores in proportion to what they asked for. A job that
asks for none weighs as much as one CPU. Each step of its pool's *nice* divides a
job's weight by 1.25.

The job gets *TPOOL_CPUS*, and *OMP_NUM_THREADS*, rounded up, unless that is set already.

# MEMORY

*--memory* reserves memory, and is a limit on all of the job's processes
together. A job that goes over it is killed, and is *failed* with
*out_of_memory*. It gets the limit, in bytes, in *TPOOL_MEMORY*.

Under the systemd units the kernel enforces the limit, with a cgroup below
tpoold-jobs.service. Elsewhere the job is measured ten times a second, with
shared pages counted once and the pages of files not at all, so it can be over
its limit for a moment.

*--memory auto* asks for the largest recent peak of like jobs, plus 15% or 128
MiB, whichever is more. Jobs are alike if they have the same user, program and
request. Before any has ended, it asks for the budget divided by the number of
CPUs. A job that runs out is tried again with twice as much, up to the budget or
its user's cap, and that does not use up its *--retries*. A command of *tpool run* cannot
be tried again. So its first guess is about half the budget, and it is not held to a guess,
unless its pool has a size for *memory*.

# GPUS

*--gpus* takes whole devices, or a share of one such as 0.5. Shares are packed
together, so that whole devices stay free. This runs one job on each GPU:

```
ls *.yaml | tpool map --gpus 1 train {}
```

The job gets its devices in *CUDA_VISIBLE_DEVICES* and *TPOOL_DEVICES*, and their
number in *TPOOL_GPUS*. *CUDA_DEVICE_ORDER* is set to PCI_BUS_ID, so that CUDA counts
as nvidia-smi does. A job without *--gpus* sees the cards that nobody holds at its
start, and one with *--gpus 0* sees none. Only *confine* stops a job from using other
cards, and nothing stops one that uses more than its share.

With *--gpus*, *--gpu-memory* takes the smallest cards that have so much. It needs
nvidia-smi. Alone, or with a share, it reserves that much of one card, which other
jobs may then share. A cap counts that as a share of the smallest card that would do.
The job gets the size, in bytes, in *TPOOL_GPU_MEMORY*, and its share in *TPOOL_GPUS*.

*gpus* = auto asks *nvidia-smi*, on the daemon's PATH or in /usr/lib/wsl/lib. Without it, the cards are
those in /proc/driver/nvidia/gpus whose device files can be opened. Only those in
the daemon's own CUDA_VISIBLE_DEVICES are used. Its indexes are read as nvidia-smi
counts, in PCI order, which among unlike cards may not be CUDA's. A driver that is
loaded later is noticed once a job wants a GPU, or someone asks for the status. *tpool status* says which cards were found,
and how. List the GPUs of other makers in *gpus*.

A card that a program outside the queue is computing on is given to no job, and
so is one that a job uses without having reserved it. Jobs that wait for it say
so, and *tpool status* gives the admin the program's pid and user. A program computes
if it holds 100 MiB of the card, which an idle MPS server does not. One that also
draws, as a terminal or a browser does, must hold over 1 GiB, and either a quarter of
the card or keep it 80% busy. If
nvidia-smi's pids are those of another namespace, as in a container, a program on
a card that a job holds is taken to be that job's.

The cards are read before a job gets one, and every 5 seconds while jobs hold or
wait for them; an idle daemon leaves them asleep. That also gives each job's GPU
load, which is that of its whole cards, and its GPU memory. A job waits at most 5
seconds for a reading. A hung nvidia-smi is killed after 20, and only one runs at
a time. While it fails, programs outside the queue go unnoticed.

A card that stops answering, as when it falls off the bus, is given to no job until
it answers again. After a job with GPUs has failed, the cards are read before the next
gets one. A card in exclusive mode is not shared: a share takes all of it.

A card in MIG mode counts as one GPU, of which CUDA gives a job only the first
instance. To give out its instances, list their MIG- names in *gpus*. Those are
not read, so they have no load, no *--gpu-memory*, and no check for other programs.

These have met a real GPU, one H200 with driver 580: finding it by nvidia-smi and by
/proc, waiting for a program outside the queue, a job's load and memory, sharing by
*--gpu-memory*, and hiding it by the variable. All else is tested only with a stand-in
for nvidia-smi and with made-up files: several or unlike cards, MIG, a desktop, a
failing nvidia-smi, a lost card, exclusive mode, WSL, AMD's variables, and the device filter with its numbering.

# CONFINING JOBS

*confine* in *tpoold.conf*(5) keeps each job and each handler to what it has
reserved, from its first instruction. A change applies to the jobs that start
after it, and handlers are replaced. Pools with a *launcher* or a *cluster* are not confined.

*tpool status* says by what means each resource is enforced, and the log says when
that changes. The kernel's means need the systemd units and cgroup v2.

```
          Means           When
cpus      nothing         no confine, and no cgroups
          weight          no confine
          affinity        confine = cpus
          cpuset          the same, where systemd delegates cpuset
memory    polling         no cgroups
          cgroup
gpus      nothing         no confine
          variable        confine = gpus
          device filter   the same, under the system unit
```

If such a means fails for a job, the job does not start. It stays queued, and its
pool shows the error and tries again.

Confinement guards against mistakes, not attacks. A job that runs as root, or as the
daemon's own user, can leave its cgroup. What a job has another service start, as
through *docker* or *systemd-run*, is not confined. A *tpool run* that reserves
anything leaves its caller's cgroup, and so a container's limits, for the job's. A user's own daemon may not move
a *tpool run* out of a login's cgroup, so that one is measured and has only an affinity.

## Cores

With *confine* = cpus, a job that reserves CPUs runs only on its own, so *nproc* is
right and libraries size themselves. A core's threads stay together, a job stays
within one NUMA node where it fits, and fractions are packed onto shared CPUs. A
*cpus* above the machine's count is taken as that count, with a warning.

A job that reserves no CPUs runs on all of them, also on those that others hold.
To prevent that, give its pool a default *cpus*.

A job can widen its affinity mask, as with *taskset*, but not its cpuset. systemd
gives user units no cpuset unless the admin adds it to Delegate= in user@.service.

## Cards

With *confine* = gpus, a job that asks for no GPU gets an empty
CUDA_VISIBLE_DEVICES, and so sees none.

Under the system unit the kernel also refuses to open any /dev/nvidia_N_ but the
job's own. CUDA numbers only the cards that it can open, so a job that holds cards
2 and 3 gets CUDA_VISIBLE_DEVICES=0,1. *tpool show* and *TPOOL_DEVICES*
still say 2 and 3, which are the numbers for a service outside the job.

The filter needs to know a card's file, from /proc/driver/nvidia. A job that holds
a MIG instance, or a card that is not listed there, has no filter and gets the
usual names. *status* then says *variable*, though other jobs keep their filters.
Cards of other makers have only the variable.

With *gpu_variable* = ROCR_VISIBLE_DEVICES, a job that gets that variable loses
HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL, whether or not it
is confined. ROCm would apply those to the job's cards, and hide them.

## The unit of the jobs

All jobs run in tpoold-jobs.service, so that is the unit for a limit on all of them
together, such as MemoryMax=, and the budget heeds it. A limit on tpoold.service
binds only the daemon; if you have one there for jobs, move it. Restarting the jobs'
unit ends no job and lifts no limit. While its cgroup is missing, jobs run in
tpoold.service, with the weaker means.

# WHICH JOB GOES NEXT

. *People take turns.* For CPUs, memory and GPUs, whoever has used least lately goes
  first. Your own jobs go by priority, and then in the order in which you gave them.
. *A large job keeps its turn.* If it does not fit yet, what it needs is kept for it as
  that comes free.
. *Small jobs fill the gaps*, if their *--timeout* or their earlier runs say that they
  will end in time. If such a guess makes the large job late, only timeouts count.
. *Nobody waits for ever.* Once a job has waited two days in which none like it ran, its
  user gets every second turn, however much they have used.

Say that Ann has had all four GPUs this week, and has 50 jobs queued. Ben submits one job
that needs two. The first GPU to come free is kept for him until a second is, and meanwhile
only a short job may use it. No running job is stopped, unless it is *--preemptible*.

Past use counts half after a week. The admin can give someone a larger *share*, or put a job
first with *tpool expedite*. *tpool show* says why a job waits, and
*tpoold-internals*(7) has the exact rules.

# CAPS

A *[user]* section of *tpoold.conf*(5) caps what one user's jobs hold, in all
pools together. A job over a cap waits, says so, and holds up no other user. Its
user's smaller jobs may pass it 8 times, and then leave it room. A job that could
never fit under a cap is refused. A lowered cap interrupts nothing.

Hooks and preemptible jobs are outside the caps.

# JOBS THAT WAIT FOR JOBS

A job may submit others and wait for them, as with *run*, *map*, *wait* or *sbatch --wait*.
One awaited job at a time may then use its worker, its place under its user's caps and its
label's limit, and its CPUs and GPUs, and may lend them on, to a depth of 32. Memory and
named resources are not lent, and nothing is lent to a handler. Both jobs are counted,
so *status* may show more in use than there is. A job that only polls, or waits for
jobs that it did not submit, lends nothing. A full
queue does not block what a job submits.

If what a job needs is held by jobs that all wait in this way, with no timeout, it fails
at once and says so. Of several, that is the child of the youngest holder. So does a job that is
to come after the one that waits for it.

# PREEMPTION

A *--preemptible* job uses what is idle. It counts toward no cap and no fair
share, and all other jobs are scheduled as if it were not there. When one of
those needs its resources or its worker, it is requeued: it keeps its id and its
place in line, and starts again from its beginning. So it should save its work.

The largest jobs are preempted first. Once any one of several would free enough, the one
that has run least is taken. None is if all would not be enough. A job with *--warn* gets its
signal first. It gets SIGTERM *kill_grace* later, and SIGKILL after as long again.

Preemptible jobs take turns by user. They never preempt each other, and nor does a job
that one of them has submitted. No turn is kept for them, so a wide one may wait for long. A job that a
preemptible job submits is preemptible too. They do count toward a label's limit, and
are not preempted for it, so one leaves the last place to a job whose turn is being kept.

*./dev month* in the source runs 20 made-up months of five users on four GPUs.
Each user runs a single job a day, and a sweep of 24 jobs about every ten days.
A job takes one GPU for 1 to 6 hours, and saves nothing.

```
                         GPUs in use   single job   sweep's job   a sweep
                                       waits        waits         takes
no cap                   59%           3.7 h        19.6 h        40 h
max_gpus = 2             59%           4.7 h        29.2 h        56 h
and half of each sweep   62%, with     0.4 h        23.8 h        57 h
--preemptible            2.7 lost
```

All the work gets done in each case. The cap alone makes waits longer, since GPUs
idle and a user's single job waits behind their own sweep.

# DRAINING

After *tpool drain --by* _TIME_, only jobs whose timeouts end by then start, in
any pool. Without a time, none does. Hooks still run, and so does a job that a running one waits for. With *--requeue*, the jobs
that still run at that time are stopped as preempted ones are, and keep their
place. A drain lasts until *tpool undrain*, also across restarts.

# HANDLERS AND LAUNCHERS

In a handler's pool, each worker holds the pool's *cpus*, *memory*, *gpus* and
*uses* for as long as its handler lives, and jobs cannot ask for any. An idle
worker above *min* is retired when another job waits for what it holds, also if
its pool is paused. A busy one gives way between jobs when fair share says so.

A pool with a *launcher* or a *cluster* runs its jobs elsewhere, so it is not charged for CPUs,
memory or GPUs. A job that is too large for this machine goes to such a pool, if
its own names one as *overflow*. *tpoold.conf*(5) shows this for Slurm.

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-performance*(7)
