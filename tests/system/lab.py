"""A machine that several users share."""
from accounts import GROUP

MACHINE = "max = 8\nkill_grace = 30s\n[pool b]\nmax = 8\n[machine]\ncpus = 8\nmemory = 8G\ngpus = 0,1,2,3\nskip_busy_gpus = no\n"


def reload(d, pools, **keys):
    d.reload(pools, socket_group=GROUP.gr_name, **keys)


def submit(c, gate, **fields):
    return c.ok("submit", argv=gate.argv, **fields)["id"]


def running(d):
    return [job["id"] for job in d.jobs(state="running")]
