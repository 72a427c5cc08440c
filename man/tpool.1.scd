tpool(1)

# NAME

tpool - submit, watch and manage jobs in tpoold

# SYNOPSIS

*tpool* [*--socket* _PATH_] _COMMAND_ [_OPTIONS_] [_ARG_...]

# DESCRIPTION

*tpool* is the client of *tpoold*(8). A job runs as you, in your directory, with
your environment, umask, limits, nice value and groups. Its arguments pass through no shell unless you ask
for one with *-c*. *tpoold*(8) lists the variables that it gets, such as *TPOOL_JOB_ID*.

The socket is *--socket* _PATH_, else *$TPOOL_SOCKET*, else your own daemon's,
else the system's. If no socket was named and no daemon answers, *submit*, *run*,
*map*, *sweep* and *socket* start your own, and say how to stop it. Once you have stored jobs, so does
any command but *status*, *top*, *metrics*, *reload* and *stop*. None does if systemd
runs here with tpoold.service installed, or if *TPOOL_AUTOSTART* is 0. In a service
of your own systemd, they start the user unit, so that the daemon outlives that service.
In any other service, *submit* and *--detach* start none unless *TPOOL_AUTOSTART* is 1.

On a terminal, *run*, *map*, *sweep* and *wait* give the reason when none of their
jobs is running. *submit* says so if the pool is paused, draining or in trouble.

If the daemon restarts, *submit*, *run*, *map*, *sweep*, *wait* and
*log* wait up to two minutes for it on the same socket, and go on without losing
or repeating a job or a byte.

Every command has *--help* (*-h*) with examples. Most have *--json*, which prints the
objects of *tpoold-protocol*(7), one a line. Colour and progress bars appear only on a
terminal, and *NO_COLOR* turns colour off. *tpool --version* prints the version.

A _DURATION_ is 250ms, 90s, 1h30m, 48:00:00, 2-00:00:00 or bare seconds. 10:00 is
refused, since it could be hours or minutes. _IDS_ have commas between them, and
_ID_... spaces.

# STARTING JOBS

*submit* [_OPTIONS_] _CMD_ [_ARG_...]
	Queue a job and print its id, once it is on disk. The options end at the
	first word of the command. With *--follow*, print its output instead, and exit as it
	does. Ctrl-C then cancels the job, but it outlives a client that is killed.

*run* [_OPTIONS_] _CMD_ [_ARG_...]
	Wait for the job's turn, and then run the command right here. See *IN THE FOREGROUND*.

*map* [_OPTIONS_] [_CMD_ [_ARG_...]]
	Run a job for each line of standard input. See *tpool-map*(1).

*sweep* [_OPTIONS_] [_CMD_ [_ARG_...]] *:::* _VALUE_...
	Run a job for each combination of values. See *tpool-map*(1).

These four, *edit* and *retry* take the following options.

*-c*, *--command* _TEXT_
	Run _TEXT_ in bash, or without that in /bin/sh. *--shell* names another shell, and
	may give it options: *--shell 'bash -o pipefail'*.

*-p*, *--pool* _NAME_
	The pool, instead of *default*.

*--name* _TEXT_, *--label* _TEXT_
	A name to show in lists, and a label to select by. Labels may be repeated.

*--stdin* _FILE_|-
	The job's standard input, up to 2 MiB. Without it the input is empty, but for *run*.

*--env* _NAME_=_VALUE_
	Add to the job's environment. It may be repeated.

*--cwd* _DIR_
	Run there, instead of here. It must exist, unless the job waits for others.

*--output* _PATH_, *--error* _PATH_, *--append*
	Write to these files, or add to them. With *--output* alone both streams go
	there. A relative path starts at the job's directory, and missing directories
	are made. %j is the job's id, %x its name, and %% a percent sign. *log* and *run*
	read these files, with your rights. Under *--append* they read a copy of the job's own
	lines instead, which counts against *max_output*, and has both streams as one if they share a file.
	In a batch they stay apart, so lines that come to both at one moment may change places. A retry starts the files afresh, and keeps
	the old ones as _PATH_.attempt-_N_. After a requeue, the job adds to them.

*--timeout* _DURATION_
	End an attempt that runs longer. The default is the pool's. The job gets
	*TPOOL_DEADLINE*, in Unix seconds.

*--warn* _SIGNAL_@_DURATION_
	Send this signal so long before the timeout, so that the job can save its work.
	It goes to the processes that catch it, or to all if none does.

*--linger* _DURATION_
	After the job's first process has exited, the others go on for as long as they
	compute or write, as the gzip in *tee >(gzip >f.gz)* does. Once they have idled
	for this long they are killed, and the job has failed. So are those that only
	trickle, at under 64 KiB a second, after 24 times as long. A server that has left the
	job's session is killed too, but is no failure. 0 kills all at once, and fails
	nothing. The default is the pool's.

*--cpus* _N_, *--memory* _SIZE_|auto, *--gpus* _N_, *--gpu-memory* _SIZE_, *--use* _NAME_=_N_
	Start only when these are free, and hold them until the job ends. Memory is a
	limit too. Give a size a unit, as in 8G; a bare number is bytes, and is refused below 4M. *--use*
	may be repeated. See *tpoold-resources*(7).

*--preemptible*
	Use what is idle, outside your caps, and be requeued when another job needs it.
	A job that a preemptible job submits is preemptible too, but for one of *run*.

*--priority* _N_
	Higher goes first, among your own jobs. The default is 0.

*--delay* _DURATION_, *--at* _TIME_
	Start no sooner. _TIME_ is 18:30, 6pm or noon (the next one), tomorrow,
	"friday 8:00", "2027-03-01 09:00", ISO 8601 with Z or an offset, or @ and
	Unix seconds. It is local unless it has Z or an offset, and a past time is
	refused. Give one of the two; either holds across a suspend and a restart.
	Setting the clock moves *--at*, but does not change a delay.

*--after* _IDS_|_LABEL_, *--after-any* _IDS_|_LABEL_, *--after-failure* _IDS_|_LABEL_
	Start once these jobs have succeeded, have finished in any way, or have failed.
	If one ends otherwise, the job is *skipped*. A job that was cancelled counts as
	failed, and so does one that was skipped, unless it was an *--after-failure* job, skipped because nothing failed. A label stands for all your jobs
	that have it now; it is an error if there are none, or if their batch is incomplete.
	*--after-failure* needs each of its jobs to fail, and takes no label that several
	have. To act when any job of a batch fails, give the batch *--on-failure*.

*--retries* _N_, *--retry-delay* _DURATION_
	Try again up to _N_ times after *failed*, *timed_out* or *lost*. The first
	pause is 1s by default. It doubles up to an hour, plus up to 25% at random.
	The default _N_ is the pool's.

*--on-failure* _TEXT_, *--on-finish* _TEXT_
	Shell text to run when the job has failed for good, or has finished in any
	way. See *HOOKS*.

The following are for *submit* and *run*. *edit* and *retry* take *--payload* and *--tty* too.

*--handler* _TEXT_
	Shell text that starts a warm worker of your own, for *--payload* or for the items of a
	batch. See *WARM HANDLERS* in *tpoold.conf*(5). Of *map*'s lines, one that starts with {, [ or " is
	JSON, and so is a plain number, true, false or null. Any other is a string.

*--payload* _JSON_
	The job, for a pool that has a handler. *run* prints the result.

*--key* _TEXT_, *--unique* _TEXT_
	If you have a job with this key, give that job instead of making another, and say so.
	A key is for one piece of work, so another command or payload is refused. It lasts
	for *keep_finished*. *--unique* gives any job that has it and is unfinished.

*--resume* _LABEL_, *--reads* _PATH_, *--makes* _PATH_, *--force*, *--dry-run*
	For *submit*: make the job a batch of one item, which runs again only if it has to.
	See *tpool-map*(1).

*--hold*
	Do not start until *release*.

*--tty*
	Give the job a terminal. See *TERMINALS*.

# IN THE FOREGROUND

```
zcat big.gz | tpool run --memory 8G sort | less
```

Put *tpool run* before a command, and only its turn changes. It has your input and
output, terminal, descriptors, signals, job control and sandbox. It is a job like any other: it
has its reservation, limits, timeout and hooks, and *list*, *signal* and *cancel* reach it.
Inside a job, it may use what that job holds; see *tpoold-resources*(7).

The reservation lasts as long as the command does, also across a restart of the daemon.
What the command leaves in the background is left alone. If *run* is killed, its job
is cancelled, and one that is waiting never starts. That ends all the job's processes
but a server that has detached itself; *cancel* and a timeout end that too. While a waiting *run* is
stopped, other jobs pass it. Once one job of a pipeline runs, the next may use its place and its CPUs.

The output is not stored, and the command runs once: the pool's *retries* do not apply,
*retry* and *requeue* are refused, and *drain --requeue* cancels it.

Some jobs have to be started by the daemon, and for those *run* is *submit --follow*. They
are jobs of a pool with a *user*, *launcher* or *handler*, and jobs with *--retries*,
*--preemptible*, *--key*, *--unique*, *--output*, *--error*, *--linger*, *--tty* or *--json*. If
there is input that such a job would not get, *run* refuses it. Pass the input on with
*--stdin -*, or give </dev/null.

# HOOKS

```
tpool submit --on-failure 'mail -s "job $TPOOL_SUBJECT_ID: $TPOOL_SUBJECT_STATE" root' make
```

A hook runs once, when its job reaches a final state after the last retry. That
holds even if the daemon is killed. *--on-failure* is for *failed*, *timed_out*
and *lost*. A pool can have hooks too, which run beside the job's own.

A hook is a job of the same user in the pool *default*, with the same directory
and environment. It also gets *TPOOL_SUBJECT_ID*, *TPOOL_SUBJECT_STATE*, and the
job's record as a line of JSON on standard input. It has no hooks or retries, and
a full queue does not refuse it. *wait* leaves hooks out unless you give their
ids, so a hook never changes what *wait*, *run* or *map* report.

Hooks have workers of their own, and run even while *default* is paused. At most 4
of a user's own hooks run at once, and 4 of their pools'. A hook that could never
run is refused at once. One that its owner edits becomes an ordinary job.

Given to *map* or *sweep*, a hook runs once for the whole batch, when its last job
has finished. It gets *TPOOL_SUBJECT_LABEL*, and counts by state as its input:
{"succeeded":9,"failed":1}. It runs again after a *retry*. If *tpool* ends before
it has submitted every item, the batch has failed, and the input has "incomplete".
A batch's hooks count as one job in the quotas.

# TERMINALS

A job with *--tty* has a terminal, so it can ask questions and draw colours and
progress bars. Both of its streams are kept as standard output. *run --tty* joins
that terminal at once.

The terminal starts with your *stty* settings. Piped input is typed into it, and
Ctrl-D is typed after its end. For data, use *--stdin*.

*attach* [_ID_]
	Join the terminal of one of your own jobs, and type to it. It first shows the last
	200 lines, up to 1 MiB, without the job's queries to the terminal.
	It exits as the job does. Ctrl-\\ leaves the job running; *attach* then exits
	0, and *run* 125. The job outlives a restart of the daemon, and a slow viewer
	does not slow it.

# LOOKING

*list*
	Unfinished jobs (up to 100 running and 100 others) and the 20 that finished
	last. With a selection or *--json*, all that match. A job that ran out of
	memory has OOM as its exit, and one that is stopped shows as frozen.

*show* [_ID_ | *--key* _TEXT_]
	One job, and why it is not running yet. Without an id, your latest. A running job
	has its pid, CPU time and memory. If someone else acted on the job, it says who.
	An unfinished job without a *--timeout* shows the one that its pool gives it.

*log* [_ID_...]
	Write a job's two streams to these two, in the order in which they were read
	from the job. *-f* (*--follow*) goes on until the job ends. *-n* (*--tail*) _N_
	starts with the last lines. *--attempt* _N_ chooses an earlier attempt, and
	*--stream* stdout or stderr. Several jobs are printed one after another, or
	with *-f* line by line as they write. *--tag* puts each job's item, name or id
	before its lines. It exits 1 if any of the output is missing.

*results* [*--csv*|*--excel*] [*--sort* _COLUMN_]
	A row for each selected job, with its last line of output. See *tpool-map*(1).

*batches*
	A row for each label, with its jobs by state and an estimate of the time left.
	A batch that lacks jobs shows as incomplete; see *tpool-map*(1).

*status*
	Each pool's workers and queue, anything that keeps it from working, and how much
	of each resource is in use. It also shows who is next, how each resource is
	enforced, which GPUs were found, users' caps, and a drain.

*top*
	Charts of each pool's workers, busy workers and queue, with throughput,
	waiting time and the running jobs. *-d* (*--interval*) _DURATION_ sets the
	time between samples, and q quits.

*usage* [_PERIOD_]
	What each user has reserved and used, over all attempts. *clean* does not erase it.
	You see your own, or everyone's as the admin or with *show_jobs = all*. A _PERIOD_
	is today, last week, last month, november, 2027-03 or 2027. Or give *--since* _TIME_
	and *--until* _TIME_; usage is kept by the hour. *--by* pool or day changes what has
	a row, *--user* _NAME_ keeps one user's jobs, and *--csv* is for a spreadsheet.

	GPU and CPU are time reserved, and MEMORY is the mean for a job. USED is what all
	jobs used, also those that reserved nothing, and IDLE the share of the reservations
	that went unused. GPUs count there only
	where nvidia-smi has read them. At a terminal, bars follow.

*events*
	Each change of a job's state or a pool's size, as it happens. It exits when
	the daemon does, so that no gap goes unseen.

*metrics*
	Gauges, counters and histograms in Prometheus's text format.

With *show_jobs = all* in *tpoold.conf*(5), *list*, *show* and *top* include other
users' jobs, but never their commands, directories or output.

The jobs of a batch keep their rows until you *clean* them. A label's counts also include
its other jobs that have expired (see *keep_finished*). *list*, *results*, *batches* and *wait* say so.

# CHANGING JOBS

A label may stand wherever an id may, as in *tpool wait nightly*. Select jobs by those,
or with *--pool* (*-p*), *--label*, *--state* _STATES_, *--where* _COLUMN_=_VALUE_, *--user*
_NAME_, *--since* _TIME_ and *--all* (*-a*). *--since* goes by the time of submission, and
takes 2h, 9:00, yesterday, monday or 2027-03-01. Users change only their own jobs.
The admin too reaches only their own, unless they give ids or *--user*; *--user all* is everyone.

The states are *waiting* (for a time, a job or a release), *held* (waiting for a
release), *queued* and *running*; and the final *succeeded*, *failed*, *timed_out*, *cancelled*, *discarded*
(by a full queue), *skipped* and *lost*. An unknown pool is an error, and so
is a label that no job has.

A command exits 1 if it cannot act on a job whose id you gave. But it is no error to
cancel a finished job, to hold a held one, or to release one that is not held.

*wait*
	Wait for jobs to finish, by default for all of yours, or exit 1 after *--timeout*
	_DURATION_. Inside a job it leaves out that job, and those that wait for it. With *--label*, on a terminal,
	it shows progress and the time left. Jobs that had finished before count too, and
	it names the first ten that did not succeed. Without a selection, root is told
	if other users' jobs still run. It exits 1 for the label of an incomplete batch.

	It waits for the jobs that are there when it starts, and says if they leave
	others behind. With *--idle* it goes on until no selected job is unfinished.

*cancel*
	End jobs. Their processes get SIGTERM, and SIGKILL after *kill_grace*.

*requeue*
	End running jobs as *cancel* does, and queue them again under the same ids. That
	uses up no retry and fires no hook. Inside a job, the default is that job,
	and then nothing is printed.

*retry* [_OPTIONS_]
	Run finished jobs again under the same ids. Jobs that were skipped because of
	them come back. Earlier attempts stay readable. If *allow* or a quota keeps
	some from running again, it says so and exits 1. Job options change them
	first: *retry --state failed --memory 16G*. If only some of a selection
	succeeded, it needs *--state*. A job that has expired cannot be retried.

*clean*
	Delete finished jobs and their output. What depends on them is not changed.

*hold*, *release*
	Keep jobs from starting, and let them go. Only the admin can release the admin's hold.

*signal* _SIGNAL_
	Signal every process of running jobs. STOP and CONT freeze and thaw them; a
	timeout runs on meanwhile.

*edit* [_OPTIONS_] [_ID_...] [*--* _CMD_ [_ARG_...]]
	Change jobs that are not running, or the *--timeout* or *--name* of running ones. A job can
	depend only on older jobs. Finished jobs are selected only by id or *--state*.

	For *edit* and *retry*, *--pool* and *--label* select, and *--set-pool* and
	*--set-label* change. After *edit* _ID_ the first two change too. *--set-label*
	replaces all labels, so for a job of a batch it must name the batch's own again.

	Neither command fills in placeholders. To change a batch's command, give the batch
	again with *--resume*.

	If the timeout becomes no longer than the time of *--warn*, the signal comes halfway
	through.

*limit* _LABEL_ _N_|none
	At most _N_ of your jobs with this label run at once, in all pools together.
	The limit is stored, and replaces the *-j* of a batch that has the label. Jobs
	that wait for it do not count against a pool's *queue* when they are submitted.
	The admin may set it for *--user* _NAME_ or all.

*socket*
	Print the daemon's socket. It starts a daemon as *submit* does.

*slurm*
	Print the directory that holds *sbatch* and its kin, to put on your PATH. See
	*tpoold-slurm*(7).

# ADMINISTERING

These are for root and the daemon's own user. Those for a pool take *--pool* _NAME_.

*pause* [_POOL_], *resume* [_POOL_]
	A paused pool starts no job. That lasts across restarts.

*drain* [*--by* _TIME_] [*--requeue*] [*--message* _TEXT_], *undrain*
	In all pools, start only jobs whose timeout ends by _TIME_, or without *--by* none.
	At that time, *--requeue* requeues what still runs; until then, jobs with *--warn* or
	*--preemptible* start too, since they save their work. Users see the message. A drain
	lasts across restarts, until *undrain* or the next *drain*. It prints what now holds.
	A day without a time, such as friday, means 00:00.

*expedite* [*--undo*] [_ID_...]
	Let the selected jobs go before every other, or with *--undo* put them back in line.

*stop*
	Send SIGTERM to your own daemon, and wait until it has gone. If systemd holds its
	socket, the next command starts it again.

*set* _KEY_=_VALUE_...
	Change a pool's settings until the next reload. _KEY_= restores the default.

*reload*
	Have the daemon read its config again, and print what is wrong with it.

*restart* [*--force*] [_POOL_]
	Replace warm handlers, so that they run their new code. A busy one finishes its
	job first, and no job is dropped. If a new one does not start, the old ones stay;
	*--force* does not try that first, as for a model that fills its GPU. Without a pool,
	it is for all pools, and for your own handlers. A pool's *user* may restart it too.
	*reload* has *--force* as well.

*tune*
	Show what other settings would have done, by replaying the pool's past jobs.
	It prints the waits that really happened, its replay of the present settings,
	and its replays with other values of *max*.

	*--since* _DURATION_ is how far to look back, by default 7d. *--try*
	min=2,max=16,policy=adaptive replays those settings. *--wait* _DURATION_ finds
	the smallest settings that keep 95% of waits below that, and prints them for
	tpoold.conf. If there are none, it exits 1.

	Jobs share this machine's CPUs in the replay, and advice stays within its
	memory. Disks, networks, other programs and a handler's start-up time are not
	modelled, and jobs that a full queue refused are not in the history.

# EXIT STATUS

*run* and *submit --follow* exit with the job's code, 128 plus the signal that ended it, 124 on a
timeout, 126 or 127 if it could not be started, and 125 for any other failure. If a
command in the foreground dies of a signal that the daemon has not sent, so does *run*.

The others exit 0; 1 if a job that they waited for did not succeed, or the
request was refused; 2 for wrong usage; 69 with no daemon; and 75 if a full
queue refused or discarded the job.

# SEE ALSO

*tpool-map*(1), *tpool-recipes*(7), *tpoold-resources*(7), *tpoold*(8),
*tpoold.conf*(5), *tpoold-protocol*(7)
