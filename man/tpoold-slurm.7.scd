tpoold-slurm(7)

# NAME

tpoold-slurm - sbatch, srun and Slurm's other commands, for tpoold

# SYNOPSIS

```
export PATH=$(tpool slurm):$PATH
sbatch --array 1-100%8 --gres gpu:1 train.sh
squeue
```

# DESCRIPTION

tpoold has its own *sbatch*, *srun*, *salloc*, *squeue*, *sacct*, *scancel*, *sinfo* and
*scontrol*, and a little of *sacctmgr* and *sshare*. A batch script runs as it is if it needs
one machine, and only programs that are on it. The commands follow Slurm 22.05,
whose manual is their reference. This page says what differs.

Some tools choose Slurm merely because *srun* is on PATH, so the commands are there
only if you ask. *tpool slurm* prints their directory. The package tpoold-slurm
links them into /usr/bin for everyone, and cannot be installed beside
slurm-client. Their own jobs always find them.

Their jobs are ordinary jobs, with the same ids. *tpool* shows them, caps and
*tpool usage* count them, and *squeue* and *sacct* show the jobs of *tpool*, other than
hooks.

```
In Slurm          Here
the nodes         this machine, with the budget as its size
a partition       a pool; an unknown one is the default pool
an array          jobs with the label slurm-array-ID
--licenses        named resources; unknown ones are ignored
--gres            GPUs, whatever type is named; otherwise as --licenses
an account, a QOS words to show and to select by
--nice            priority among your own jobs
```

The commands find or start a daemon as *tpool*(1) does. They ride out its restart,
and submit nothing twice. If *TPOOL_SOCKET* names a socket that is down, they try
for 10 seconds, or inside a job for two minutes.

A pool's *launcher* never uses this *srun*. The daemon passes over it in PATH, and if
the launcher reaches it in another way, it refuses to run.

# ALL COMMANDS

Each option is of one of three kinds. It works; or it is ignored, because it means
nothing on one machine; or it is refused with the cause. *--help* lists them, with
their letters. A note about an ignored option is printed only if standard error is
a terminal. The words of error messages are not Slurm's.

*Work*
	*--help*, *--version*

*Ignored*
	*--clusters*, *--verbose*

# SBATCH, SRUN AND SALLOC

*Work*
	*--account*, *--begin*, *--chdir*, *--comment*, *--cpus-per-gpu*, *--cpus-per-task*,
	*--dependency*, *--error*, *--exclusive*, *--export*, *--gpus*, *--gpus-per-node*,
	*--gpus-per-task*, *--gres*, *--hold*, *--input*, *--job-name*, *--licenses*,
	*--mail-type*, *--mail-user*, *--mem*, *--mem-per-cpu*, *--mem-per-gpu*, *--mincpus*,
	*--nice*, *--nodes*, *--ntasks*, *--ntasks-per-gpu*, *--ntasks-per-node*,
	*--open-mode*, *--output*, *--overcommit*, *--partition*, *--qos*, *--quiet*,
	*--signal*, *--time*, *--cores-per-socket*, *--extra-node-info*, *--gpu-bind*,
	*--oom-kill-step*, *--sockets-per-node*, *--threads-per-core*

*Ignored*
	*--acctg-freq*, *--cluster-constraint*, *--constraint*, *--contiguous*,
	*--core-spec*, *--cpu-freq*, *--delay-boot*, *--distribution*,
	*--exclude*, *--extra*, *--gpu-freq*, *--gres-flags*,
	*--hint*, *--mcs-label*, *--mem-bind*, *--network*, *--no-kill*, *--nodefile*,
	*--nodelist*, *--ntasks-per-core*, *--ntasks-per-socket*, *--oversubscribe*,
	*--prefer*, *--priority*, *--profile*, *--propagate*, *--reservation*,
	*--resv-ports*, *--segment*, *--spread-job*, *--stepmgr*, *--switches*, *--thread-spec*,
	*--time-min*, *--tmp*, *--use-min-nodes*, *--wckey*

*Refused*
	*--bb*, *--container*, *--deadline*, *--gpus-per-socket*, *--reboot*, *--test-only*,
	*--tres-bind*, *--tres-per-task*, *--uid*

A job has one CPU for each task, and no GPU unless it asks. It has a limit on
memory only if it or its pool names one. *--mem=0* takes all the budget's
memory. *--exclusive* takes all its CPUs, and as many GPUs as your cap allows. Out of memory,
the largest process is killed. *--nodes* must allow 1, unless there is one task, and a job has at most 512 tasks.

*--dependency* takes *afterok*, *afterany*, *afternotok*, *aftercorr* and *singleton*. A
job whose dependency can no longer be met is CANCELLED at once. These are refused:
an unknown job; another user's; *after* for a job that has not started, or with +_TIME_;
*afternotok* for a whole array; and alternatives with a question mark.

The tasks of an array that *keep_finished* or *max_finished* has deleted still count
in a dependency on it, but not those that *tpool clean* has. With *aftercorr*, a
task whose index the other array lacks waits for all of that array to succeed.

*--mail-type* runs *mail*(1), if that is on your PATH. END, FAIL and TIME_LIMIT are
hooks, and BEGIN and REQUEUE are sent as the job starts. Other types send nothing.
FAIL is not sent for a cancelled job.

*--signal* comes at its exact time, or halfway if it is not shorter than the time
limit. In *tpool show* it is URG (23), which the job's first process turns
into the one that you named.

A job has a private directory in /tmp as *SLURM_TMPDIR*, and as *TMPDIR* unless you have set
that. It goes when the job ends; after a SIGKILL, when your next job starts. Unless you have set
it, *OMP_NUM_THREADS* is the job's CPUs, and in a step those of one task. The job
also gets these variables:

```
Always          SLURM_ + JOB_ID JOBID JOB_NAME JOB_USER JOB_UID JOB_GID
                JOB_PARTITION CLUSTER_NAME SUBMIT_DIR SUBMIT_HOST
                JOB_NODELIST NODELIST JOB_NUM_NODES NNODES NODEID PROCID
                LOCALID GTIDS TASK_PID TASKS_PER_NODE CPUS_ON_NODE
                JOB_CPUS_PER_NODE; and SLURMD_NODENAME
If asked for    NTASKS NPROCS NTASKS_PER_NODE NTASKS_PER_GPU CPUS_PER_TASK
                CPUS_PER_GPU MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU GPUS
                GPUS_PER_NODE GPUS_PER_TASK GPUS_ON_NODE JOB_GPUS
                JOB_ACCOUNT JOB_QOS JOB_DEPENDENCY JOB_END_TIME OPEN_MODE
In an array     ARRAY_JOB_ID, and ARRAY_TASK_ + ID COUNT MIN MAX STEP
In a step       STEP_ID STEPID STEP_NODELIST STEP_NUM_NODES STEP_NUM_TASKS
                STEP_TASKS_PER_NODE LAUNCH_NODE_IPADDR
After a requeue RESTART_COUNT
```

If *tpool edit* or *tpool retry* changes the job, CPUS_ON_NODE, JOB_CPUS_PER_NODE,
MEM_PER_NODE, GPUS_ON_NODE, JOB_GPUS, JOB_PARTITION and JOB_END_TIME follow. The
variables of other options keep the values that were submitted.

# SBATCH

*Work*
	*--array*, *--get-user-env*, *--no-requeue*, *--parsable*, *--requeue*, *--wait*, *--wrap*

*Ignored*
	*--batch*, *--ignore-pbs*, *--kill-on-invalid-dep*,
	*--wait-all-nodes*

*Refused*
	*--export-file*

The script may have 2 MiB. Only #SBATCH lines are directives; #PBS and #BSUB lines
are comments. The command line beats *SBATCH\_* variables, which beat directives,
also between *--mem* and *--mem-per-cpu*. With *--export* without ALL, the script starts from
a login bash.
What it leaves running is killed when it ends.

Missing directories of *--output* and *--error* are made. A job that is requeued
always appends to its files. Nothing is added to them when a job is cancelled or
runs out of time; *sacct* tells. Slurm runs a job in /tmp if it cannot enter
*--chdir*; here that is an error.

A job with *--no-requeue* cannot be requeued, and its pool's *retries* do not apply. A
drain or a preemption cancels it, and a reboot loses it. *tpool retry* does run it again.

An array's indexes go up to 1000000, and its id is that of its first task. One that
is larger than *max_jobs_per_user* allows is refused at once. Its tasks are held until all are stored. If one is refused, or *sbatch* is interrupted,
none is left. If *sbatch* is killed outright, or interrupted while the daemon is
away, those so far stay held. A pool's *queue* does not limit an array.

# SRUN

*Work*
	*--exact*, *--jobid*, *--kill-on-bad-exit*, *--label*, *--mpi*, *--overlap*, *--pty*,
	*--unbuffered*, *--wait*

*Ignored*
	*--accel-bind*, *--cpu-bind*, *--disable-status*, *--preserve-env*, *--quit-on-interrupt*,
	*--relative*, *--slurmd-debug*, *--threads*, *--wait-for-children*, *--x11*

*Refused*
	*--external-launcher*, *--immediate*, *--multi-prog*, *--prolog*

Inside a job, a step waits until the CPUs, memory and GPUs that it asks for are free in the
job. It takes no more than that, so steps run side by side sooner than on Slurm. A step that asks for
GPUs sees only its own, and with *--gpus-per-task* so does each task; any other sees all the job's.
In a job of *tpool*, steps do not wait. A signal that is sent to *srun* goes to its tasks.

Several tasks are MPI ranks if *--mpi* says so, or if the command, or the script that it is, names a
program that loads an MPI library or uses mpi4py. That MPI's *mpiexec* starts them, so *--label* and %t are refused. For
a program that is hidden deeper, give *--mpi=pmi2*, and have the right *mpiexec* on PATH.

A step with *--jobid* has the variables and the cards of that job of yours, and gets SIGHUP when
it ends. It does not count toward the job's memory.
It empties its *--output* and *--error*, also after a requeue, unless it or *sbatch*
was given *--open-mode=append*. A step that asks for more than its job has is refused.

Outside a job it is *tpool run*, so the tasks have its input and its terminal, and
end if it is killed. Where the daemon has to start the job, *--pty* is *--tty*.

# SALLOC

*Ignored*
	*--bell*, *--kill-command*, *--wait-all-nodes*, *--x11*

*Refused*
	*--immediate*, *--no-shell*

It is *tpool run* of the command, or of your shell, in which *srun* starts steps.

# SQUEUE

*Work*
	*--account*, *--array*, *--format*, *--Format*, *--jobs*, *--long*, *--me*, *--name*,
	*--noconvert*, *--nodelist*, *--noheader*, *--partition*, *--qos*, *--sort*,
	*--start*, *--states*, *--user*

*Ignored*
	*--all*, *--array-unique*, *--federation*, *--hide*, *--local*, *--only-job-state*,
	*--priority*, *--sibling*

*Refused*
	*--iterate*, *--json*, *--licenses*, *--reservation*, *--steps*

A job that waits for a worker, a resource or a cap has the reason Resources;
*tpool show* says more. *--jobs* fails for a job that finished over 5 minutes ago.
An empty *--user* selects everyone. *--partition* also finds the jobs that named it
and went to the default pool. With *show_jobs* = all, other users' array tasks are
shown as single jobs. The fields are:

Account (%a), ArrayJobID (%F), ArrayTaskID (%K), BatchHost (%B), Cluster,
Command (%o), Comment (%k), cpus-per-task, Dependency (%E), EligibleTime,
EndTime (%e), exit_code, Feature (%f), Gres, JobArrayID (%i), JobID (%A),
MinCPUs (%c), MinMemory (%m), MinTmpDisk (%d), Name (%j), Nice (%y),
NodeList (%N), NumCPUs (%C), NumNodes (%D), NumTasks, Partition (%P),
PendingTime, Priority (%p), PriorityLong (%Q), QOS (%q), Reason (%r),
ReasonList (%R), ReqNodes (%n), Requeue, Reservation (%v), RestartCnt,
SchedNodes (%Y), StartTime (%S), State (%T), StateCompact (%t), StdErr, StdOut,
SubmitTime (%V), TimeLeft (%L), TimeLimit (%l), TimeUsed (%M), tres-alloc,
tres-per-node (%b), UserID (%U), UserName (%u), WorkDir (%Z).

# SACCT

*Work*
	*--account*, *--allocations*, *--allusers*, *--array*, *--brief*, *--delimiter*,
	*--duplicates*, *--endtime*, *--format*, *--helpformat*, *--jobs*, *--long*, *--me*,
	*--name*, *--noconvert*, *--nodelist*, *--noheader*, *--parsable*, *--parsable2*,
	*--partition*, *--qos*, *--starttime*, *--state*, *--units*, *--user*

*Ignored*
	*--allclusters*, *--federation*, *--local*

*Refused*
	*--batch-script*, *--json*, *--truncate*

The batch script's line has the whole job's MaxRSS and CPU times, and so has the job's with
*--allocations*. About the first 200 steps of a job have lines. An array's own JobIDRaw is its last
task's, and its first task has its name there, such as 37_0. In all reports, Slurm's other columns are empty.
A job is RUNNING until its processes have ended, also after *scancel*. A job that
*tpool* calls lost is NODE_FAIL, and one that is skipped or discarded is CANCELLED.
Averages, virtual memory and disk traffic are not measured, and are empty. The
fields are:

Account, AllocCPUS, AllocNodes, AllocTRES, AveCPU, AveDiskRead, AveDiskWrite,
AveRSS, AveVMSize, Cluster, Comment, CPUTime, CPUTimeRAW, Elapsed, ElapsedRaw,
Eligible, End, ExitCode, JobID, JobIDRaw, JobName, MaxDiskRead, MaxDiskWrite,
MaxRSS, MaxVMSize, NCPUS, NNodes, NodeList, NTasks, Partition, Priority, QOS,
Reason, ReqCPUS, ReqMem, ReqNodes, ReqTRES, Reserved, Planned, Start, State,
Submit, SystemCPU, Timelimit, TimelimitRaw, TotalCPU, UID, User, UserCPU,
WorkDir.

# SCANCEL

*Work*
	*--account*, *--batch*, *--full*, *--me*, *--name*, *--nodelist*, *--partition*,
	*--qos*, *--quiet*, *--signal*, *--state*, *--user*

*Ignored*
	*--ctld*, *--hurry*

*Refused*
	*--interactive*, *--reservation*, *--wckey*

*--signal* reaches the tasks of *srun*, with *--batch* the batch shell, and with *--full*
everything. The first two need the right to signal those processes yourself. A job
of *tpool* gets the signal in all its processes. A step cannot be named. CONT reaches
all of a STOPPED job.

An id that you cannot see is unknown, and is no error. That goes for another user's
job unless *show_jobs* = all, and always for their task's name, such as 37_2.

# SINFO

*Work*
	*--format*, *--Format*, *--list-reasons*, *--long*, *--Node*, *--nodes*,
	*--noheader*, *--partition*, *--sort*, *--states*, *--summarize*

*Ignored*
	*--all*, *--exact*, *--federation*, *--hide*, *--local*, *--noconvert*,
	*--responding*

*Refused*
	*--iterate*, *--json*, *--reservation*

A paused pool is down, and during *tpool drain* the node is draining. Pools that
have a handler are left out. The fields are:

AllocMem, Available (%a), Cluster (%V), Cores (%Y), CPUs (%c), CPUsAlloc,
CPUsLoad (%O), CPUsState (%C), Default, DefaultTime (%L), Disk (%d),
Features (%f), features_act (%b), FreeMem (%e), Gres (%G), GresUsed,
Groups (%g), Memory (%m), NodeAddr (%o), NodeAI (%A), NodeAIOT (%F),
NodeHost (%n), NodeList (%N), Nodes (%D), OverSubscribe (%h), Partition (%P),
PartitionName (%R), PriorityTier (%p), Reason (%E), Root (%r), Size (%s), SocketCoreThread (%z),
Sockets (%X), StateCompact (%t), StateLong (%T), Threads (%Z), Time (%l),
Weight (%w).

# SCONTROL

*Work*
	*--oneliner*, *--quiet*

*Ignored*
	*--all*, *--details*, *--local*

*Refused*
	*--json*

```
scontrol show job|hostnames|config|partition|node [WHICH]
scontrol hold|release|requeue ID...
scontrol update JobId=ID [TimeLimit=[+|-]TIME] [JobName=NAME]
    [Dependency=LIST] [ArrayTaskThrottle=N]
scontrol write batch_script ID [FILE]
scontrol ping
```

*show* prints fewer members than Slurm does. *hold* is for jobs that have not
started. A requeued job may start again at once. Any user may lengthen their job's
time limit, within the rules of *tpoold-resources*(7).

# SACCTMGR

*Work*
	*--noheader*, *--parsable*, *--parsable2*

*Ignored*
	*--associations*

*sbatch* takes any account, and there is no list of them. Snakemake asks for one,
so *sacctmgr list user* prints the accounts of your jobs, and that in
*SBATCH_ACCOUNT*. Set that variable before you give Snakemake a new account.

# SSHARE

*Work*
	*--format*, *--noheader*, *--parsable*, *--parsable2*

*Ignored*
	*--all*, *--associations*, *--Users*

It lists the same accounts as *sacctmgr*, without shares.

# WHAT WAS TESTED

In the source, *./dev test-slurm* runs the transcripts in tests/fixtures/slurm with
Slurm 22.05.8, and *./dev test* runs them with these commands. Both must print the
same, but for ids, times and the words of errors.

*./dev test-clients* runs submitit 1.5.4, dask-jobqueue 0.9.0, Snakemake 7.21,
batchtools 0.9.16, Toil 9.2 with a GPU job, executorlib 1.10 with two ranks, and the *mpirun* of
Open MPI 4.1, each also with the daemon killed in the middle. Nextflow and Snakemake 9 were not run;
only their command lines were.
*./dev test* runs programs of MPICH and Open MPI with *srun*. GPUs were named in the config, and were not real.

# SEE ALSO

*tpool*(1), *tpoold-resources*(7), *tpoold.conf*(5), *tpoold-performance*(7)
