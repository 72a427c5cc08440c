"""The package under a real systemd. The tests share one guest."""
import json
import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
MAIN_PID = "$(systemctl show -P MainPID tpoold)"


@pytest.fixture(autouse=True)
def running(guest):
    guest("systemctl reset-failed; systemctl start tpoold")


def show(guest, id):
    return json.loads(guest(f"tpool show --json {id}"))


def start_job(guest, command, options=""):
    id = guest(f"rm -f /tmp/go /tmp/started; tpool submit {options} -c 'touch /tmp/started; {command}'")
    guest.until("test -e /tmp/started")
    return id


def test_start_and_status_line(guest):
    assert guest("systemctl stop tpoold.socket; systemctl start tpoold; tpool run uname") == "Linux"
    guest.until("systemctl show -P StatusText tpoold | grep 'default: . workers, 0 busy'")


def test_socket_activation(guest):
    guest("systemctl stop tpoold.service")
    assert guest("systemctl is-active tpoold", status=3) == "inactive"
    assert guest("tpool run echo woken; systemctl is-active tpoold") == "woken\nactive"


def test_reload_with_a_good_and_a_bad_file(guest):
    guest("sed -i 's/^#max = .*/max = 7/' /etc/tpoold.conf; systemctl reload tpoold")
    guest("sed -i 's/^max = 7/max = lots/' /etc/tpoold.conf; systemctl reload tpoold", status=1)
    guest.until("journalctl -u tpoold | grep '/etc/tpoold.conf:[0-9]*: '")
    assert '"max":7' in guest("sed -i 's/^max = lots/max = 7/' /etc/tpoold.conf; tpool status --json")


@pytest.mark.parametrize("upset", ["systemctl restart tpoold", "dpkg -i /tpoold.deb", f"kill -KILL {MAIN_PID}",
                                   f"kill -STOP {MAIN_PID}"], ids=["restart", "upgrade", "kill", "watchdog"])
@pytest.mark.parametrize("options", ["", "--memory 50M --cpus 1"], ids=["plain", "limited"])
def test_a_running_job_outlives_the_daemon(guest, upset, options):
    id = start_job(guest, "echo before; until [ -e /tmp/go ]; do sleep 0.2; done; echo after; exit 7", options)
    old = guest(f"echo {MAIN_PID}")
    guest(upset)
    guest.until(f"systemctl is-active tpoold && [ {MAIN_PID} != {old} ]")
    assert show(guest, id)["state"] == "running"
    assert guest(f"touch /tmp/go; tpool log -f {id}") == "before\nafter"
    assert (show(guest, id)["exit_code"], show(guest, id)["attempt"]) == (7, 1)


def test_an_upgrade_leaves_the_daemon_running_if_the_config_is_refused(guest):
    old = guest(f"echo {MAIN_PID}")
    said = guest("printf '[machine]\\ngpus = 4\\n' >> /etc/tpoold.conf; dpkg -i /tpoold.deb 2>&1; sed -i '$d' /etc/tpoold.conf")
    assert "count or an index" in said and "was not restarted" in said
    assert guest(f"tpool run echo {MAIN_PID}") == old


def test_a_job_killed_for_memory_leaves_the_service_up(guest):
    before = guest(f"echo {MAIN_PID}")
    # The OOM killer is called by hand. Left alone, the guest may thrash until every watchdog fires.
    guest("mkfifo /tmp/zeroes; tpool submit --follow tail /tmp/zeroes & exec 3> /tmp/zeroes; head -c 300M /dev/zero >&3\n"
          "echo f > /proc/sysrq-trigger; wait $!", status=137)
    assert "Out of memory" in guest("dmesg | tail")
    assert guest(f"tpool run true; echo {MAIN_PID}") == before


def check_memory_limit(guest, tpool, run):
    runner, limit = guest(f"""{tpool} {run} --memory 40M -c 'echo $PPID $(cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max)
                              tail /dev/zero' 2>/dev/null""", status=137).split()
    job = json.loads(guest(f"kill -0 {runner if 'follow' in run else '$$'}; {tpool} show --json"))
    assert (int(limit), job["state"], job["out_of_memory"]) == (40 << 20, "failed", True)


@pytest.mark.parametrize("run", ["run", "submit --follow"])
def test_the_kernel_keeps_a_job_to_its_memory(guest, run):
    check_memory_limit(guest, "tpool", run)


def test_what_a_run_leaves_goes_back_to_its_callers_cgroup(guest):
    pid = guest("tpool run --memory 40M -c 'sleep 4322 > /dev/null 2>&1 & echo $!'")
    guest("systemctl restart tpoold-jobs tpoold")
    guest(f"cmp /proc/{pid}/cgroup /proc/self/cgroup; kill {pid}")


def test_nothing_escapes_a_killed_runner(guest):
    id = start_job(guest, "setsid sleep 4321 & echo $PPID > /tmp/runner; wait")
    guest.until("pgrep -fx 'sleep 4321' && test -s /tmp/runner")
    guest(f"kill -KILL $(cat /tmp/runner); tpool wait {id}", status=1)
    assert show(guest, id)["state"] == "lost"
    guest("pgrep -fx 'sleep 4321'", status=1)


def test_a_member_of_the_group_runs_the_readme_as_themself(guest):
    guest("useradd -m member; su - member -c 'tpool run true'", status=125)
    assert guest("adduser --quiet member tpool; su - member -c 'tpool run id -un'") == "member"
    first_example = re.search(r"```\n(tpool run .*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert "Linux" in guest(f"su - member -c 'bash -e' <<'END'\n{first_example}END")


def test_the_user_unit(guest):
    guest("useradd -m loner; loginctl enable-linger loner")
    as_loner = "runuser -u loner -- env XDG_RUNTIME_DIR=/run/user/$(id -u loner)"
    guest.until(f"{as_loner} systemctl --user start tpoold")
    assert guest(f"{as_loner} tpool run id -un; {as_loner} systemctl --user reload tpoold") == "loner"
    guest("test -e ~loner/.local/state/tpoold/tpoold.db")
    tpool = f"{as_loner} tpool"
    check_memory_limit(guest, tpool, "submit --follow")
    # It may not move a process out of this login's cgroup, so it measures.
    assert "ran out of memory" in guest(f"{tpool} run --memory 40M tail /dev/zero", status=137)
    check_memory_limit(guest, f"{as_loner} systemd-run -q --user --scope tpool", "run")
    assert guest(f"{tpool} submit --follow --cpus 0.5 -c 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/../cpu.weight'") == "50"
    id = guest(f"rm -f /tmp/go; {tpool} submit --memory 50M -c 'echo started; until [ -e /tmp/go ]; do sleep 0.2; done'")
    guest.until(f"{tpool} log {id} | grep started")
    guest(f"{as_loner} systemctl --user restart tpoold-jobs tpoold; touch /tmp/go; {tpool} wait {id}")


def timer_recipe():
    service, timer = re.findall(r"```\n(\[(?:Service|Timer)\].*?)```", (ROOT / "man/tpool-recipes.7.scd").read_text(), re.S)
    return service, timer.replace("daily", "*:*:0/5\nAccuracySec=1s")


def test_the_manuals_timer_submits(guest):
    service, timer = timer_recipe()
    guest(f"""cd /etc/systemd/system; echo '{service}' > backup.service; echo '{timer}' > backup.timer
              printf '#!/bin/sh\\ntouch /tmp/backed-up' > /usr/local/bin/backup-home
              chmod +x /usr/local/bin/backup-home; systemctl enable --now backup.timer""")
    guest.until("test -e /tmp/backed-up")
    guest("systemctl disable --now backup.timer")


def test_with_only_the_user_units_the_manuals_timer_starts_the_daemon(guest):
    service, timer = timer_recipe()
    as_timed = "runuser -u timed -- env XDG_RUNTIME_DIR=/run/user/$(id -u timed)"
    guest(f"""useradd -m timed; loginctl enable-linger timed; rm -f /tmp/backed-up
              mkdir -p /etc/systemd/user; cd /etc/systemd/user; echo '{service}' > backup.service; echo '{timer}' > backup.timer
              printf '#!/bin/sh\\nuntil [ -e /tmp/go ]; do sleep 0.2; done; cat /proc/self/cgroup > /tmp/backed-up' > /usr/local/bin/backup-home
              chmod +x /usr/local/bin/backup-home; rm -f /tmp/go
              systemctl stop tpoold.socket tpoold; rm -f /run/tpoold.sock; mkdir /tmp/units; mv /lib/systemd/system/tpoold* /tmp/units""")
    try:
        guest.until(f"{as_timed} systemctl --user start backup.timer")
        guest.until(f"{as_timed} env TPOOL_AUTOSTART=0 tpool list | grep running")
        guest(f"{as_timed} systemctl --user stop backup.timer backup.service; touch /tmp/go")
        guest.until("grep 'user@.*/tpoold-jobs.service/' /tmp/backed-up")
    finally:
        guest("mv /tmp/units/* /lib/systemd/system; systemctl daemon-reload")


def test_a_power_cut_loses_no_acknowledged_job(guest):
    guest("sync")
    running = start_job(guest, "sleep 1000")
    ids = guest("tpool pause; for n in $(seq 40); do tpool submit --label cut echo $n 2>/dev/null; done").split()[-40:]
    guest.cut_power()
    guest.boot()
    guest("tpool resume; tpool wait --label cut")
    assert guest("; ".join(f"tpool log {id}" for id in ids)).split() == [str(n) for n in range(1, 41)]
    assert show(guest, running)["state"] == "lost"


SAVER = """trap "echo warned >> ~/$0" USR1; trap "echo saving; sleep 2; echo saved >> ~/$0; exit" TERM
echo start >> ~/$0; [ $TPOOL_ATTEMPT = 2 ] && exit; while :; do sleep 1 & wait; done"""
KINDS = {"plain": False, "warn": True, "preemptible": True, "retries": True, "sbatch": True, "no-requeue": False}


def start_savers(guest, login):
    """Gives each kind's job. It notes what happens to it in a file of that name."""
    guest(f"echo '{SAVER}' > /saver; chmod 644 /saver")
    options = {"plain": "", "warn": "--warn USR1@10", "preemptible": "--preemptible", "retries": "--retries 1"}
    commands = [f"tpool submit {options[kind]} sh -c \"$(cat /saver)\" {kind}" if kind in options else
                f"$(tpool slurm)/sbatch --parsable {'--no-requeue' * (kind != 'sbatch')} --wrap \"exec sh -c \\\"\\$(cat /saver)\\\" {kind}\"" for kind in KINDS]
    ids = guest(f"{login} 'cd; rm -f {' '.join(KINDS)}; exec 2> /dev/null; {'; '.join(commands)}'").split()[-len(KINDS):]
    guest.until(f"{login} 'cd; ls {' '.join(KINDS)}'")
    return dict(zip(KINDS, ids))


def check_savers(guest, login, jobs, had_time):
    for kind, id in jobs.items():
        guest(f"{login} 'tpool wait {id}' || true")
        state = json.loads(guest(f"{login} 'tpool show --json {id}'"))["state"]
        notes = ["start"] + (["warned"] * (kind == "warn") + ["saved"]) * had_time + ["start"] * KINDS[kind]
        assert (state, guest(f"{login} 'cat ~/{kind}'").split()) == ("succeeded" if KINDS[kind] else "lost", notes), kind
    assert "2 of your jobs were lost" in guest(f"{login} 'tpool status'")
    assert not had_time or "saving" in guest(f"{login} 'tpool log {jobs['plain']}'")


ROOMY = "[pool]\nmax = 8\nkill_grace = 8s\n[machine]\ncpus = 8"
AS_SAVER = "runuser -u saver -- env HOME=/home/saver XDG_RUNTIME_DIR=/run/user/$(id -u saver) sh -c"


@pytest.mark.parametrize("how", ["reboot", "reset"])
def test_jobs_of_each_kind_through_a_shutdown_and_a_hard_reset(guest, how):
    guest(f"""echo '{ROOMY}' > /etc/tpoold.conf; systemctl restart tpoold; tpool status; id saver || useradd -m saver
              runuser -u saver -- sh -c "mkdir -p ~/.config; cp /etc/tpoold.conf ~/.config"; loginctl enable-linger saver""")
    guest.until(f"{AS_SAVER} 'systemctl --user enable --now tpoold'")
    jobs = {login: start_savers(guest, login) for login in ("sh -c", AS_SAVER)}
    if how == "reboot":
        guest("systemd-run -q --on-active=1 --timer-property=AccuracySec=1s systemctl poweroff")
        guest.qemu.wait(300)
    else:
        guest("sleep 2; sync")
        guest.cut_power()
    guest.boot()
    guest.until(f"{AS_SAVER} 'systemctl --user is-active tpoold'")
    for login in jobs:
        check_savers(guest, login, jobs[login], how == "reboot")


def test_a_logout_that_stops_the_users_systemd_is_a_shutdown(guest):
    jobs = start_savers(guest, AS_SAVER)
    guest("loginctl disable-linger saver")
    guest.until("! pgrep -u saver && ! test -e /run/user/$(id -u saver)")
    guest("loginctl enable-linger saver")
    guest.until(f"{AS_SAVER} 'systemctl --user is-active tpoold'")
    check_savers(guest, AS_SAVER, jobs, True)
