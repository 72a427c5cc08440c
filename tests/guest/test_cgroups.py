"""What the kernel enforces under the units. The GPUs are made up: device files without a driver."""
import json

import pytest

JOBS = "/sys/fs/cgroup/system.slice/tpoold-jobs.service"
HOLD = "exec 3<> /run/gate; echo held; read line <&3"
OPEN_GATE = "seq 8 1<> /run/gate"
# The cards' files are numbered against their PCI order. One that may be opened lacks only its driver.
SETUP = r"""useradd -m -G tpool confined
cp /etc/tpoold.conf /tmp/usual.conf
mkfifo -m 666 /run/gate
mount -t tmpfs none /proc/driver
for card in 0 1 2; do
    mkdir -p /proc/driver/nvidia/gpus/$card
    printf "GPU UUID: GPU-$card\nDevice Minor: $((2 - card))\n" > /proc/driver/nvidia/gpus/$card/information
    mknod -m 666 /dev/nvidia$card c 195 $card
done
mknod -m 666 /dev/nvidiactl c 195 255
cat > /usr/local/bin/reach <<'END'
#!/bin/sh
cores() { sed -n 's/Cpus_allowed_list:\t//p' /proc/$$/status; }
first=$(cores)
taskset -pc 0,1 $$ > /dev/null
echo "cores=$first widened=$(cores) variable=${CUDA_VISIBLE_DEVICES-unset} opens=$(
    for n in 0 1 2 ctl; do cat /dev/nvidia$n 2>&1 | grep -q 'No such device' && printf $n; done)"
END
cat > /usr/local/bin/weight <<'END'
#!/bin/sh
cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup | cut -d/ -f1-4)/cpu.weight
cut -d/ -f3 /proc/self/cgroup
END
chmod +x /usr/local/bin/*
systemctl restart tpoold"""
TPOOL = "runuser -u confined -- env -C / tpool"


@pytest.fixture(scope="module", autouse=True)
def cards(guest):
    guest(SETUP)
    yield
    guest("cp /tmp/usual.conf /etc/tpoold.conf; umount /proc/driver; rm /run/gate /dev/nvidia*; systemctl restart tpoold")


@pytest.fixture(autouse=True)
def no_jobs(guest):
    guest("systemctl reset-failed; systemctl start tpoold-jobs tpoold")
    yield
    guest(f"{OPEN_GATE}; tpool wait --all || true")


def configure(guest, text):
    guest(f"cat > /etc/tpoold.conf <<'END'\n[pool]\nmax = 8\n{text}\nEND\nsystemctl reload tpoold")


def enforced_by(guest):
    return [resource["enforced_by"] for resource in json.loads(guest("tpool status --json").splitlines()[0])["resources"]]


def hold(guest, options, then):
    id = guest(f"{TPOOL} submit {options} -c '{HOLD}; {then}'")
    guest.until(f"tpool log {id} | grep held")
    return id


def release(guest, id):
    return guest(f"{OPEN_GATE}; tpool wait {id} 2>/dev/null || true; tpool log {id}").removeprefix("held\n")


def test_every_job_has_its_weight_in_one_unit_from_its_start(guest):
    configure(guest, "[pool meek]\nnice = 10")
    for options, weight in [("", 100), ("--cpus 2", 200), ("--cpus 0.5 --memory 50M", 50), ("", 100),
                            ("--pool meek", 11), ("--pool meek --memory 50M", 11), ("--pool meek --cpus 2", 21)]:
        for run in ["submit --follow"] + ["run"] * ("--cpus" in options):
            assert guest(f"{TPOOL} {run} {options} weight") == f"{weight}\ntpoold-jobs.service", options
    guest(f"{TPOOL} run cat /proc/self/cgroup | cmp - /proc/self/cgroup")
    assert enforced_by(guest) == ["weight", "cgroup", "nothing"]


def test_a_job_reaches_only_its_cores_and_cards(guest):
    configure(guest, "[machine]\nconfine = both")
    assert enforced_by(guest) == ["cpuset", "cgroup", "device filter"]
    first = hold(guest, "--cpus 1 --gpus 1", "reach")
    assert guest(f"{TPOOL} run --cpus 1 --gpus 2 reach") == "cores=1 widened=1 variable=0,1 opens=01ctl"
    assert guest(f"{TPOOL} run --memory 50M reach") == "cores=0-1 widened=0-1 variable= opens=ctl"
    assert guest(f"{TPOOL} run reach") == "cores=0-1 widened=0-1 variable= opens=ctl"
    assert release(guest, first) == "cores=0 widened=0 variable=0 opens=2ctl"
    configure(guest, "")
    for _ in range(2):
        assert guest(f"{TPOOL} run --cpus 1 reach") == "cores=0-1 widened=0-1 variable=unset opens=012ctl"


def test_a_handler_is_confined(guest):
    guest(r"""echo 'while read -r job; do echo "${job%%,*},\"result\":\"$(reach)\"}"; done' > /usr/local/bin/handler""")
    configure(guest, "[pool h]\nhandler = sh /usr/local/bin/handler\nuser = confined\nallow = root\nmin = 0\nmax = 1\n"
                     "cpus = 1\ngpus = 1\n[machine]\nconfine = both")
    assert "cores=0 widened=0 variable=0 opens=2ctl" in guest("tpool run --pool h --payload 1")


def test_a_card_whose_file_is_unknown_has_only_the_variable(guest):
    configure(guest, "[machine]\nconfine = gpus\ngpus = MIG-1234,")
    assert guest(f"{TPOOL} run --gpus 1 reach").endswith("variable=MIG-1234 opens=012ctl")
    assert guest(f"{TPOOL} run reach").endswith("variable= opens=ctl")
    assert enforced_by(guest)[2] == "variable"


@pytest.mark.parametrize("upset", ["systemctl restart tpoold", "systemctl restart tpoold-jobs tpoold",
                                   "systemctl restart tpoold-jobs", "dpkg -i /tpoold.deb"])
def test_limits_outlast(guest, upset):
    configure(guest, "[machine]\nconfine = both")
    id = hold(guest, "--cpus 0.5 --gpus 1 --memory 40M", "reach; weight; cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max")
    guest(f"{upset}; systemctl is-active tpoold-jobs; test $(pgrep -cfx 'sleep infinity') = 1")
    assert guest(f"{TPOOL} run --cpus 1 --gpus 1 reach") == "cores=1 widened=1 variable=0 opens=1ctl"
    assert release(guest, id) == f"cores=0 widened=0 variable=0 opens=2ctl\n50\ntpoold-jobs.service\n{40 << 20}"
    assert enforced_by(guest) == ["cpuset", "cgroup", "device filter"]


def test_the_log_and_status_follow_the_jobs_unit(guest):
    configure(guest, "[machine]\nconfine = both")
    guest("systemctl restart tpoold; systemctl stop tpoold-jobs")
    log = "journalctl _PID=$(systemctl show -P MainPID tpoold)"
    guest.until(f"{log} | grep 'enforcing.* memory.* polling'")
    assert enforced_by(guest) == ["affinity", "polling", "variable"]
    assert guest(f"{TPOOL} run --cpus 1 --gpus 1 reach") == "cores=0 widened=0-1 variable=0 opens=012ctl"
    guest("systemctl start tpoold-jobs")
    guest.until(f"{log} | grep 'enforcing memory has changed from polling to cgroup'")
    assert guest(f"{TPOOL} run --cpus 1 --gpus 1 reach") == "cores=0 widened=0 variable=0 opens=2ctl"


def test_a_job_that_cannot_have_its_cgroup_waits_and_says_why(guest):
    configure(guest, "")
    guest(f"tpool run true; echo 0 > {JOBS}/cgroup.max.descendants")
    try:
        id = guest("tpool submit --memory 50M true")
        guest.until("tpool status | grep 'cannot .*tpoold-jobs.service/runner-'")
        guest("journalctl -u tpoold | grep 'cannot .*tpoold-jobs.service/runner-'")
    finally:
        guest(f"echo max > {JOBS}/cgroup.max.descendants")
    guest(f"tpool wait {id}")


def test_a_releases_jobs_are_adopted_and_their_cgroups_removed(guest):
    configure(guest, "")
    guest("""systemctl stop tpoold.socket tpoold; systemctl stop tpoold-jobs; rm -r /var/lib/tpoold
             dpkg -i --force-confold /released.deb; systemctl start tpoold""")
    limited, plain, lost = hold(guest, "--memory 40M", "tail /dev/zero"), hold(guest, "", "exit 7"), hold(guest, "--memory 40M", "true")
    old = guest(f"ls -d {JOBS}/runner-* {JOBS}/../tpoold.service/runner-*").split()
    assert len(old) >= 5
    guest("dpkg -i --force-confold /tpoold.deb")
    configure(guest, "[machine]\nconfine = both")
    assert guest(f"{TPOOL} run --cpus 1 --gpus 1 reach") == "cores=0 widened=0 variable=0 opens=2ctl"
    job = json.loads(guest(f"tpool show --json {lost}"))
    guest(f"kill -KILL $(ps -o ppid= {job['pid']}); tpool wait {lost}", status=1)
    guest(f"{OPEN_GATE}; tpool wait {limited} {plain}", status=1)
    jobs = [json.loads(guest(f"tpool show --json {id}")) for id in (limited, plain, lost)]
    assert (jobs[0]["out_of_memory"], jobs[1]["exit_code"], jobs[2]["state"]) == (True, 7, "lost")
    # A worker removes its last runner's cgroups when it starts another runner, or is retired.
    configure(guest, "min = 0\nkeep_alive = 1s")
    guest.until(f"! ls -d {' '.join(old)} 2>/dev/null | grep .")
    guest("systemctl restart tpoold-jobs")
