tpoold(8)

# NAME

tpoold - run jobs on pools of workers that size themselves

# SYNOPSIS

*tpoold* [*-c* _FILE_] [*--check*]

# DESCRIPTION

*tpoold* takes jobs over a UNIX socket, stores them, and runs them on pools that
grow under load and shrink when idle. Submit jobs with *tpool*(1), and size the
pools in *tpoold.conf*(5).

It stays in the foreground and logs to standard error. Start it for the whole
machine with *systemctl start tpoold*, for yourself with *systemctl --user start
tpoold*, or without systemd as *tpoold &*. With tpoold.socket enabled, the first
client starts it. A user's daemon needs *loginctl enable-linger* to outlast their
login.

*-c*, *--config* _FILE_
	Read _FILE_ instead of the default.

*--check*
	Print the effective settings as a valid config file, and exit.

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
left as it was; move the whole directory aside to start afresh.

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

*When a job ends*, times out or is cancelled, none of its processes is left: they
get SIGTERM, and SIGKILL after *kill_grace*.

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
and a soft limit of 1024 descriptors. Its environment is the submitted one, and:

*TPOOL_JOB_ID*, *TPOOL_ATTEMPT*, *TPOOL_POOL*, *TPOOL_SOCKET*
	Which job it is, and how to reach its daemon.

*TPOOL_SLOT*
	The lowest number, from 0, that no other worker of the pool had when this one
	was made.

# LIMITS

Connections may take half of the daemon's descriptors. A user may have a quarter
of those, and at most 1024; the daemon's own user may have all, and 16 are kept
for it. A user's connections may hold 128 MiB of the daemon's memory (its own
user's, 512 MiB), and past that the largest is closed. A user's jobs may wait for
2,000,000 dependencies in all. *tpoold.conf*(5) has the limits on jobs and disk
space, and *tpoold-protocol*(7) those on a request.

It needs Linux 5.9 or later with /proc/_PID_/task/_TID_/children, as
distributions build it, and 5.14 to kill by cgroup.

# PERFORMANCE

FIGURES

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-protocol*(7), *tpoold-internals*(7)
