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
when it should start. Other users' jobs are counted there but not named. *tpool
status*, *top* and *metrics* show each resource, and which job has which GPU.

# CPUS

*--cpus* reserves CPUs, and may be a fraction. It does not stop a job from using
more. Under the systemd units it also sets the job's CPU weight, so that busy
jobs share the cores in proportion to what they asked for.

The job gets *TPOOL_CPUS*, and *OMP_NUM_THREADS* unless that is set already.

# MEMORY

*--memory* reserves memory, and is a limit on all of the job's processes
together. A job that goes over it is killed, and is *failed* with
*out_of_memory*. It gets the limit, in bytes, in *TPOOL_MEMORY*.

Under the systemd units the kernel enforces the limit, with a cgroup below
tpoold-jobs.service. Elsewhere the job is measured ten times a second, with
shared pages counted once, so it can be over its limit for a moment.

*--memory auto* asks for the largest recent peak of like jobs, plus 15% or 128
MiB, whichever is more. Jobs are alike if they have the same user, program and
request. Before any has ended, it asks for the budget divided by the number of
CPUs. A job that runs out is tried again with twice as much, up to the budget,
and that does not use up its *--retries*.

# GPUS

*--gpus* takes whole devices, or a share of one such as 0.5. Shares are packed
together, so that whole devices stay free. This runs one job on each GPU:

```
ls *.yaml | tpool map --gpus 1 train {}
```

The job gets its devices in *CUDA_VISIBLE_DEVICES*, and their number in
*TPOOL_GPUS*. Nothing stops a job that ignores the variable, or that uses more
than its share. With *--gpus 0* a job sees no device.

NVIDIA's GPUs are found in /proc/driver/nvidia/gpus, and numbered in PCI order.
List any others in *gpus*. Detection has been tested on a made-up directory
tree, and has not met real hardware.

# WHICH JOB GOES NEXT

. The user who has lately used least goes first. Usage is a job's largest share
  of any resource, times seconds, and it halves in 7 days. Priority orders a
  user's own jobs. A job that has waited a day goes before all of these.
. If the first job does not fit, it is promised the earliest time at which it
  will. Up to four jobs that lack different resources each get such a promise.
. Another job may start now if it keeps the promises: it uses only what they do
  not need, or it should end in time. The shortest is tried first, out of each
  user's first 64 kinds of job.
. A job should take the mean of the last two like it, or else of its user's last
  two, and never more than its timeout. With none of these, it is expected never
  to end. A job that has outrun its estimate is expected to take four times as
  long as it has so far.
. Once a promise has been missed, only timeouts are trusted.

So a *--timeout* helps a short job to pass a wide one. Usage and run times are
stored, and outlive a restart.

# HANDLERS AND LAUNCHERS

In a handler's pool, each worker holds the pool's *cpus*, *memory*, *gpus* and
*uses* for as long as its handler lives, and jobs cannot ask for more. An idle
worker above *min* is retired when another job waits for what it holds.

A pool with a *launcher* runs its jobs elsewhere, so it is not charged for CPUs,
memory or GPUs. A job that is too large for this machine goes to such a pool, if
its own names one as *overflow*. *tpoold.conf*(5) shows this for Slurm.

# SEE ALSO

*tpool*(1), *tpoold.conf*(5), *tpoold-performance*(7)
