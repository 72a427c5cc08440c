tpoold(8)

# NAME

tpoold - run jobs on pools of workers that size themselves

# SYNOPSIS

*tpoold* [*-c* _FILE_] [*--check* | *--detach*]

# DESCRIPTION

*tpoold* takes jobs over a UNIX socket, stores them, and runs them on pools that
grow under load and shrink when idle. Submit jobs with *tpool*(1), and size the
pools in *tpoold.conf*(5).

It stays in the foreground and logs to standard error. Start it for the whole
machine with *systemctl start tpoold*, for yourself with *systemctl --user start
tpoold*, or let *tpool* start it. With tpoold.socket enabled, the first
client starts it, also after *systemctl stop tpoold*; to keep it stopped, stop
tpoold.socket too. A user's daemon needs *loginctl enable-linger* to outlast their
login.

*-c*, *--config* _FILE_
	Read _FILE_ instead of the default.

*--check*
	Print the effective settings as a valid config file, and exit.

*--detach*
	Go into the background, unless a daemon is running already. Once it is ready,
	print the socket's path; then, for a new daemon, its pid and its log's path.
	The log is tpoold.log in the state directory. At 1 MiB it is renamed to
	tpoold.log.old, and begun again.

*--version*, *-h*, *--help*
	Print the version or the usage.

SIGHUP reloads the config. SIGTERM and SIGINT stop the daemon as *on_stop* says,
and a second one leaves the running jobs at once. It exits 78 for a bad config,
71 if it runs out of memory, 2 for wrong usage, and 1 if it cannot start.

# FILES

```
        root               other users
config  /etc/tpoold.conf   $XDG_CONFIG_HOME/tpoold.conf
socket  /run/tpoold.sock   $XDG_RUNTIME_DIR/tpoold.sock, or in the state
state   /var/lib/tpoold    $XDG_STATE_HOME/tpoold
```

The state directory is private, because environments hold secrets. It has the
SQLite store tpoold.db, the jobs' output, and a journal for each worker. Keep it
on a local disk. A store that is damaged, or from a newer version, is refused and
left as it was; move the whole directory aside to start afresh. An older store is
brought up to date at the start, after which older versions cannot read it.

A store goes back in time if its log is damaged or it is restored from a backup.
The daemon notices when the directory shows later jobs than the store has. It
logs an error, takes a new *store_id*, goes on above the highest id, and moves
output that no job owns to forgotten-output.

# WHAT SURVIVES

*An acknowledged job* is on disk, and reaches a recorded final state. An attempt
starts at most once in a boot. A result is on disk before it is reported, and one
that is not known is *lost*, never a success.

*If the daemon is killed, restarted or upgraded*, running jobs go on, with their
output and their timeouts. The next daemon adopts them and records their true
results. That holds for *systemctl stop* too, unless *on_stop* says otherwise.

*If a job's runner is killed* (tpoold-runner, its parent), the job's processes
are killed, and then it is lost or retried. Under the systemd units each runner
has a cgroup, and nothing escapes. Without one, a process that has left the job's
session, as by *setsid*(2), escapes in this one case.

*If the power fails*, with *sync* = full, no acknowledged job is forgotten. One
that was running is lost or retried, and one that started or ended in the last
moment may run again. Output is not synced, so its end may be missing.

*When a job ends*, none of its processes is left. They get SIGTERM after
*linger*, or at once on a timeout or a cancel, and SIGKILL after *kill_grace*.

*If the disk is nearly full* (below 64 MiB, or an eighth of a small disk) or
read-only, new jobs are refused, and further output is dropped and marked
truncated. Results are kept. Without descriptors or pids, jobs stay queued. The
log says why, and the daemon recovers by itself.

# USERS

Members of the group tpool may use root's daemon: *adduser* _NAME_ *tpool*. A job
runs as its submitter, with that user's groups, unless its pool has a *user*.
Users see and change only their own jobs, and the pools' counts are public. A
daemon that is not root's serves only its own user.

Jobs do not pass through PAM, so its limits and access rules do not apply, and a
user who is locked out still has their queued jobs run.

A job starts in a session of its own, with default signals, descriptors 0 to 2,
and a soft limit of 1024 descriptors. A job of another user has a session keyring
of its own. Shell text ends with *exec* where that changes nothing else, so that
signals reach the program and not a shell around it.

The environment is the submitted one, without systemd's NOTIFY_SOCKET,
INVOCATION_ID, and watchdog and socket variables, and with these:

*TPOOL_JOB_ID*, *TPOOL_ATTEMPT*, *TPOOL_POOL*, *TPOOL_SOCKET*
	Which job it is, and how to reach its daemon.

*TPOOL_SLOT*
	A number from 0 and below *max* that no other running job of the pool has.

# LIMITS

A worker takes one descriptor, and workers leave a quarter of all for clients.
Connections may take half of the daemon's descriptors. A user may have a quarter
of those, and at most 1024; the daemon's own user may have all, and 16 are kept
for it. A user's connections may hold 128 MiB of the daemon's memory (its own
user's, 512 MiB), and past that the largest is closed. A user's jobs may wait for
2,000,000 dependencies in all. *tpoold.conf*(5) has the limits on jobs and disk
space, and *tpoold-protocol*(7) those on a request.

Output reaches a client as JSON, at tens of megabytes a second, so a job that
makes gigabytes should write a file of its own.

It needs Linux 5.9 or later with /proc/_PID_/task/_TID_/children, as
distributions build it, and 5.14 to kill by cgroup.

# PERFORMANCE

These come from one run of *./dev bench* in the source, on a virtual machine with
2 AMD EPYC cores, Debian 12 and ext4, where a sync takes 100 us. Each program
runs five times, in turn, and every job is checked to have run. A ratio is
tpoold's median time for a job over the peer's, so less is better; between runs
it moves by 10 to 50%. The slow peers get fewer jobs. *sync* is full, except
for the two rows of single calls.

```
Work                       us a job  Peer                Ratio  Aim
10,000 true, pipelined          494  xargs -n1 -P2        0.93  1.25
10,000 true, map, width 2       535  xargs -n1 -P2        0.97  0.95 missed
                                     task-spooler         0.46  1
                                     GNU parallel         0.13  1
                                     pueue               0.003  1
10,000 true, map, width 16      489  xargs -n1 -P16       0.91  0.95
                                     task-spooler         0.39  1
                                     GNU parallel         0.14  1
                                     pueue               0.002  1
tpool submit, in a loop       1,594  tsp                  1.20  1.2  missed
                                     pueue add            0.42  0.33 missed
tpool run true                2,557  tsp -f               1.37  1.2  missed
Submitting, 1 client            268  beanstalkd -b -f0    1.91  1.67 missed
  16 clients                     44                       0.32  0.33
  256 clients                    15                       0.11  0.2
  1 client, pipelined           5.2                       0.04  0.2
Echo through a C handler         57  gearmand, SQLite     0.03  0.1
                                     gearmand, in memory  1.37  1    missed
Python with imports, warm        73  as a command        0.002  0.02
```

The peers promise less. After *kill -9*, xargs, parallel, task-spooler and
gearmand in memory lose their queue. pueue keeps it, but not a running job's
result. beanstalkd keeps it, and leaves running jobs to you. gearmand with SQLite
keeps only jobs that return no result.

The misses come from a job's path. It crosses the loop, the store's writer, a
worker's thread and a runner, and each crossing wakes a thread. With more clients
or a wider pool those waits overlap, but a lone call pays for each, and for its
commits. For the C handler, the largest share of the time is SQLite's.

*Memory.* An idle daemon has 5.8 MiB resident. A worker with its runner takes 144
KiB (PSS, of 1,000), and a queued job 219 bytes (of 1,000,000). *tpool map* peaks
2% higher for a million lines than for a thousand.

*A long queue.* With 1,000,000 jobs queued, submitting one costs 1.02 times what
it does with 100,000, and running one 1.12 times. *tpool list* takes 12 ms, and a
restart 2.1 s.

*Other clients.* During all of this, 99% of *status* requests from another
process take under 5 ms, with two misses of the aim of 10 ms. With 16 jobs
competing for the 2 cores it is 19 ms, as the daemon waits for a core too. While
a pool grows to 1,000 workers at once it is 270 ms, as the loop makes the threads.

*tpool tune.* From bursts recorded at *max* 2, it predicts the mean wait at 8, and
the reverse, within 4% for jobs that sleep and 13% for jobs that compute. A made-up
week of 100,000 jobs takes it 0.6 s.

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-protocol*(7), *tpoold-internals*(7)
