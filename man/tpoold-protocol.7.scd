tpoold-protocol(7)

# NAME

tpoold-protocol - JSON lines for clients and handlers of tpoold

# DESCRIPTION

A client writes one JSON object a line, in UTF-8, to the daemon's UNIX stream
socket. Each request has an *op* and gets one reply, in order, which has *ok* and
the request's *tag*. Lines with *event* may come between replies. Clients ignore
members that they do not know; the daemon refuses them. It takes null as absent,
except in *payload*.

Requests may be pipelined, and take effect in order. A *wait*, a *log* or a
blocked *submit* holds back those after it. Closing the connection withdraws
what is waiting, and cancels no job but one with *foreground*. A client that only half-closes gets all that
it asked for:

```
echo '{"op":"submit","argv":["uname"],"follow":true}' |
    socat -t 60 - UNIX-CONNECT:"$(tpool socket)"
```

The same in Python:

```
import json, socket, subprocess, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(subprocess.check_output(["tpool", "socket"])[:-1])
    request = {"op": "submit", "argv": sys.argv[1:], "follow": True}
    daemon.sendall(json.dumps(request).encode() + b"\\n")
    for line in map(json.loads, daemon.makefile("rb")):
        print(line.get("data", line.get("message", "")), end="")
        if "job" in line or line.get("ok") is False:
            sys.exit(line.get("job", {}).get("state") != "succeeded")
```

Times are Unix seconds, durations are seconds, and sizes are bytes. Bytes that
are not UTF-8 travel as {"base64":"..."} in *argv*, *command*, *cwd*, *stdin*,
*data* and the values of *env*. Blank lines, CRLF, a BOM and a missing last
newline are fine.

A line may have 4 MiB and 200,000 values, nested 2000 deep. Numbers are 64-bit
signed integers and doubles, in payloads too. 3.0 is a whole number.

# ERRORS

A refusal is {"ok":false,"error":_CODE_,"message":_TEXT_}, and the connection
stays usable. The codes are *bad_request*, *too_large*, *not_found* (also for
another user's job; *unknown_id* then names it), *denied*, *queue_full*, *caller_runs* (run it yourself),
*quota*, *storage*, *timeout*, *wrong_state*, *bad_config*, *stopping* and *not_foreground*.

# JOB FIELDS

A job has exactly one of *argv* (a list, run directly), *command* (run by
/bin/sh -c) and *payload* (any JSON, for a handler). *tpool*(1) explains the rest
under the options of the same names.

*handler*
	With *payload*: shell text that starts a handler of the user's own, which has the job's *cwd* and *env*.

*shell*, *parameters*
	With *command*: the words of another shell, where [] is bash if that is installed;
	and the text's $1, $2 and so on.

*pool*, *name*, *labels*, *key*, *unique*
	Strings of 1 to 1024 bytes; *labels* is a list of up to 64. To repeat a
	submission safely after a lost connection, give it a *key*. Other work under
	that key is refused. With *transient* true, neither the key nor a batch
	keeps the job's record past *max_finished*.

*cwd*, *env*, *umask*, *stdin*
	An absolute path; an object that is the whole environment; an octal string;
	up to 2 MiB. The defaults are the user's home (or / if it cannot be
	entered), a login's minimum, 022, and nothing.

*set_env*
	An object of variables that are added to *env*. An edit adds to it.

*tty*, *tty_rows*, *tty_columns*, *tty_modes*
	If true, the job has a terminal of this size (24 by 80), and with these
	settings, written as by *stty -g*.

*stdout_path*, *stderr_path*, *append*
	Paths, which may be relative to *cwd*; and a boolean.

*warn_signal*, *warn_before*
	A signal's name or number, and seconds (60).

*on_failure*, *on_finish*
	Shell text.

*batch*, *columns*
	The one of its *labels* that is its batch's; and an object of strings, the values
	that the batch gave this job.

*timeout*, *linger*, *delay*, *at*, *retry_delay*
	Seconds; *at* is a time, and cannot go with *delay*.

*priority*, *retries*
	Whole numbers: *priority* within a billion of 0, and *retries* from 0 to 10000.

*cpus*, *gpus*, *memory*, *gpu_memory*, *uses*
	*cpus* and *gpus* are numbers, *memory* is bytes or "auto", *gpu_memory* is bytes, and
	*uses* is an object of up to 8 names and counts. A job that could never fit is
	*too_large*, and an unknown name is *bad_request*.

*after*, *after_any*, *after_failure*
	Lists of ids. In the first two, {"label":"a","last_id":9} stands for all of the caller's
	jobs with that label, up to that id, and counts as one dependency.

*hold*, *follow*, *block*, *preemptible*
	Booleans. *hold* waits for *release*. *follow* sends the job's *output* events, and
	last its *job* event. *block* waits for room, whatever the pool's *when_full*.

*requeue*
	If true, the job runs again after a reboot. If false, only *retry* runs it again.

*foreground*
	The client runs the command, and *follow* is implied. At the job's turn it gets a *turn*
	event with a socket, whose use is private to *tpool run*. A job that the daemon has to
	start is *not_foreground*. *submit* and *follow* then take *pipes*, the inodes of the command's
	input and output, or 0 for what is no pipe.

*follow_brief*
	With *follow*: if a job succeeds and none of its output was dropped, its *job*
	event may have only *id*, *state*, *attempt* and a handler's *result*. It is for
	clients that send many jobs without waiting: behind a long queue, the reply to
	*submit* may come 20 ms later, to share a commit.

*follow_limit*
	With *follow*, send only the last attempt's output, when the job ends, and
	only if it has at most so many bytes. Otherwise the *job* event has
	*output_kept*, and the job is not deleted until *forget* or the end of the
	connection; read it with *log*.

# JOB RECORDS

A record has the job's fields, without *env*, *set_env*, *stdin*, *block*, the
terminal's size and modes, and *follow* with its options. It also has
*subject* (for a hook, its job's id or its batch's label), *id*, *user*, *state*,
*attempt*, *submitted_at*, *due_at*, *queued_at*, *started_at*, *finished_at*,
*exit_code*, *signal* (a number), *error*, *result*, *progress*, *cpu_user*, *cpu_system*,
*max_rss* (of its largest process), *peak_memory* (of all together, without mapped files),
*out_of_memory*, *granted* (amounts by resource), *devices*, *stdout_bytes*,
*stderr_bytes*, *truncated*, *leftovers* (processes that were killed after
*linger*), *output_deleted*, *deleted_attempts* (the output of attempts up to this
one is gone) and *attempts* (the results of up to 100 earlier ones). What is not
known is null. Ids and attempts count from 1, and an id is never used again.

It also has *parent* (the job that submitted it), *expired* (only the record is
left, for its key or its batch), *replaced* (by that job), its batch's *id_columns* and its *number* there,
*last_line* (if its output has been deleted), *expedited*, *preempted* (how
often), *frozen* (by SIGSTOP), and *edited* (what it runs has changed since it
ended). *acted_by* and *act* tell of the last thing that someone other than its
owner did to it. An attempt that was requeued is *cancelled*, and its *error*
says why.

*stdout_file* and *stderr_file* are there if its streams went to such files. *cores*
are those that it was confined to. *gpu_busy* (percent) and *gpu_memory_used* are
from the last reading of its GPUs, and *gpu_busy_mean* from all. In *show* and
*list*, a running job also has *pid*, *cpu_time* and *memory_used*, which are at
most about 5 seconds old, and null for a moment at the start.

With *show_jobs* = all, *show* and *list* take *shared*. If that is true, they also
give other users' jobs, but not by a label or a key. Such a record has *shared*,
and only *id*, *user*, *name*, *pool*, *state*, *attempt*, *hold*, *timeout*,
*preemptible*, *expedited*, the resources, *granted*, *devices*, the times and
the *reason*.

# OPS

A selector is *ids*; the filters *pool*, *label*, *user*, *since* (a time of
submission), *where* (an object of cells), *call* and *state* (one or a list, in which *held* may stand); or *all*, which
means the caller's own jobs. They narrow each other, and *except* leaves out one
id. The admin acts on other users' jobs by *ids*, or by *user*, which may be "all". An op that takes a selector needs one. An unknown pool or user is *not_found*.
*wait*, *retry* and *edit* take a job that was replaced only by its id or its label.

Jobs that retention has deleted are still counted under their labels. For a label,
*wait* and *batches* have them in *counts*. These two and *list* also give them
alone, by state, as *expired*. A reply has *batch* if the label is a batch's, which may have no jobs.

*hello*
	Gives *version*, *protocol* (1) and *store_id*. While that is the same, so
	are the ids. With *descriptors* true, a large *output* event on this connection
	has *size* instead of *data*, and the output's file is passed with it, or
	before it, as SCM_RIGHTS. Read so many bytes from *offset*.

*submit*
	Takes job fields. Gives *id*, *state* and *pool*; *duplicate* if a *key* or
	*unique* matched; and *discarded*, the id of a job that had to make room.
	With *stdin_size*, so many plain bytes follow the line's newline, up to 32 MiB,
	and are the job's input. The reply has a *reason* if a drain, a cap or its pool's
	state keeps the job from starting. With *dry_run* true, it only checks the job against
	the pool, the budget and the caps, and *count* such jobs against the quota.

	A job with a *batch* needs an *item*, which is text, and may have a *number* and a *call*, a
	random number for all that one client submits. With *resume* true, the item's job is
	judged as *tpool-map*(1) says. *changed_at* is the last change of what it reads or
	of the labels that it waits for, and *missing_at* is when a file that it makes was
	missing. *force* replaces any job, and *keep_failure* keeps one that failed. A job of
	the same call always stands. The reply has *duplicate*, and *kept* unless it is that
	call's own; or the id that it *replaces*, and the *cause*.

*defaults*
	Takes job fields for this connection's later submissions, in place of any
	earlier defaults.

*show*
	Takes *id*, or the *key* of one of your jobs; and *with_stdin*, to have its *stdin* too. Gives *job*, with the *reason* why it is not running yet, and
	*expected_at*, the time when the resources that it waits for should be free.

*list*
	Takes an optional selector, *key_prefix*, *after_id*, *limit* (at most 1000)
	and *order* (id, newest or finished). Gives *jobs* and *more*. A page ends at
	4 MiB. Its first 100 jobs that wait for resources or a limit have a *reason*. With
	*last_line* true, each job has its last line of standard output, or *output_missing*;
	and one that failed has *last_error*. With *ids_only*
	true, it gives up to 10,000 *ids* instead of *jobs*; and for a label *expired_ids*,
	which stand for its expired jobs in a new job's dependencies. With *as_lines* true, it gives
	*last_id* and *size*, and the records follow the reply, a line each, in so many
	bytes.

	*only* is a list of up to 64 members, and makes a long listing several times
	quicker. A record then has its *id*, its *state*, and those of the listed members
	that differ from the record before it on the page; before the first, all are
	null. It has no *reason* or *last_line*, and nothing of what a running job uses.

*batches*
	Takes an optional *label*, and *all* for only the caller's own. Gives *more* and *batches*, newest first, each with
	*label*, *user*, *counts* by state, *limit*, *time_left*, *last_id* and *finished_at*.
	With *label* and *all*, *cleaned_at* is when an item was last cleaned.

*batch*
	Takes a batch's own *label*, the other *labels* of its jobs, its *directory* and its *id_columns*. Send it before
	those jobs. Until it is sent again with *complete* true, or the jobs are cleaned,
	*wait*, *list* and *batches* give *incomplete* for each of these labels.

*recall*
	Takes *label*, *id_columns*, *directory* and the *key* of *tpool map*. Send it before a batch is
	given again. Gives the batch's *directory*. Unless that is another, the label's other jobs join
	the batch, and it gives *last_number* and those *id_columns* that all jobs have. An *item* is
	then the cells of those columns, with the byte 0x1f between them.

*limit*
	Takes *label* and *most*; without *most* it removes the limit. With *for_batch*
	true, the limit is forgotten after a day once no job has the label. A user may
	have 100,000 limits. The admin may name a *user*; "all" is each who has an
	unfinished job with the label.

*log*
	Takes *id*, *attempt*, *stream*, *follow*, and *offset* or *tail* (lines).
	Sends *output* events, and then gives *job*.

*follow*
	Takes *id*, *attempt*, *stdout_offset*, *stderr_offset*, *tail*, *follow_limit* and *foreground*.
	Replies at once, and goes on from there as a *submit* with *follow* does.

*input*
	Takes the *id* of the caller's own job with a terminal; *data*, up to 4096 bytes
	to type; and *tty_rows* and *tty_columns*. After *wrong_state*, try again later.

*hook*
	Takes *label*, *on_failure*, *on_finish*, *cwd*, *env*, *set_env*, *umask* and a
	*name* to show for the label. Send it before a batch's jobs, and again after a
	reconnect. Then send it with only *label*, to say that all are submitted. The
	hooks run once no job with the label is unfinished. If the connection closes
	first, the batch has failed after 2 s, or 130 s after a restart, and its counts have
	*incomplete*. The
	hooks run again after a *retry*. A user may have 1000 such batches at once.

*step*
	Takes the *id* of your running job, a *number*, and a *record* of up to 1 KiB. The job's *steps*
	has that under the number, until it holds 32 KiB.

*forget*
	Takes the *id* of a job whose output was kept for this connection.

*wait*
	Takes a selector and *timeout*. Gives *counts* by final state, and with *ids*
	also *jobs*, up to 64 MiB of them. If jobs that they submitted are unfinished,
	*left* is how many. *unneeded* is how many were skipped because a job succeeded.
	*waited* says that not all had finished. A job leaves out those that cannot end before it.

*cancel*, *retry*, *requeue*, *clean*, *hold*, *release*, *signal*
	Take a selector. Give *count*, and *passed_over* with the reason if some jobs
	were refused. *signal* also takes *signal*, a name or a number. *retry* takes
	*changes*, as *edit* does. *clean* forgets the counts of expired
	jobs too, and with *expired_only* true nothing else.

*edit*
	Takes a selector and *changes*, and replies as *cancel* does. Those are job fields
	other than *key*, *unique*, *hold*, *block*, and *follow* with its options. Of a running
	job, only *timeout* and *name* can be changed. Finished jobs are selected only by *ids* or *state*.

*status*
	Gives *tick*, *cpus*, *storage_error*, *show_jobs*, *drain* (as that op takes it, or
	null), *hooks* (how many are *running* and *queued*), *next* (the *id*
	and *user* of each visible job that is first in line), *resources*, *users* and
	*pools*. A resource has *name*, *total*, *used* and the visible *jobs* that hold
	it. CPUs, memory and GPUs have *enforced_by*, as in *tpoold-resources*(7).
	That of the GPUs also has *found_by*, the *error* of nvidia-smi, and *devices*
	with *name*, *model*, *memory*, *used*, *jobs*, *lost* and *taken* (from outside); the
	admin also gets *taken_by*, with *pid* and *user*. *stalls* has the *user*, *cause* and
	number of *jobs* of up to ten groups that wait for a directory or an account. With
	*news*, *lost_with_machine* counts your jobs that a reboot has lost since you last asked.
	If the config has a [user] section, *users* lists each
	visible user with jobs: *user*, that section's keys, and the *running*, *cpus*,
	*memory* and *gpus* that count against them.

	Each visible entry of *own_pools* has *user*, *pool*, *workers*, *busy* and *queued*.
	A pool has its *name*; the
	settings *policy*, *min*, *max*, *queue*, *when_full*, *trim_interval*,
	*keep_alive*, *timeout*, *max_timeout* and *overflow*;
	the counts *workers*, *busy*, *idle*, *queued* and
	*waiting*; the booleans *handler*, *launcher*, *paused* and *removed*; *error*;
	*target* and *limited_by*, if it is adaptive;
	*overload* (why *max_load* or *min_free_memory* lets nothing start);
	and since the daemon's start, jobs *started* and *finished* and seconds
	*waited*.

*events*
	Replies, and then sends *job*, *progress* and *pool* events. A client that falls 32 MiB
	behind is disconnected.

*metrics*
	Gives *text*, in Prometheus's format. The metrics by user are for those whose
	usage the caller may see, and their counters leave out running attempts.

*usage*
	Takes *since* and *until*, which are rounded down to the hour, *user*, and *by*
	(user, pool or day). By day it needs *days*, the times at which up to 10,000 days
	begin. Gives *first_at*, the first hour with any usage, and *usage*, a list. A row
	has *user*, *pool* or *day*; *jobs* and *attempts*, counted where they started;
	*running*; *run_seconds*; and *gpu_seconds*, *cpu_seconds* and *memory_byte_seconds*,
	as reserved. Those three also come with \_used and \_unused. Used memory is an
	attempt's peak, or a running one's present size.

The rest are for root and the daemon's own user.

*pause*, *resume*
	Take *pool*. Here and in *set* and *history*, it is *default* if left out.

*expedite*
	Takes a selector and *undo*, and replies as *cancel* does.

*drain*, *undrain*
	The first takes *by* (a time), *requeue* and *message*, and replaces any drain.

*set*
	Takes *pool*, *values* (config keys to strings) and *dry_run*. Gives *pool*,
	its settings as they then are, and any *warnings*.

*restart*
	Takes an optional *pool*, and *force*. It is also for a pool's *user*. With *own* true, anyone
	may send it, to end the handlers that the connection's *defaults* describe.

*reload*
	Takes *force*. Gives any *warnings*.

*history*
	Takes *pool*, *since* (a duration) and *after_id*. Gives *runs*, *more* and
	*last_id*. A run is a list: the time it was ready, its wait, its duration and
	its CPU time, all in microseconds; then peak memory, uid, priority, a number
	for its program, its timeout, and what it was granted.

# EVENTS

```
{"event":"output","id":7,"attempt":1,"stream":"stdout","offset":0,"data":"hi"}
{"event":"job","job":{"id":7,"state":"succeeded","exit_code":0}}
{"event":"progress","id":7,"progress":"3 of 9"}
{"event":"pool","pool":"default","reason":"double","from":2,"to":4,"at":1.8e9}
```

An *output* event has *error* instead of *data* if the output cannot be
read whole. For a job's own file it has *file*, which the client reads itself: the *path*; the
*start* and *end* of what the attempt wrote, from which *offset* counts; *growing*, if there may
be more by now; its *inode* and a *checksum*, as text; and any *tail* that was asked for. A *job* event has the whole record.
A pool's *reason* is *double*, *step*,
*core*, *queue_full*, *trim*, *keep_alive*, *config*, *resources* or *adapt*.

# HANDLERS

A handler reads a line such as {"id":7,"attempt":1,"payload":...} from standard
input, and answers with one line of at most 4 MiB: {"id":7,"result":...} or
{"id":7,"error":"..."}. With "final":true beside an error, the job is not
retried. It must flush, and print nothing else there. Its standard
error during a job is that job's. The end of its input tells it to exit.

Before its answer it may print lines such as {"id":7,"progress":...}. Up to ten a second are
passed on, also to those who follow the job. A value above 287 bytes is cut short, as a string.
In a pool with *ready* it first prints {"ready":true}; elsewhere that line is passed over.

A handler's job has the handler's CPU time in *cpu_user*, and no *max_rss*.

# SEE ALSO

*tpoold*(8), *tpool*(1), *tpoold.conf*(5)
