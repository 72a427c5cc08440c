tpoold-performance(7)

# NAME

tpoold-performance - how fast tpoold is, and how that was measured

# METHOD

*./dev bench* in the source makes these figures. They come from a virtual machine
with 2 AMD EPYC cores, Debian 12 and ext4, where a sync takes 90 to 135 us. No
machine with more cores has been measured.

tpoold and its peer take turns, five times each in the next section and three or five
elsewhere, and every job is checked to have run. A *ratio* is tpoold's time for a job
divided by the peer's, so less is better.
The tables give the median of the ratios, and their range. On another day or
another machine a ratio can move by half. The slow peers get fewer jobs. *sync* is
full, except in the two rows for single calls.

The peers promise less. After *kill -9*, xargs, parallel, task-spooler and gearmand
in memory lose their queue. pueue keeps it, but not a running job's result.
beanstalkd keeps it, and leaves running jobs to you. gearmand with SQLite keeps only
jobs that return no result.

# BESIDE OTHER PROGRAMS

```
Work                     us a job  Peer           Ratio  Range      Aim
10,000 true, pipelined        533  xargs -P2       1.09  0.96-1.15  1.25
10,000 true, map, width 2     554  xargs -P2       1.17  1.03-1.24  1    missed
                                   task-spooler    0.51  0.45-0.63  1
                                   GNU parallel    0.16  0.14-0.19  1
                                   pueue          0.003             1
The same, as a second user    574  xargs -P2       1.16  1.08-1.33  1.05 missed
The same, width 16            496  xargs -P16      0.96  0.91-1.05  0.9  missed
  its busiest thread           29  xargs itself    0.27  0.24-0.28  0.25 missed
tpool submit, in a loop     1,390  tsp             1.39  1.23-1.50  1.1  missed
                                   pueue add       0.52  0.29-0.70  0.33 missed
tpool run true              2,930  tsp -f          1.80  1.71-1.94  1.1  missed
Submitting, 1 client          422  beanstalkd      2.02  1.79-2.43  1.3  missed
  16 clients                   50                  0.33  0.31-0.43  0.33
  256 clients                  24                  0.15  0.14-0.17  0.2
  1 client, pipelined          14                  0.09  0.08-0.11  0.2
Echo through a C handler       79  gearmand        1.97  1.58-2.29  1.3  missed
                                   gearmand+SQLite 0.04             0.1
Python with imports, warm      88  as a command   0.002             0.02
map --cpus 1                  592  plain map       1.03  0.93-1.07  1.1
```

The Python job is a script that imports several libraries. The handler rows use
*follow_brief*, as *tpool map* does. Python's executor has two workers.

```
Work                         Time  Peer           Ratio  Range      Aim
20,000 empty calls, each   163 us  ProcessPool     1.37  0.83-1.48  1.2  missed
                                   Dask            0.07  0.05-0.09  0.3
A new executor's result     67 ms  loky            0.11  0.10-0.14  1.5
100 MB there and back      217 ms  loky            0.27  0.21-0.85  1.5
```

```
Work                      Seconds  Peer           Ratio  Range      Aim
100,000 files, map -X        0.77  xargs -P2       1.19  1.11-3.76  1.5
500 MB, map --pipe gzip      12.2  GNU parallel    0.92  0.88-1.04  1.2
1 GiB of output, --follow     1.2  cat             1.29  1.12-3.27  3
The same, log                0.73  cat             0.72  0.57-0.89  1.5
1 GiB to --output             1.2  a shell's >     1.07  0.80-1.18  1.1
The same, log                0.82  cat             0.87  0.75-0.97  1.5
list --json, 300,000 jobs     3.8  sqlite3 -json   1.05  0.88-1.10  3
```

On many disks a sync takes milliseconds. In these rows every sync is made to take
5 ms, for tpoold and its peer alike:

```
Work                     us a job  Peer           Ratio  Range      Aim
10,000 true, map              579  as usual        0.99  0.92-1.00  1.1
Submitting, 1 client        6,074  beanstalkd      1.08  1.05-1.08  1.3
  16 clients                  744                  0.14  0.13-0.14  0.33
Echo through a C handler      136  gearmand+SQLite 0.003            0.1
```

# WHY SOME AIMS ARE MISSED

*map.* This is where the two cores go at width 2, by *perf*(1):

```
54%  the jobs themselves
21%  the runners: starting each job, with its session, pipes and notes
15%  the daemon
 9%  idle, mostly while both jobs or their runners share one core
 1%  tpool
```

xargs idles too, and its fork costs less than the runner and the daemon together. Apart
from its clone and exec, no call of a runner takes 2% of the whole. A trial in which each
worker had its next job ready took at most 6% less, and such a job would have to be taken
back for every hold, edit or more urgent job.

The daemon spends 172 us of CPU time on such a job. *./dev bench batch_cost* compares that
with another build: it is 0.97 times (0.97 to 1.14) that of the last release of format 3, and
the aim is 0.8. Half is the workers', which read each job from the store and pass it to a runner.

*The busiest thread.* On many cores, a batch can go no faster than the work that cannot be
spread. For xargs that is its own process, with 111 us for a job. For tpoold,
*./dev bench serial_parts* finds 29 us in the writer, 27 in the loop and 14 in *tpool*.
Workers share a database connection only with those on the same core, or with an eighth of
all. Two thirds of the writer's time is SQLite's, for a wide row that is stored, and then
stored again with its result.

*A second user.* Such a job starts as any other does. It also gets its user's groups and a
keyring, and its pipes change owner, which together is about 3% of its cost.

*Single calls.* Over a third of the CPU time of a *tpool submit true* goes to *tpool* as a
process: to starting, loading libc and exiting. With libc linked in too, the ratio
was 1.07. *tpool* is not built so, because it would
miss libc's security updates, and could not rely on its lookups of users. The daemon also
commits twice, for the job and for its result, where tsp stores nothing. *run* also forks twice,
for its keeper and the command, and each waits for the runner. That is a quarter of its time.

*Submitting.* A commit writes several pages of SQLite's, where beanstalkd appends a
few bytes. It is also made by a second thread, so that a slow disk never holds up
other clients. That cost doubles the time when a sync is as quick as here. It
hardly counts when a sync takes 5 ms.

*The C handler.* gearmand passes a job straight to its worker and stores nothing.
tpoold stores the job and its result, and a runner stands between the daemon and the
handler so that the job outlives a crash.

# OTHER CLIENTS

During the rows above, a second process asks for *status* 50 times a second. 99% of
its requests take under 5 ms. The aim is 10 ms, and it is missed where the daemon has
to compete with many jobs for the 2 cores: 26 ms with *map* at width 16, and 32 ms
while a pool grows to 1,000 workers at once.

# SLURM'S COMMANDS

*./dev bench-slurm* makes these figures. Each row is 200 short jobs, in
seconds from the first submission until the last has run. Slurm 22.05.8 has one node,
and ran once in each setting. The tuned one has the keys of Slurm's guide to high
throughput, with no delay in scheduling.

```
                  tpoold  Slurm  tuned  Ratio  Aim
sbatch, in a loop   0.74    272     99  0.007  0.1
As an array         0.54    269     98  0.006  0.1
```

With 100,000 waiting jobs, *sacct -j* takes 3 ms, and the aim is 20 ms. *squeue* takes
0.57 s, or 0.68 s with *--array*, and the aim is 1 s.

# BUILDS THAT SHARE MEMORY

In *./dev bench builders*, eight callers each build this project with
*tpool run --cpus 2 --memory auto*, and there is memory for three. Three run at once, and none
is killed. In one run that took 1.11 times as long as the best fixed width, 2, which misses
the aim of 1.1.

# CONFINED JOBS

In *./dev bench confined*, a *--cpus 1* job computes beside another that spins 16
processes. It takes 9.9 times as long as alone. With *confine* = cpus it takes 1.04
times as long (1.04 to 1.55), and the aim is 1.1.

# LARGE QUEUES

With 1,000,000 jobs queued, submitting one costs 0.98 times what it does with
100,000, and running one 1.06 times. If the jobs have mixed sizes and 20 users, the
ratios are 0.94 and 1.09. *tpool list* takes 17 ms.

After a restart with 1,000,000 queued jobs, the daemon answers in 1.5 s, and the aim is 2 s.
One core checks the whole store, while the other reads every unfinished job.

*--after-each* submits 100,000 items in 13 s, which is 10.3 times the time for 10,000;
the aim is 13. *tpool* peaks at 9 MB.

*./dev bench resuming* gives two steps of 100,000 items again, with the pool paused, and
submits an array of that size after another. Beside each time is its ratio to that for
10,000, which should be at most 13, and the longest wait of another client, which should
be at most 100 ms. The daemon's memory is 1.07 times that without the dependency.

```
All are kept            12.1 s    9.1          19 ms
All are replaced        37.1 s   13.3 missed  100 ms
An array after another  11.7 s   10.4          79 ms
```

The first call after an upgrade, or with other *--id* columns, names a batch's items anew.
That holds up other writes for 1.4 s for each 100,000.

This is a graph of dependent jobs whose root fails. Beside each time is its ratio to
the time for a tenth of the graph, which should be at most 13. Meanwhile, another
client's submission waited for at most 224 ms with the chain, which misses the aim of
100 ms, and 60 ms with the other graph.

```
               Chain of 100,000    1,800,000 edges
Submit           4.6 s    9.6       4.7 s   12.2
Fail the root    2.6 s   10.7       1.0 s    8.8
Retry all       11.3 s   10.3       7.8 s   10.6
Clean            5.6 s   10.5       1.1 s   10.9
```

# CROWDS

*./dev bench crowds* needs root. One job runs, a wide one waits for it, and a crowd
waits behind that. Then 2,000 short jobs go past them all. *Start* is the daemon's CPU
time for each, divided by that with a tenth of the crowd. *Status* is the longest that
another client waits meanwhile. *Change* is the longest *limit* or *set*, with the
*status* after it. *Idle* is the daemon's share of a core while nothing can start.

```
Crowd                        Start  Status  Change  Idle
10,000 limited labels         1.01    2 ms   19 ms  0.11% missed
200 users                     1.01    3 ms    2 ms  0.11% missed
10,000 mixed shapes           1.02    2 ms   31 ms  0.04%
10,000 labels, the same user  1.19    2 ms   21 ms  0.11% missed
10,000 shapes, the same user  0.98    3 ms   31 ms  0.04%
Aim                           1.3    50 ms   50 ms  0.1%
```

The first three crowds belong to other users. Their jobs fit, but would delay the wide
one. The last two belong to the user of the short jobs, and do not fit.

Setting or lifting a limit sorts each kind of job that has the label again, and so does
a change to a pool's *timeout* for each kind in the pool. The idle time goes to the tick,
which checks each user's finished jobs for expiry.

# USAGE

*./dev bench usage* fills the ledger with a year in which each of 100 users has run jobs
in every hour, in one pool or in each of three. The aim for a command is 0.2 s.

```
                         One pool  Three pools
Rows                      876,000    2,628,000
Size of the store         106 MiB      318 MiB
The daemon's start         0.32 s       0.77 s
tpool usage                0.01 s       0.01 s
tpool usage --by pool      0.01 s       0.01 s
tpool usage --by day       0.22 s       0.44 s both missed
tpool metrics              0.01 s       0.03 s
```

A row holds running totals, so a period takes two lookups for each user and pool,
however long it is. *--by day* takes one more for each day on which they had jobs.

# THE DAEMON'S OWN COSTS

*./dev bench costs* measures the CPU time of the daemon's threads, without runners and
jobs. If *BENCH_BASELINE* names a directory with other programs of tpoold, such as the
last release's, the two take turns, and it gives the ratios too.

```
A job that is submitted, run and followed    265 us
The same, with follow_brief                  162 us
```

The ledger is 7% of the writer's instructions, by *valgrind*(1).

# MEMORY

An idle daemon has 7.5 MiB resident. A worker with its runner takes 186 KiB (PSS, of
1,000), and a queued job 298 bytes (of 1,000,000). *tpool map* peaks 30% higher for a
million lines than for a thousand, which misses the aim of 10%.

In *./dev bench unruly*, twenty clients ask for 20 MB of output and read none of it.
Twenty more send *status* for as long as the daemon takes it, and read no reply. Ten send
4 MB of a submission each, and only then end their lines. The daemon peaks at 96 MiB, and
the aim is 128.

# THE ADAPTIVE POLICY

Each row is a batch of real processes, run once with *policy* = adaptive, *min* = 1
and *max* = 256. The best fixed width is found by trying several, and takes about
30 s. Times are divided by that best time. *Busy* is the mean number of busy
workers. The last two columns are the doubling policy, at its defaults and with
*max* = 256; where it is very slow, its time is worked out from its rate.

```
                              Best  Adaptive            Doubling
Work                         width  Time  Aim   Busy   default   256
Jobs that compute                3  1.01  1.1      3       1.0   1.1
Jobs that sleep 0.3 s          256  1.07  1.15   234        61   1.1
Jobs that sleep 20 s           256  1.13  1.25   222        49   1.0
A fifth compute, tenfold spread 32  1.06  1.15    11       2.5   1.0
A server thrashes past 6         6  1.07  1.15     6       1.4   stalls
A server thrashes past 40       41  1.01  1.15    42       8.5   5.4
A server levels off at 10       12  1.03  1.15    12       2.5   1.0
Its limit goes 30, 5, 30        15  0.61  1.3     23       2.4   2.8
Sleep, with the cores full     256  0.99  1.25   214        48   0.9
```

When the limit moves, no fixed width suits the whole batch, so adaptive beats them all.
With jobs of 100 MiB each, in a cgroup with room for eight, it runs seven at once, and
none is killed.

# THE SCHEDULER

*./dev replay* runs a log of real jobs through the scheduler, on a virtual clock. The
log KTH-SP2 of the Parallel Workloads Archive has 11 months of jobs on 100 processors.
Lars Malinowsky gave it to the archive, and Dror Feitelson converted it. For its 28,481
usable jobs, the mean slowdown is 43.7 and the longest wait is 117 hours. A job's
slowdown is its wait and its run time together, divided by its run time or by 10 s if
that is more, and is at least 1.

# TPOOL TUNE

The benchmark records bursts of jobs at *max* 2 and at 8, and has *tune* predict the
mean wait of each from the other. For jobs that sleep it is right within 5%. For jobs
that compute it was out by 8 to 18%, which misses the aim of 15%. The replay assumes
that the cores keep one speed, and on this machine the same work can take half as long
again from one minute to the next. A made-up week of 100,000
jobs takes *tune* 2.04 s, which misses the aim of 2 s.

# SEE ALSO

*tpoold*(8), *tpoold.conf*(5), *tpoold-internals*(7)
