tpool-recipes(7)

# NAME

tpool-recipes - common tasks, and commands for those who know other tools

# A PIPELINE FOR EACH SAMPLE

samples.csv has the columns sample, fastq and threads.

```
tpool sweep --detach --resume trim --csv samples.csv --id sample --reads '{fastq}' --makes 'trim/{sample}' trim {fastq} {sample} &&
tpool sweep --detach --resume align --csv samples.csv --id sample --after-each trim --cpus '{threads}' align {sample} &&
tpool submit --resume merge --after align merge && tpool wait merge
```

A sample that fails skips its own alignment, and the merge. Mend a file, a row or a
command, or add a sample, and give all three lines again, at any moment. They run what
has failed or changed, and what follows from that.

# A JOB THAT SAVES ITS WORK AND GOES ON

Save this as long-job, and make it executable. When it is warned, it ends its step and joins the queue again.

```
#!/bin/sh
trap 'warned=yes' USR1
for step in $(seq "$(cat next 2>/dev/null || echo 1)" 100); do
    train-step "$step" || exit
    echo $((step + 1)) > next
    [ -z "$warned" ] || exec tpool requeue
done
```

```
tpool submit --timeout 12h --warn USR1@5m --output 'runs/%j/log' ./long-job
```

With *--preemptible* it gets the same warning when it has to give way.

# BUILDS AND AGENTS ON ONE MACHINE

Put *tpool run* before each heavy command: in CI scripts, in aliases, and in the
instructions of coding agents. They then take turns, and otherwise work as before.

```
tpool run --cpus 2 --memory auto make -j2
tpool run --cpus 1 --timeout 20m make check
```

*--memory auto* learns what a program needs from its earlier runs. For a port or a device
that only one may use, name it under *[resources]* in tpoold.conf, and give *--use*. A caller
that gives up and kills *tpool*, and not just a shell around it, leaves no job behind. A sandbox needs only the daemon's socket.

# MAKE AND SNAKEMAKE

Each command of the Makefile, or each job of the workflow, becomes a job of tpoold's.

```
make -j6 SHELL=tpool .SHELLFLAGS='run -c'
```

```
snakemake --jobs 6 --cluster-sync 'tpool run --name {rule} --cpus {threads}'
```

That is for Snakemake 7. Later versions have *--cluster-sync* in a plugin.

# A MACHINE FOR A LAB

Install the package, and let each user in.

```
sudo apt install ./tpoold.deb
sudo systemctl start tpoold
sudo adduser ann tpool
```

Put this in /etc/tpoold.conf. Everyone sees who holds the GPUs, nobody gets more
than two, and no job runs for more than two days. CPUs and workers are so many that no GPU job
waits for one; the two caps of 16 should be half of your cores.

```
[daemon]
show_jobs = all
[machine]
cpus = 512
[pool]
max = 512
gpus = 0
max_timeout = 2d
[user]
max_running = 16
max_cpus = 16
max_gpus = 2
```

```
sudo tpool reload
tpool submit --gpus 1 train
tpool submit --gpus 1 --preemptible train    # beyond the cap, while a GPU is idle
id=$(tpool submit --gpus 2 --timeout 4h train)
sudo tpool expedite "$id"                    # if it has to wait, and is urgent
tpool status
sudo tpool drain --by friday --requeue --message 'new disks, back at noon'
sudo tpool undrain
tpool usage this month
```

# RUNNING A JOB REGULARLY

With *--unique*, a slow backup is not joined by the next. For systemd, save
these as backup.service and backup.timer, and enable the timer.

```
[Service]
Type=oneshot
ExecStart=tpool submit --unique backup --retries 3 backup-home
```

```
[Timer]
OnCalendar=daily

[Install]
WantedBy=timers.target
```

For cron, add this line with *crontab -e*:

```
0 3 * * * tpool submit --unique backup --retries 3 backup-home >/dev/null
```

*submit* succeeds once the job is queued, so systemd and cron do not see it fail.
To hear of that, add *--on-failure*, or use *run* in place of *submit*.

A job cannot schedule its own next run under its own *--unique*. It is still
unfinished then, so it gets its own id back, and no new job is made.

# FROM AN APPLICATION

A pool keeps the application's workers warm, and *tpool-python*(7) has both ends. With
this in tpoold.conf, and PYTHONPATH in *env* if the package is the archive's:

```
[pool web]
handler = python3 /srv/app/worker.py
ready = yes
timeout = 2s
user = www-data
allow = www-data
```

worker.py is:

```
import tpool
from app import make_thumbnail
tpool.serve(make_thumbnail)
```

and a request does this, with one *tpool.Client()* for all threads:

```
client.submit(pool="web", payload={"image": name}).result(timeout=30)
```

To deploy, put the new code in place and run *tpool restart web*. No job fails meanwhile.
If the new code does not load, that exits 1 with its error, and the old workers go on.

# COMING FROM TASK-SPOOLER OR PUEUE

```
task-spooler    pueue             tpool
tsp CMD         add CMD           submit CMD
tsp -nf CMD     -                 run CMD
tsp -N 2 CMD    -                 submit --cpus 2 CMD
tsp -D 1 CMD    add -a 1 CMD      submit --after 1 CMD
tsp -m CMD      -                 submit --on-finish 'mail root' CMD
-               send              submit --tty CMD
tsp             status            list
tsp -u 1        switch 1 2        edit 1 --priority 9
-               stash 1           hold 1
-               enqueue 1         release 1
tsp -c 1        follow 1          log -f 1
tsp -w 1        wait 1            wait 1
tsp -k 1        kill 1            cancel 1
-               restart -i 1      retry 1
tsp -S 8        parallel 8        set max=8
tsp -C          clean             clean --all
-               pause --wait      pause
```

pueue also has remote clients, and runs on macOS and Windows.

# COMING FROM GNU PARALLEL

```
parallel                              tpool
CMD {} < list                         map CMD {} < list
CMD ::: a b ::: 1 2                   sweep CMD ::: a b ::: 1 2
CMD {2} {1/.} ::: a b :::+ 1 2        sweep CMD {2} {1/.} ::: a b :::+ 1 2
CMD :::: list                         sweep CMD :::: list
-C, --header : CMD {lr} :::: grid     sweep --csv grid CMD {lr}
'CMD {} | wc' < list                  map -c 'CMD {} | wc' < list
-j 200% -k --tag CMD < list           map -j 200% -k --tag CMD < list
-n 2 CMD < list                       map -n 2 CMD < list
-X CMD < list                         map -X CMD < list
--pipe --block 1M cat < list          map --pipe --block 1M cat < list
--line-buffer CMD < list              map --line-buffer CMD < list
--halt soon,fail=1 CMD < list         map --halt-on-error CMD < list
--joblog l --resume-failed CMD ::: a  sweep --resume l CMD ::: a
--retries 3 --timeout 9 CMD ::: a     sweep --retries 2 --timeout 9 CMD ::: a
'CMD {%}' ::: a                       sweep -c ': {}; CMD $TPOOL_BATCH_SLOT' ::: a
--dry-run CMD ::: a                   sweep --dry-run CMD ::: a
```

For *--load*, *--memfree* and *--delay*, a pool has *max_load*,
*min_free_memory* and *start_rate*. *tpool* has nothing like parallel's ssh
logins, Perl expressions or record separators.

# SEE ALSO

*tpool*(1), *tpool-map*(1)
