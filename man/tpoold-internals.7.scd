tpoold-internals(7)

# NAME

tpoold-internals - how tpoold works, for those who change it

# LAYERS

Each directory of src includes only those that src/meson.build lists for it, and
the build checks that. Lower layers report upward through callbacks. Each header
says what its module is for and which thread may call it.

```
daemon   main, signals, systemd, the tick
server   connections, and a handler for each op
jobs     a job's life: admission, waiting, results, recovery
worker   a thread's talk with its runner
config   tpoold.conf, from one table of keys
store    SQLite and the output files
pool     the policy, the queue, the busy and idle lists; no I/O
loop     libevent, threads with chores, alarms
base     what every program shares
runner   tpoold-runner
cli      tpool; with view and tune on top, tpool-view
```

*tpool* hands the commands that draw tables to tpool-view, so that the others do
not pay for loading those libraries. *tune* drives the daemon's own pool code
with a virtual clock.

# WHO OWNS WHAT

The *event loop* owns the connections, the pools and the unfinished jobs, and
never blocks. It gives a chore to another thread, which owns it until it posts it
back; that is nearly all the sharing there is.

The *writer* commits all the writes that have piled up in one transaction. Two
*readers* do queries, read output and load configs; the slow one takes whatever
may be long, so that no submission waits behind it.

A *worker* is a thread that sleeps on its own condition variable. It starts a
*runner*, a small process with one thread that does what a threaded daemon
cannot do safely: it starts the job, keeps its output and its time, and as a
subreaper ends all of its descendants.

Four things have locks: the loop's inbox, each thread's chores, the database
connection that workers share, and the part of a worker's shift that carries a
cancel or a signal to its runner. A config never changes, and is counted by
reference. The daemon exits when memory runs out, because every promise has to
hold across a sudden death anyway. A runner, which holds the only copy of a
result, waits a minute for memory first.

# ONE JOB'S PATH

. server/connection.c cuts a line, and ops.c and fields.c check it. If it has a
  key, claim.c asks the store about that ahead of its turn.
. jobs/admit.c asks the policy, and reserves a worker or a place in the queue at
  once, so pipelined jobs fare as single ones do. The job has a gate, which keeps
  it from starting.
. The writer commits it. The client gets its reply, and the gate opens.
. jobs/hand.c gives the id to a worker. worker/compose.c reads the command and
  the environment from the store, which is why a queued job takes so little
  memory, and sends the runner an order.
. The runner forks. The child writes a _started_ note with its own pid to the
  runner's journal, drops its rights and executes the program.
. When the last process has gone, the runner writes a _finished_ note and sends
  it to the worker. The worker takes its next job at once.
. jobs/life.c has the result committed, within 20 ms if there is a backlog. Only
  then do clients and dependent jobs hear of it.

# WHY NO JOB IS LOST OR STARTED TWICE

No sync stands between one job's end and the next one's start. Instead the
journal holds what the store does not have yet. It is a preallocated ring of
checksummed notes for 64 attempts, and a worker never sends a job that would
overwrite a note that is not committed.

The journal's lock is the runner's pulse. The daemon takes it before the spawn
and the runner inherits it, so a live runner never looks dead. A runner that
loses its daemon reads the connection to its end, finishes the job it has, and
exits.

So a new daemon (jobs/recover.c) has to wait only a moment before each runner is
in one of two states: its lock is free and its journal final, or its journal
shows a job at work. No order can still be on its way. Then, for each unfinished
job:

- A _finished_ note is its result.
- With a _started_ note and a live runner, it is adopted through the runner's
  socket in the state directory.
- With a _started_ note and a dead runner, its processes are killed and it is
  lost. A pid from disk is checked against its start time and signalled through
  its /proc directory, so a reused one is safe.
- With no note it never started, and is queued. But if a journal is damaged or
  the machine has rebooted, notes may be missing, and a job that the store calls
  running is lost.

Journals are deleted only after those verdicts are committed.

# STORED FORMATS

The store has format 1, in SQLite's user_version (store/schema.c). A change to it
needs a new number, a migration, and a fixture beside tests/fixtures/format-1.
A new daemon also talks to old runners, so the notes in base/journal.h and the
cancel and signal orders in base/order.h are stored formats too.

# TESTS

*./dev* lists its commands. tests/unit has Check suites, and tests/system drives
the real programs with pytest. Tests wait for conditions and hold jobs on locks;
speed belongs in tests/bench. These variables make the longer runs:

*TPOOLD_KILLS*, *TPOOLD_SEED*
	How often the crash test kills the daemon (50), and its seed.

*TPOOLD_FAULT_TRIALS*
	How many calls of each kind are made to fail, one at a time (60).

*BENCH_ROUNDS*, *BENCH_DIR*
	The benchmark's rounds (5), and the disk that it uses (/var/tmp).

# SEE ALSO

*tpoold*(8), *tpoold-protocol*(7)
