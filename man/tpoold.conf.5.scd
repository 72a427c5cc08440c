tpoold.conf(5)

# NAME

tpoold.conf - the settings of tpoold and its pools

# DESCRIPTION

The file is optional. Root's is /etc/tpoold.conf, and a user's is
$XDG_CONFIG_HOME/tpoold.conf. Check it with *tpoold --check*, and apply it with
*systemctl reload tpoold* or *tpool reload*. A reload takes effect at once,
queued jobs included, and interrupts no job. A file with an error changes
nothing. A pool that is removed finishes its jobs first.

```
[pool]
min = 2
max = 200%

[pool thumbnails]
policy = queue-first
max = 8
queue = 500
when_full = block
```

*[pool]* is the pool *default*, which always exists. Other pools inherit nothing
from it, and their names are 1 to 32 letters, digits, \_ and -.

Letter case, indentation, CRLF, a BOM, quotes around a value, and ; or #
comments after one make no difference. *handler*, *launcher*, *cancel_command* and
the hooks are shell text, and keep their quotes, ; and #. An unknown key, or one
that is set twice, is an error. So is the name of a user or group that does not
exist, except at a start, where it stands for nobody. The file may be 1 MiB long, and a line 64 KiB.

Durations are 250ms, 10s, 5m, 1h30m, 7d, 1.5 h, 48:00:00, 2-00:00:00 or bare
seconds. Sizes are 64K, 10M or 1G, in powers of 1024. A bare number is bytes, and
is refused below 1M, or for memory 4M; write 500B to mean that. The items of a list
have commas or spaces between them. A ; right after one is refused.

# [daemon]

*socket*, *state_dir*
	Absolute paths; *tpoold*(8) has the defaults. A change to either needs a restart.
	Under systemd the socket is the one in tpoold.socket.

*socket_group* = tpool
	Who may connect to root's daemon. If there is no group tpool, only root may.

*tick* = 1s
	How often pools are trimmed and old jobs deleted. It is at least 10ms.

*sync* = full
	With *full*, an acknowledged job survives a power cut. With *normal*, it
	survives a crash of the daemon.

*on_stop* = leave
	What becomes of running jobs when the daemon stops: *leave* them for the next
	one, *drain* (wait for them), or *cancel*. Queued jobs are always kept. Nothing
	starts during a stop, so *drain* leaves the last jobs if they all wait for others.

*keep_finished* = 7d, *max_finished* = 100000
	Finished jobs that are older, or past this count for their user, are deleted
	with their output. Past the count, successes go first, and a job that has a *key*
	keeps its record until it is old. A job of a labelled batch keeps its record and its
	result until it is cleaned or replaced. A job stays for as long as a client is waiting for it, and
	for two minutes after a restart so that the client can come back.
	*keep_finished* may be *never*, which sets no age.

	A label still counts its deleted jobs. That ends with *tpool clean*, when the label
	gets a new job more than *keep_finished* after they ended, or 30 days after its
	last job has gone. A user keeps the latest 10,000 such counts.

*keep_usage* = 400d
	How long the sums of *tpool usage* are kept; *never* sets no limit.

*show_jobs* = own
	With *all*, every user sees everyone's usage, and each job's id, user, name,
	pool, state, times and resources. They never see its command, directory,
	environment, labels, result or output, and cannot act on it.

*max_total_output* = 10G
	How much output is kept for each user. The output of the oldest finished jobs
	goes first, and then that of earlier attempts. If running jobs alone have
	more, the rest of their output is dropped and they are marked truncated.

*max_total_input* = 10G
	How much of commands, hooks, environments, input and results is kept for each
	user. The oldest finished jobs go first, and then new jobs are refused.

*max_jobs_per_user* = 1000000
	How many unfinished jobs a user may have. A batch's hooks count as one.

*log_level* = info
	*error*, *warning*, *info* or *debug*. Jobs that fail for good are logged at info.

# [machine]

This is the budget that all pools share. See *tpoold-resources*(7).

*cpus* = 100%, *memory* = 90%
	An amount, which may be more than the machine has, or a share of what the
	daemon may use.

*gpus* = auto
	*auto* finds NVIDIA's, within the daemon's own CUDA_VISIBLE_DEVICES. Otherwise
	give *none*, or a list of up to 64 indexes or
	UUIDs. The daemon does not check that those exist. A number is never a count:
	for the one GPU with index 4, put a comma after it.

*gpu_variable* = CUDA_VISIBLE_DEVICES
	The variable that names a job's GPUs. For AMD, use ROCR_VISIBLE_DEVICES.

*skip_busy_gpus* = yes
	Give out no GPU that a program outside the queue is computing on.

*confine* = none
	*cpus*, *gpus* or *both*: keep each job to the cores, or the GPUs, that it has
	reserved.

# [resources]

Each key is a name of your choice, written like a pool's, and its value is how many
there are. With *database = 4*, at most four jobs with *--use database=1* run at once.

# [user]

These hold for each user, in all pools together. *[user @*_GROUP_*]* overrides
them for each member of a group, and *[user* _NAME_*]* overrides both. Of two
groups, the later section wins. A user's groups are those with which they last
submitted a job. See CAPS in *tpoold-resources*(7).

```
[user]
max_gpus = 2

[user @students]
max_running = 8

[user 1001]
max_gpus = none
share = 2
```

*max_running* = none
	How many of the user's jobs may run at once. 0 leaves only *--preemptible* jobs.

*max_cpus* = none, *max_memory* = none, *max_gpus* = none
	How much those jobs may reserve: an amount, or a share of the budget. *none* is
	no cap. With 0, only the user's *--preemptible* jobs may reserve any. A job that
	reserves nothing is not counted; to count it, give its pool *cpus* and *memory*.

*share* = 1
	The user's weight in fair share, from 0.001 to 1000.

# [pool]

*min* = 2, *max* = 200%
	Workers, as a count or a share of the usable CPUs, rounded up. *min* is from
	0, and *max* from 1 to 4096. An adaptive pool's *max* is 256 by default. If you
	set one past the other's default, the other moves with it.
	*tpool tune* works them out from the pool's history.

*policy* = doubling
	How the pool grows: *doubling*, *queue-first* or *adaptive*. See *CHOOSING A POLICY*.

*queue* = unbounded
	How many ready jobs may wait for a worker. Only new jobs are held to this. A job
	that was accepted earlier, such as a delayed one, always enters the queue. Jobs
	that wait for a label's limit or their user's cap do not count.

*when_full* = abort
	What becomes of a job that finds no worker and no room:

	- *abort*: it is refused.
	- *discard*: it is recorded as discarded.
	- *discard-oldest*, *discard-newest*: it takes the place of the submitter's
	  own job that was queued first or last. With none, it is refused.
	- *caller-runs*: *tpool* runs it in the foreground, without an id, retries,
	  hooks or the pool's settings, and outside the budget. So a job that needs GPUs
	  or a named resource is refused. This cannot go with *handler*, *user* or *launcher*.
	- *block*: the submitter waits for room, in order of arrival.

*trim_interval*, *keep_alive*
	A duration or *never*. See *HOW A POOL SHRINKS*.

*timeout* = never, *kill_grace* = 10s
	The timeout of a job that names none, and the time from SIGTERM to SIGKILL.

*max_timeout* = never
	A longer timeout is refused, also in an edit or a retry. A job that names none
	gets at most this. Jobs that were accepted before it was lowered keep theirs.

*linger* = 5s
	For a job that does not say; see *--linger* in *tpool*(1). A job that is cancelled
	or times out does not linger.

*cpus*, *memory*, *gpus*
	What a job needs if it does not say. They are written as for *tpool*(1).

*uses*
	Named resources, such as database=1, that every job of the pool uses beside
	its own.

*max_load* = off, *min_free_memory* = off
	Start no job while the machine's load over the last minute is above this, or
	its available memory below. Each is an amount, or a share of the machine's.

*start_rate* = off
	Start at most so many jobs, evenly spaced: 10/s, 30/m or 1/5s.

*max_output* = 1G
	How much is kept of each of an attempt's two streams. The rest is dropped, and
	the job is marked truncated. It does not bind a job that a client follows.

*env*
	Variables for the handler, and for jobs that do not have them:
	env = MODEL=small NOTE='two words'. Nothing in them is expanded.

*cwd*, *retries* = 0
	The handler's directory; and the directory and the retries of a job that names
	none. *tpool* always names a directory.

*on_failure*, *on_finish*
	Hooks for every job of the pool. *tpool*(1) says how they run.

*nice*
	The nice value of the pool's jobs, from -20 to 19. A submitter who is nicer keeps theirs.

*user*
	Run jobs as this user, and not as their submitters. It needs *allow*. Their
	*--output* is opened as this user too, unless the pool has a *launcher*.

*allow*
	The users and @groups whose jobs may run here, beside the daemon's own user.
	It is checked again when a job is edited, retried, released and started. A
	job whose user has been taken off the list fails when its turn comes.

*handler*, *max_jobs_per_worker*
	A warm handler's command, and after how many jobs it is replaced. Under root
	it needs *user*. See *WARM HANDLERS*.

*ready* = yes | no (no)
	The handler prints {"ready":true} once it has loaded, and gets no job before.

*start_timeout* = _DURATION_ (10m)
	How long a handler may take to load.

*cluster* = none
	With _slurm_, its jobs run on a Slurm cluster. *min* is then 0 by default, and
	*max* 100. See *SLURM*.

*cluster_options*
	More options for *srun*, such as _--partition gpu_. They win over the job's, but
	cannot move its streams or its directory.

*launcher*
	A command that each job's words are appended to. Its first program is found
	in the daemon's PATH; give any other a full path. While it is not found, jobs
	stay queued. See *LAUNCHERS*.

*cancel_command*
	Shell text that asks a launcher's job to end. It cannot go with *handler*. See
	*LAUNCHERS*.

*overflow*
	The pool that takes a job when this one's workers and queue are full, before
	*when_full* applies; or a job that is too large for this machine, for
	*max_timeout* or for its user's caps. Its *allow* still holds. Both pools must
	have a *handler*, or neither. It needs a bounded *queue*, and a cycle is an error.

# CHOOSING A POLICY

- Use *doubling* when you know how many jobs should run at once, or when a burst
  must start without delay.
- Use *adaptive* for batches whose best width you do not know, or when the work
  changes. It takes a few seconds to find its size.
- Use *queue-first* when workers are costly and jobs can wait, or to get the
  behaviour of Java's ThreadPoolExecutor.

*tpoold-performance*(7) compares adaptive with doubling.

# HOW A POOL GROWS

A worker runs one job at a time, and takes the next as soon as it finishes. A
user's jobs go by priority and then by id, and users take turns. If a worker
cannot be made, the job stays queued, *tpool status* says why, and each tick
tries again.

A *doubling* pool starts with *min* workers. A job takes an idle one. With none,
the pool doubles if that stays within *max*, or else grows by one. At *max* the
job is queued. With min 2 and max 10, as twelve long jobs arrive one by one, the
pool has 2, 2, 4, 4, 8, 8, 8, 8, 9, 10, 10 and 10 workers.

A *queue-first* pool starts empty, and makes a worker for each job up to *min*.
After that a job takes an idle worker or is queued. Only a job that finds the
queue full gets a new worker, up to *max*, and so starts ahead of the queue. With
*queue* = 0 jobs go straight to workers. With an unbounded queue the pool never
grows past *min*, or 1.

An *adaptive* pool has a *target* between *min* and *max*, and starts a job only
while fewer workers than that are busy. It never interrupts a job. While jobs are
queued it looks at them and at the machine 20 times a second:

- It doubles the target for as long as that raises the number of jobs that end
  in a second. Until the first job has ended, it doubles three times a second.
- After that it tries a little more and a little less, and keeps what helps. So
  it finds where a database that the jobs share slows down, and follows it.
- It stops when its own jobs keep all the cores busy. Other programs' use of the
  cores does not count, so jobs that only wait still get their workers.
- It keeps within the memory that is free, in the machine and in the daemon's
  cgroup, going by what its jobs have used so far. A job that takes much memory
  only late in its life should say so with *--memory*.
- Before any job has ended, it stops when the jobs are stalled on a disk.

A handler's start-up does not count as a slow job. Two seconds after the queue
has emptied, the target starts to fall back. Jobs that find a bounded queue full
count as demand, but *when_full* applies to them while the target catches up.

*tpool status* says what keeps the target from being larger: *demand* (no job
could use another worker), *cpu*, *memory*, *io*, *throughput* or *max*.

# HOW A POOL SHRINKS

Only idle workers are retired, longest idle first. The one that went idle last
is used next, so a few stay in use and the rest can be retired.

Every *trim_interval* (never under queue-first, otherwise 10s), a quarter of the
workers, rounded down, are retired if the queue is empty, more than half are idle,
and *min* would be left. An adaptive pool is trimmed even with a queue. An idle
pool of 10 with min 2 goes 10, 8, 6, 5, 4, 3 and rests there, because a quarter of
3 rounds to 0. A pool of 8 with min 7 stays at 8. A trim looks at one instant, so
it may retire a worker that the next burst will want.

A worker that has been idle for *keep_alive* (60s under queue-first, otherwise
never) is retired, all the way down to *min*. With *trim_interval* = never, this
suits workers that are costly to start.

# WARM HANDLERS

A pool with a *handler* takes JSON payloads instead of commands. Each worker
keeps one handler process, which it starts ahead of need, so an interpreter or a
model is loaded once. The handler gets the environment of its user's login and
never a submitter's. *tpoold-protocol*(7) says what it reads and writes, and
share/doc/tpoold/examples has handlers in Python, shell and C. A job there cannot have
*--env*, *--stdin*, *--tty*, *--output*, *--error*, *--warn* or *--preemptible*.

```
[pool statistics]
handler = python3 /usr/share/doc/tpoold/examples/handler.py
user = nobody
allow = @tpool
```

After a reload, that pool takes jobs like this one:

```
tpool run -p statistics --payload '{"numbers": [1, 3]}'     # prints {"mean":2.0,"spread":1.0}
```

A handler that crashes, times out or answers wrongly fails that one job, and is
replaced. One that cannot start is tried again with pauses of up to 30s, while
its jobs stay queued. A job's timeout counts from when its handler takes it. With
*ready*, a job takes whichever handler is warm first.

*tpool restart* replaces each handler between jobs, and so does a reload that changes
*handler*, *env* or *cwd*. Both first try a new handler beside the old ones, with the
resources of one of them. If it does not start, they change nothing, and fail with its error.
With *ready*, a restart then replaces half at a time, so the pool keeps serving.

## A user's own handlers

A job with *--handler* brings its own, which runs as that user, in the job's directory and
environment. Jobs that agree in those and in what they reserve share a pool that nobody else
can send to. It has the *max*, the timeouts and the other settings of the pool that they name,
which cannot have a *user*, a *launcher* or a *handler*. Each handler holds what one job
reserves, and goes after 30 idle seconds, or 30 ticks if *tick* is under 1s. One that cannot start fails its job.
A user may have unfinished jobs in 16 such pools.

Busy handlers give way to another user at once, as far as that evens out what the two hold.
Beyond that they give way to a job that has waited for 2 minutes.

# LAUNCHERS

A *launcher* runs in the job's directory, with the job's environment. That has
*TPOOL_CPUS*, *TPOOL_GPUS* and *TPOOL_MEMORY* if the job asked for these, and its
timeout in whole seconds as *TPOOL_TIMEOUT*. For *srun*, fractions of a CPU or a
GPU are rounded up. With *--memory auto*, the memory is what like jobs have
needed in pools without a launcher, or else the budget divided by the number of
CPUs.

On a cancel or a timeout, the launcher gets SIGTERM. If that would leave the job
no time to finish, give the pool a *cancel_command*. It runs instead, as the
launcher does, and its output goes to the job's standard error. SIGTERM follows
after *kill_grace*, and SIGKILL after as long again.

In a pool that has a *user*, a submitter's LD_PRELOAD or PATH could make the
launcher do anything as that user. So there the launcher gets only the variables
of that user's login, the pool's *env* and tpoold's own. The job's variables pass
through it under names that start with TPOOL_ENV, and four words before the job's
words restore them. A variable that the launcher sets keeps that value. This needs
the /usr/bin/env of GNU coreutils 8.30 or later where the job runs, and has room
for about a thousand variables.

Such a launcher finds the job's program in its fifth word. If it drops the first
four, the job gets the launcher's environment and not its submitter's:

```
#!/bin/sh
shift 4
case $1 in /usr/local/bin/backup) exec "$@" ;; esac
exit 126
```

# SLURM

This runs jobs here while there is room. The rest, and those that are too large
for this machine, go to the cluster:

```
[pool]
max = 2
queue = 0
overflow = cluster

[pool cluster]
cluster = slurm
```

Each job gets an allocation of its own, named tpool-_ID_, with its CPUs, memory, GPUs and
timeout. Fractions are rounded up, and *--gpu-memory* asks for a card of any size. The daemon
needs Slurm's commands in its PATH. The nodes need the
same users, programs and directories, and *awk* for *--warn*, but nothing of tpoold's.

A job is queued until Slurm starts it, and its timeout counts from then. It outlives a
restart of the daemon like any other. Its input, output, exit code, signal and CPU time
come through, and so does running out of memory where Slurm enforces that with cgroups.
A job that Slurm refuses, or could never start, fails with Slurm's words. While the controller is down,
jobs wait, and so does a cancel, for up to an hour.

A job stays in the pool that took it, so a large batch may wait for the cluster while this
machine idles. To prevent that, give the cluster's pool *queue* = 0, and a *max* that Slurm will
run at once. Each item then goes wherever there is room first, and a *submit* that finds none is refused.

These things differ from a job that runs here:

- Once Slurm has it, it can be cancelled, but not held or given another timeout. A
  pause or a drain does not keep it from starting.
- It ends when its standard error is closed, as a command of *ssh* does. Slurm then
  kills what is left.
- Its output comes line by line, and the two streams may change places.
- Exit codes 130 and 141 show as SIGINT and SIGPIPE.
- It has no terminal, and no peak of memory is recorded.

Its variables reach *srun*, so SLURM_PARTITION or SLURM_ACCOUNT can choose for one job. In
a pool that has a *user* they do not; put any that *srun* needs, such as SLURM_CONF, in *env*.

# SEE ALSO

*tpoold*(8), *tpool*(1), *tpoold-resources*(7)
