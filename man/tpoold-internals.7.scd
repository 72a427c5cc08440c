tpoold-internals(7)

# NAME

tpoold-internals - how tpoold works, for those who change it

# LAYERS

Each directory of src includes only those that src/meson.build lists for it, and
the build checks that. Lower layers report upward through callbacks, and a test
checks that no files call each other in a circle. Each header says what its module
is for and which thread may call it.

```
daemon   main, signals, reloading, systemd, the tick
server   connections; ops/ has the table of ops and their handlers
jobs     unfinished jobs, in the five modules below
worker   a thread's talk with its runner; cgroups
gpu      NVIDIA's cards, from /proc and nvidia-smi
config   tpoold.conf, from one table of keys
store    SQLite and the output files
sched    the scheduler, which picks every start; no I/O
pool     the policies that grow and trim a pool; no I/O
loop     libevent, threads with chores, alarms
wire     the formats between our programs: job fields, notes, orders
base     what every program shares
runner   tpoold-runner
cli      tpool; with cli/view, cli/batch and tune on top, tpool-view
slurm    tpool-slurm: sbatch and its kin, a client on top of cli
```

*tpool* hands the commands that draw tables or run batches to tpool-view, so that
the others do not pay for loading those libraries. *tune* drives the daemon's own
pool and sched code with a virtual clock.

# THE CORE

jobs/life.c moves a job on, by way of five modules:

*registry*
	Jobs in memory by id, with their phases, labels and users.

*admission*
	The ways in: submissions, edits, retries and batches' hooks. One table in
	check.c says which checks each way has to pass. The one rule by which a batch's
	item keeps its job is in store/items.c.

*graph*
	What a job waits for before it is queued: other jobs, and times. Jobs that wait
	for a label share a gate, which asks the store, so they cost no edges.

*dispatch*
	Pools and workers. An event only changes state and makes the dispatcher due. It
	then runs the scheduler, from one place.

*retention*
	Who watches a job, and how long it is kept.

The scheduler has no clock, lock or I/O. Its host reports events, and calls
sched_next() until that gives nothing. Only that call commits anything: a plan reads
the scheduler through a view, and tries things on copies of the load. The next
section has the rules.

```
backlog     sorts queued jobs into classes of like ones
ranking     nested trees of those, searched in logarithmic time
budget      what there is of each resource
load        what is in use, and what fits beside that
devices     which cores and GPUs a request gets
promises    when a job that does not fit will, and what may pass it
plan        one look at the backlog: who may start, and on which worker
caps        what each user's jobs hold
preemption  which jobs end to make room
estimates   what users have used, and what like jobs take
lending     what a job that waits lets its child use
deadlock    waiting jobs that leave a child no room
outlook     why a job waits
```

dispatch/gpus.c decides when the cards are read, on a thread of its own, and puts
them in the budget. A worker that was given cards waits for a fresh reading before
its job starts.

# THE SCHEDULER'S RULES

One scheduler picks every start. Users take turns at a pool's workers, among the
jobs that the budget lets start; past use costs no turn. Priority, and then the
id, orders a user's own jobs. The budget decides so:

. An expedited job goes first. Then comes the user who has lately used least.
  Usage is a job's largest share of any resource, times seconds. It halves in 7
  days, and is divided by the user's *share*.
. A job is overdue once it has waited two days in which none of its like ran, or has
  had a promise and been passed 8 times. The user with the oldest overdue job gets every second turn, whatever
  their share.
. If the first job does not fit, it is promised the earliest time at which it
  will have all that it needs, a worker too. Up to four jobs that lack different
  resources each get such a promise.
. Another job may start now if it keeps the promises: it uses only what they do
  not need, or it should end in time. The shortest is tried first.
. A job should take the geometric mean of the last two like it, or else of its
  user's last two, and never more than its timeout. With none of these, it is
  expected never to end. A job that has outrun its estimate is expected to take
  four times as long as it has so far.
. Only timeouts are trusted once the jobs that passed a promise have made it late,
  or its job has been overdue for two days, or is expedited.

Since a timeout lets a job pass a promise, only the admin can lengthen a running job's timeout if that would delay a promised
job. Usage and run times are stored, and outlive a restart.

The turns that overdue jobs give back keep a newcomer from waiting behind an old
backlog. Counting the passes under a cap keeps a user's small jobs from starving their large one.
A test fails without either.

## What always holds

A seeded simulation checks these rules on the scheduler's own code:

. No budget, *max*, limit, cap or drain is passed, and no device is given out
  past whole, but by a loan.
. A job that fits and has a worker waits only if it would delay a promised job.
. A promise never holds back a job that a running job waits for, if the promise
  itself waits for that running job.
. No stream of other jobs puts off a promised job again and again.
. A job that lacks only a worker is passed by at most one start of each other
  user.
. However old a backlog is, a user who has used less gets one of the next two
  turns.
. A pool grows by the same rules for every job. A job that can start at once is
  never refused because of jobs that cannot.
. An idle handler above *min* gives up what another job waits for.
. A start costs about the logarithm of the number of jobs, users, labels and
  kinds of job.
. The reason that *tpool show* gives is the one that holds.
. A job is preempted only if another can start for that.
. An expedited job goes before like jobs.
. A user with *share* = 2 gets about twice as much, while no job is overdue.
. No question, such as *show* or *status*, changes the schedule.
. Jobs that wait for jobs, four deep, all end.

# WHO OWNS WHAT

The *event loop* owns the connections, the pools and the unfinished jobs, and
never blocks. It gives a chore to another thread, which owns it until it posts it
back; that is nearly all the sharing there is.

The *writer* commits all the writes that have piled up in one transaction. Two
*readers* do queries and read output; the slow one takes whatever may be long, so
that no submission waits behind it. A large change is made in steps of a few
hundred jobs, so that other clients' writes get in between. Loading a config and
looking up a user's name each have a thread, because they can block for long. So
has reading /proc for the adaptive policy.

A *worker* is a thread that sleeps on its own condition variable. It starts a
*runner*, a small process with one thread that does what a threaded daemon
cannot do safely: it starts the job, keeps its output and its time, and as a
subreaper ends all of its descendants. It measures them at growing intervals, and
sends the worker the figures that a running job's record shows.

A runner has at most one *helper*, a child that is no part of the job. It parses
a handler's answers with the handler's rights, leads a terminal's session, holds
a job's own output files, or finds out why a program is missing.

The command of a foreground job is started by a *keeper*, a child of *tpool run*. At the
job's turn the daemon gives one end of a socket to the client and the other to the
runner, and is then not needed. The kernel tells the runner the pids of the keeper and of
the command. The runner confines the command, notes it in the journal, and only then lets
it start. A client that does not take its turn within 2 s is passed over until it asks
again. wire/turn.h has the exchange, and cli/keeper.h says why there is a keeper.

A cluster's job is started by an *agent*, a child of the runner with the job's rights. It runs
*srun*, and passes signals on with *scancel*, and a warning with a second step. A shell on the
node reports the job's start and end in its standard error. Until that start the job's phase is
running, since it has a worker, but the store and its users have it as queued.

Five things have locks: the loop's inbox, each thread's chores, the check of
cgroups, the database connection that the workers on one core share, and the part of a worker's
attempt that carries a cancel, a signal, a timeout or keys to its runner, and usage
back. A config never changes, and is counted by reference. The daemon exits when
memory runs out, because every promise has to hold across a sudden death anyway. A
runner, which holds the only copy of a result, waits a minute for memory first.

# PHASES

A job in memory has one phase. Only job_apply() changes it, by the table in
jobs/registry/phase.c, and an event that is not listed for a phase fails an assertion.

```
Phase       Event      Next        Meaning of the phase
absent      load       waiting     only the store has it
            pin        finished
waiting     ready      queued      for a time, a job or a release
            adopt      running
queued      block      waiting     for a worker, or about to start
            evict      evicted
            start      running
            adopt      running
evicted     restore    queued      until the job that evicted it is stored
running     hand back  queued
            cancel     cancelling
            leave      left
            requeue    requeueing
requeueing  as running             it has been told to end, to be queued again
cancelling  cancel     cancelling  it has been told to end
            leave      left
left        cancel     left        it runs on, for the next daemon
ending      stored     finished    its result is on its way to the store
finished    clean      cleaned     only watchers keep it in memory
cleaned                            it is deleted once they have gone
```

Besides, _retry_ takes waiting, queued, running and requeueing to waiting; _end_ takes those,
evicted and cancelling to ending; and finished and cleaned go to waiting by _load_
and to absent by _free_.

# ONE JOB'S PATH

. server/dispatch.c cuts a line, and ops/table.c and wire/spec.c check it. If it
  has a key that may have been used, admission/claim.c asks the store about that
  ahead of its turn.
. admission/submit.c checks it and offers it to the dispatcher. It gets a worker
  or a place in the queue at once, so pipelined jobs fare as single ones do. It
  cannot start while it has an uncommitted write.
. The writer commits it, and the client gets its reply.
. jobs/life.c asks admission again, as it does for every start, and gives the
  id to a worker. worker/compose.c reads the command and the environment from the
  store, which is why a queued job takes so little memory, and sends the runner
  an order.
. The runner starts a child. That writes a _started_ note with its own pid to the
  runner's journal, drops its rights and executes the program.
. When the last process has gone, the runner writes a _finished_ note and sends
  it to the worker. The worker takes its next job at once.
. jobs/life.c has the result committed, within 20 ms if there is a backlog. Only
  then do clients and dependent jobs hear of it. Its hooks are stored as new jobs
  in that same transaction, which is why they run exactly once.

# STARTING A PROCESS

A fork of the runner would be a quarter of a short job's cost. So most children share
the runner's memory until they execute their program; may_share_memory() in
runner/spawn.c says which do not. Two things make that safe when the child is another
user's:

- The user cannot trace the child or read its memory. runner/rights.c keeps root as the
  real and saved uid until it has made that memory undumpable. So a runner that has
  served another user leaves no core.
- The user can stop the child, or send it to a mount that hangs. Unlike with *vfork*(2),
  the runner waits only a second, and then obeys cancels and timeouts as usual.

With fs.suid_dumpable = 1, the kernel's insecure mode for debugging, the user has a few
microseconds in which to open the child's oom_score_adj, and so raise the runner's.
Builds for 32 bits or with a sanitizer always fork.

# WHY NO JOB IS LOST OR STARTED TWICE

No sync stands between one job's end and the next one's start. Instead the
journal holds what the store does not have yet. It is a preallocated ring of
checksummed notes for 64 attempts, and a worker never sends a job that would
overwrite a note that is not committed.

The journal's lock shows that the runner is alive. The daemon takes it before the spawn
and the runner inherits it, so a live runner never looks dead. A runner that
loses its daemon reads the connection to its end, finishes the job it has, and
exits.

A new daemon (jobs/recover.c) reads the unfinished jobs while a second thread checks
the store. It writes nothing and touches no runner until that check has passed.

It then has to wait only a moment before each runner is
in one of two states: its lock is free and its journal final, or its journal
shows a job at work. No order can still be on its way. Then, for each unfinished
job:

- A _finished_ note is its result.
- With a _started_ note and a live runner, it is adopted through the runner's
  socket in the state directory.
- With a _started_ note and a dead runner, its processes are killed and it is
  lost. A pid from disk is checked against its start time and signalled through
  its /proc directory, so a reused one is safe. Linux before 5.1 cannot do that in one
  step, which leaves a few microseconds.
- With no note it never started, and is queued. But if a journal is damaged or
  the machine has rebooted, notes may be missing, and a job that the store calls
  running is lost.

A file system that aborts loses the last notes as a reboot does, while the machine
stays up. So worker/sent.c also records in shared memory which attempts were sent,
and a job that is named there is lost, and not started again.

Journals are deleted only after those verdicts are committed. A file beside each
journal says what its runner holds of the budget. It is written before the order
is sent, so an adopted job is always charged for what it has.

# CGROUPS

```
tpoold.service           the daemon; no controllers
tpoold-jobs.service
    .control             a sleep, which keeps the unit's cgroup in being
    runner-NAME          the CPU weight and the device filter
        runner           the runner, and a job without memory or cores
        job-XXXXXX       memory.max and cpuset.cpus, for one job or handler
```

Moving a process to a cgroup takes milliseconds, so most jobs stay in their
runner's. Before an order, the worker changes the weight and the filter if they
differ from the last job's. worker/confine.c decides them. The runner makes the
job's own cgroup, and the child enters it and sets its affinity before it executes
the program.

When the unit restarts, systemd disables its controllers, but cannot while a
runner's cgroup has them enabled too. A thread checks them at each tick, and so
does a worker before it starts a runner. Earlier releases left a runner-NAME in each
unit, so both are removed with a runner.

# A JOB'S OWN OUTPUT FILES

Neither the daemon nor a runner opens a path that a user named. The helper drops
its rights, opens the files, and passes them to the job's process just before it
executes the program. It then watches them grow. The runner keeps what the helper
sees in output/ID.ATTEMPT.files: the paths, the user, the part of each file that
the attempt wrote, and the last line, which is all that *results* needs.

For a *log*, *tpool* opens the file itself, and checks that it is still the one that
the job wrote. Under *--append* other jobs may be writing too, so the job gets pipes,
and the helper passes whole lines to the file and to the runner.

# THE LEDGER

store/ledger.c keeps running totals for each user, pool and hour, so a period is the
difference of two rows. An attempt is added with its result, and spread over the hours
in which it ran. Trimming leaves the totals of the hours that it drops in hour -1. A
query adds the running attempts in the same transaction, so none is missed or counted
twice.

# WHEN THE DISK FAILS

A write that a client waits for is refused if its commit fails. Any other is
repeated until the disk takes it. A result that fails by its own fault is set
aside and tried again each second, so that it holds up no other write.

SQLite maps the index of its log, and a write to that mapping raises SIGBUS once
the file system has aborted. store/wal_index.c then puts private memory in its
place, so that the daemon gets errors as for any other write.

# STORED FORMATS

The store's format is in SQLite's user_version, and is now 4. store/migrations.c has the steps
from each format to the next, and all that a store needs are one transaction. A released
step never changes, so what today's code works out, such as the ledger, is filled in after the last. A new daemon also talks to old runners, so the notes in wire/journal.h
and the header in wire/order.h are stored formats too, as is
wire/redirection.h. Each carries a version, and a flag in a runner's notes says
what it can do. tests/system/test_daemon_upgrade.py builds the releases and upgrades from
them.

# TO ADD SOMETHING

*A job field*
	Add a row to wire/fields.def and its column to a new migration. That gives it
	its checks, its option and help, *edit*, and its place in the record.

*An op*
	Add a row to server/ops/table.c and its function beside that. Say in
	tests/system/test_daemon_users.py whether it can make a job runnable.

*A config key*
	Add a member to config/config.h and a row to config/keys.c.

*A command*
	Define a struct command in cli/commands, and list it in cli/command.c. An option
	that is no member of its request needs a row in cli/options.def.

Each also needs its entry in the manual, and a test fails without one.

# TESTS

*./dev* lists its commands. tests/unit has Check suites, and tests/system drives
the real programs with pytest. tests/simulation runs the scheduler on a made-up
machine, from a seed, and checks that its rules hold and what it costs. Tests wait for
conditions and hold jobs on locks; speed belongs in tests/bench. These variables make
the longer runs:

*TPOOLD_KILLS*, *TPOOLD_SEED*
	How often the crash test kills the daemon (50), and its seed.

*TPOOLD_PRELOAD*
	A library for the programs under test, such as tests/old_kernel.c.

*TPOOLD_SEEDS*
	How many random histories are compared with and without restarts (2).

*SIMULATION_VERBOSE*
	If it is set, the simulation says more about a rule that is broken.

*TPOOLD_FAULT_TRIALS*
	How many calls of each kind are made to fail, one at a time (100).

*ADAPTIVE_REPORT*
	If it is set, tests/unit/adaptive prints each simulated row's figures.

*BENCH_TRIAL*
	For how many seconds the benchmark tries each fixed width (4).

*BENCH_ROUNDS*, *BENCH_DIR*
	The benchmark's rounds (5), and the disk that it uses (/var/tmp).

# SEE ALSO

*tpoold*(8), *tpoold-protocol*(7)
