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
socket  /run/tpoold.sock   $XDG_RUNTIME_DIR/tpoold.sock
state   /var/lib/tpoold    $XDG_STATE_HOME/tpoold
```

Without those variables, the config is in ~/.config and the state in ~/.local/state.

A logout empties XDG_RUNTIME_DIR. So unless systemd holds the socket, it is in the
state directory, where *tpool* looks first, and the path above is a link to it.

A state directory belongs to the first machine that uses it, whose name is in its
link _machine_. Where a home is shared, as on NFS, each further machine has
tpoold-_HOST_ beside it, and a *state_dir* that is another machine's is refused.

The state directory is private, because environments hold secrets. It has the
SQLite store tpoold.db, the jobs' output, and a journal for each worker. It is
fastest on a local disk. A store that is damaged, or from a newer version, is refused and
left as it was; move the whole directory aside to start afresh. An older store is
brought up to date at the start, after which older versions cannot read it.

A store goes back in time if its log is damaged or it is restored from a backup.
The daemon notices when the directory shows later jobs than the store has. It
logs an error, takes a new *store_id*, goes on above the highest id, and moves
output that no job owns to forgotten-output.

# WHAT SURVIVES

*Once a job has an id*, it is on disk, and it will reach a recorded final state.
No attempt is started twice, unless the machine has gone down in between. A result
is on disk before it is reported. If a result is not known, the job is *lost*; it
is never called a success.

*If the daemon is killed, restarted or upgraded*, running jobs go on, with their
output and their timeouts. The next daemon adopts them and records their true
results. That holds for *systemctl stop* too, unless *on_stop* says otherwise.

*If a job's runner is killed* (tpoold-runner, its parent), the job's processes
are killed, and then it is lost or retried. Under the systemd units each runner
has a cgroup, and nothing escapes. Without one, a process that has left the job's
session, as by *setsid*(2), escapes in this one case.

*When the machine shuts down*, each job gets its *--warn* signal, then SIGTERM, then
SIGKILL, with *kill_grace* between them, and its output is kept. After the warning it
has the time that it asked for, if that is longer, up to 5 minutes. Under the systemd
units that happens before the network and the mounts go, and also when a user's
systemd stops at their logout; user@.service allows that only its *TimeoutStopSec*. Elsewhere, SIGTERM to a job's runner does it.

*After a reboot*, a job that was running goes back to its place in line if it has
*--warn*, *--preemptible* or retries, or came from *sbatch* without *--no-requeue*.
That uses up no retry. Any other is lost, and *tpool status* tells its user once.

*If the power fails*, with *sync* = full, no acknowledged job is forgotten. One
that started or ended in the last moment may run again. Output is not synced; if
its end is missing, *log* fails.

*If a job's directory is missing*, or its mount does not answer, the job waits, and
so do the others that need it. One is tried every few seconds, which uses up no
retry. A job that has no retries, and is the only one of its user's to wait so, fails after 60 ticks, a minute by default.

*Every attempt* is entered in the ledger of *tpool usage* once, in the commit that
ends it. A lost one counts to within a minute of when it last ran, and a handler only during
its jobs. An upgrade enters the attempts that the store still has.

*When a job ends*, none of its processes is left. They get SIGTERM once they
have idled for *linger*, or at once on a timeout or a cancel, and SIGKILL after *kill_grace*.

*If the disk is nearly full* (below 64 MiB, or an eighth of a small disk) or
read-only, new jobs are refused, and further output is dropped and marked
truncated. Results are kept. Without descriptors or pids, jobs stay queued. The
log says why, and the daemon recovers by itself. A result that the store keeps
refusing is tried again on its own, and holds up no other job.

# USERS

Members of the group tpool may use root's daemon: *adduser* _NAME_ *tpool*. A job
runs as its submitter, with the groups, limits and nice value of the process that
submitted it. A pool with a *user* runs its jobs as that account instead.
Users change only their own jobs, and see only those unless *show_jobs* = all. The
pools' counts are public. A daemon that is not root's serves only its own user.
The answers of another user's handler are parsed with that user's rights. A job's
own output files are read only with the rights that wrote them, by a process that
is killed after 10 seconds.

The *admin* is root, or the daemon's own user. What they do to another user's job
is logged, and its record says so. Its owner cannot undo the admin's hold, the
admin's limit on a label, or a field that the admin has edited. Only the admin can
change what an expedited job runs or asks for, or stop a pool's hook. An expedite
ends with a requeue or the owner's retry. The owner can always cancel a job, signal
its processes, and submit a new one.

Jobs do not pass through PAM, so its access rules do not apply, but the jobs of
an account that is deleted or has expired do not start. They wait, in case it comes
back. A name in the config that no longer exists fails *--check* and a reload; at a
start it stands for nobody.

When a uid comes to have another name, it is taken to be someone new, also after
*usermod -l*. The last user's jobs, output and usage move to an unused uid, under
a name such as alice~1. Only the admin sees those. Their running jobs are killed, and
those that have not started fail.

Unless *tpool run* starts it, a job has a session of its own, with default signals and descriptors 0
to 2. A job of another user has a session keyring
of its own. Shell text ends with *exec* where that changes nothing else, so that
signals reach the program and not a shell around it.

The job gets the environment that was submitted, except for systemd's
NOTIFY_SOCKET, INVOCATION_ID, and watchdog and socket variables. These are added,
and *tpoold-resources*(7) has a few more:

*TPOOL_JOB_ID*, *TPOOL_ATTEMPT*, *TPOOL_POOL*, *TPOOL_SOCKET*
	Which job it is, and how to reach its daemon.

*TPOOL_SLOT*
	A number from 0 and below *max* that no other running job of the pool has.

*TPOOL_BATCH_SLOT*
	For a job under a limit, such as a batch's *-j*, a number from 1 up to that limit
	that no other such job has. For any other job, TPOOL_SLOT plus 1.

*TPOOL_DEADLINE*
	When its timeout will end it, in Unix seconds. An edit does not change this.

A job that is submitted by a job keeps none of what tpoold gave its parent. The
variables that start with TPOOL_GIVEN record what that was.

# LIMITS

These keep one user from using up the daemon:

- Each worker takes one of the daemon's file descriptors. Workers may take up to
  three quarters of them, and connections up to half.
- A user may have a quarter of those connections, and at most 1024. The daemon's
  own user may have all of them, and 16 are kept for that user.
- A user's connections may hold 128 MiB of the daemon's memory, or 512 MiB for its
  own user. Past that, the largest one is closed.
- A client may leave 8 MiB of replies unread, or 256 KiB once its user's
  connections leave 24 MiB in all. Its next request then waits.
- A user's jobs may wait for 2,000,000 dependencies in all.

*tpoold.conf*(5) has the limits on jobs and disk
space, and *tpoold-protocol*(7) those on a request.

# WITHOUT ROOT

*./dev dist* in the source makes an archive that needs only Linux 4.18 and glibc 2.28,
with its locale C.UTF-8. It may be unpacked anywhere. Users and groups come from the
system, and share/doc/tpoold/notices covers the libraries that it holds.

```
export PATH=$PWD/tpoold/bin:$PATH          # tpool, and these pages for man
export PYTHONPATH=$PWD/tpoold/lib/python   # import tpool, in Python 3.9 or later
export PATH=$(tpool slurm):$PATH           # sbatch, if you have no Slurm
```

To upgrade, unpack the new one in the same place, and run *tpool stop; tpool socket*. Running
jobs go on. Do not move it while jobs of *sbatch* are queued, since those name its programs.

To build from a clone instead, install what *REQUIREMENTS* lists, as *./dev deps* does. Then:

```
meson setup build --prefix ~/.local && meson install -C build
~/.local/bin/tpool run uname
```

*./dev test-dist* runs the archive as an ordinary user, in a root that has only a shell and the real
glibc 2.28 of RHEL 8's kin. The old kernel is only imitated: newer system calls fail with
ENOSYS, and /proc lists no children. It has not met a real Linux 4.18.

# REQUIREMENTS

These are the oldest versions that work. Ubuntu 22.04 and Debian 12 have them all.

- Linux 4.18. Killing by cgroup needs 5.14. Without /proc/_PID_/task/_TID_/children, as
  in some sandboxes, each look at a job's processes reads all of /proc.
- glibc 2.28, SQLite 3.37 with its JSON functions, libevent 2.1, Jansson 2.13 and
  inih 53, with or without Debian's patch.
- libsystemd, libcsv, libsmartcols and ncurses. systemd need not be running.
- For the kernel to enforce limits: systemd with cgroup v2 alone, the unified
  hierarchy. User units get CPU weights only from systemd 252, which Ubuntu 22.04
  lacks.
- To build: Meson 0.61, Ninja 1.10, scdoc and the headers of libbsd. If there are
  static builds of Jansson and libresolv, *tpool* takes those and starts sooner, unless
  Meson is given -Dstatic_client_libraries=false.

*./dev test-oldest* in the source runs the tests with that SQLite and that Ninja, on the
imitated kernel.

Where time_t has 32 bits, *--at* takes no time from 2038 on.

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-resources*(7), *tpoold-performance*(7),
*tpoold-protocol*(7), *tpoold-internals*(7)
