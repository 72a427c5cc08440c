"""Knowing the GPUs and giving them out, with a stand-in for nvidia-smi."""
import os

import pytest

from harness import ROOT, alive, handler_pool, until

GIB = 1 << 30
STAND_IN = r'''cd "$(dirname "$0")"
echo "$$ $1" >> calls
[ "$1 $2" != "--query --display=PIDS" ] || exec cat types
[ "$2" = --format=csv,noheader,nounits ] || exit 2
[ ! -e trouble ] || . ./trouble
case $1 in
--query-gpu=index,uuid,memory.total,memory.used,utilization.gpu,compute_mode,name) grep -e "${3#--id=}" cards ;;
--query-compute-apps=gpu_uuid,pid,used_memory,process_name) grep -e "${3#--id=}" programs || true ;;
*) exit 2 ;;
esac'''


class Smi:
    def __init__(self, d):
        self.dir = d.dir / "bin"
        self.dir.mkdir()
        d.env["PATH"] = f"{self.dir}:{d.env['PATH']}"
        self.write("calls", "")
        self.cards(24, 24, 24, 24)
        self.programs()
        d.program("bin/nvidia-smi", STAND_IN)

    def write(self, name, text):
        (self.dir / "new").write_text(text)
        (self.dir / "new").rename(self.dir / name)

    def cards(self, *sizes, busy=0, mode="Default"):
        self.write("cards", "".join(f"{i}, GPU-{i}abc-def, {size * 1024}, 100, {busy}, {mode}, NVIDIA Made Up, {size}GB\n" for i, size in enumerate(sizes)))

    def programs(self, *rows):
        self.write("programs", "".join(f"GPU-{card}abc-def, {pid}, {memory}, {name}\n" for card, pid, memory, name, *_ in rows))
        self.write("types", "".join(f"        Process ID    : {pid}\n            Type      : {kind[0] if kind else 'C'}\n            Name      : {name}\n"
                                    for _, pid, _, name, *kind in rows))

    def calls(self):
        return [int(line.split()[0]) for line in (self.dir / "calls").read_text().splitlines()]


@pytest.fixture
def smi(d):
    return Smi(d)


def gpus(d):
    return next(resource for resource in d.ok("status")["resources"] if resource["name"] == "gpus")


def devices(d, gate, **fields):
    id = d.submit(gate.argv, **fields)
    return until(lambda: d.show(id)["devices"])


@pytest.mark.parametrize("visible, names", [(None, "0123"), ("2,3", "23"), ("GPU-3abc, 1", "31"), ("1,7,2", "1"), ("", "")])
def test_only_the_daemons_own_cards_are_given_out(d, smi, visible, names):
    d.configure("max = 8").spawn(env={} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert d.ready().ask("submit", argv=["true"], gpus=len(names) + 1)["error"] == "too_large"
    gate = d.gate()
    assert [devices(d, gate, gpus=1) for _ in names] == [[name] for name in names]
    assert gpus(d)["found_by"] == "nvidia-smi" and all(card["model"] == "NVIDIA Made Up, 24GB" for card in gpus(d)["devices"])


def test_a_driver_that_loads_late_is_noticed(d, smi):
    smi.write("trouble", "echo 'NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.'; exit 9")
    assert d.start().ask("submit", argv=["true"], gpus=1)["error"] == "too_large" and "could not communicate" in gpus(d)["error"]
    (smi.dir / "trouble").unlink()
    until(lambda: gpus(d)["total"] == 4)
    assert d.run(["true"], gpus=4)["state"] == "succeeded" and gpus(d)["error"] is None


@pytest.mark.parametrize("pid", [1, 4194305, "[N/A]"])
def test_a_card_that_is_in_use_outside_the_queue_is_not_given_out(d, smi, pid):
    smi.programs((0, pid, 900, "python"), (1, 2, 258, "/usr/libexec/gnome-remote-desktop-daemon", "C+G"))
    assert d.start().run(["true"], gpus=3)["devices"] == ["1", "2", "3"]
    id = d.submit(["true"], gpus=4)
    assert "a program outside the queue is computing on GPU 0" in d.show(id)["reason"]
    assert d.run(["true"], gpus=1)["devices"] == ["1"] and [card["taken"] for card in gpus(d)["devices"]] == [True, False, False, False]
    assert all(part in d.tpool("status")[0] for part in ("0: in use outside the queue", "found by nvidia-smi", "3  NVIDIA Made Up"))
    smi.programs()
    assert d.wait(id)["state"] == "succeeded"


def test_an_idle_daemon_wakes_no_card_and_looks_again_before_it_gives_one(d, smi):
    d.start(handler_pool(f"sh {ROOT}/examples/handler.sh", min=0, gpus=1)).run(["true"], gpus=1)
    d.run(["sleep", "0.3"])
    calls = smi.calls()
    smi.programs((0, os.getpid(), 900, "python"))
    d.run(["sleep", "1.1"])
    assert smi.calls() == calls
    ids = [reply["id"] for reply in d.pipeline([{"op": "submit", "pool": "h", "payload": "/dev/null"}, {"op": "submit", "argv": ["true"], "gpus": 3}])]
    assert [(job["state"], job["attempt"], "0" in job["devices"]) for job in d.ok("wait", ids=ids)["jobs"]] == [("succeeded", 1, False)] * 2


def test_skip_busy_gpus_can_be_turned_off(d, smi):
    smi.programs((0, os.getpid(), 900, "python"))
    assert d.start("[machine]\nskip_busy_gpus = no").run(["true"], gpus=4)["state"] == "succeeded"


@pytest.mark.parametrize("visible_pid", [True, False])
def test_a_jobs_own_program_takes_no_card_and_its_load_is_shown(d, smi, visible_pid):
    smi.cards(24, busy=80)
    id, pid, _ = d.start().started(d.gate().shell, gpus=0.5)
    smi.programs((0, pid if visible_pid else 4194305, 2048, "python"))
    calls = len(smi.calls())
    until(lambda: len(smi.calls()) > calls + 4)
    job = d.show(id)
    assert (job["gpu_busy"], job["gpu_busy_mean"], job["gpu_memory_used"]) == (80, 80, 2 * GIB if visible_pid else None)
    [row] = d.ok("usage")["usage"]
    assert [row["gpu_seconds_used"], row["gpu_seconds_unused"]] == pytest.approx([0.8 * row["gpu_seconds"], 0.2 * row["gpu_seconds"]], abs=1e-4)
    assert d.run(["true"], gpus=0.5)["devices"] == ["0"]


def test_gpu_memory_chooses_among_unlike_cards_and_shares_one(d, smi):
    smi.cards(48, 12, 24)
    gate = d.start("max = 8").gate()
    assert "its largest has 48G" in d.ask("submit", argv=["true"], gpus=2, gpu_memory=30 * GIB)["message"]
    assert devices(d, gate, gpus=1, gpu_memory=16 * GIB) == ["2"]
    assert [devices(d, gate, gpu_memory=size * GIB) for size in (16, 16, 16, 6)] == [["0"], ["0"], ["0"], ["1"]]
    assert d.show(5)["granted"] == {"gpus": 0.5}
    id = d.submit("echo $CUDA_VISIBLE_DEVICES", gpu_memory=7 * GIB)
    d.kill()
    assert "a GPU with 7.0G of free memory" in until(lambda: gpus(d.start() if d.process.poll() else d)["total"] and d.show(id)["reason"])
    d.ok("cancel", ids=[1])
    assert d.wait(id)["devices"] == ["2"] and d.output(id) == b"2\n"


def test_a_share_of_a_card_reserves_the_memory_that_it_names(d, smi):
    smi.cards(24, 48)
    gate = d.start().gate()
    assert [devices(d, gate, gpus=0.5, gpu_memory=20 * GIB) for _ in range(3)] == [["0"], ["1"], ["1"]]


def test_cells_that_are_not_known(d, smi):
    smi.write("cards", "0, GPU-0abc-def, [N/A], [N/A], [Not Supported], [N/A], [N/A]\r\n[N/A], [N/A], 8192, 0, [N/A], Default, Made Up\n")
    assert d.start().run(["true"], gpus=2)["devices"] == ["0", "1"]
    assert d.run(["true"], gpu_memory=GIB)["devices"] == ["1"] and gpus(d)["error"] is None


@pytest.mark.parametrize("trouble, error", [("echo garbled, 1; exit", "makes no sense"), ("exec yes", "more than 1 MiB"),
                                            ("kill -SEGV $$", "has failed"), (None, "PATH")])
def test_a_broken_nvidia_smi_holds_up_nothing(d, smi, trouble, error):
    d.start().run(["true"], gpus=1)
    smi.write("trouble", trouble) if trouble else (smi.dir / "nvidia-smi").unlink()
    d.submit(d.gate().argv, gpus=1)
    until(lambda: error in (gpus(d)["error"] or ""))
    assert d.run(["true"], gpus=3)["state"] == "succeeded" and error in d.log()


def test_an_old_failure_does_not_let_a_busy_card_be_given_out(d, smi):
    smi.write("trouble", "exit 1")
    d.start("[machine]\ngpus = 0,1").run(["true"], gpus=1)
    d.run(["sleep", "0.3"])
    (smi.dir / "trouble").unlink()
    smi.programs((0, 1, 900, "python"))
    d.run(["sleep", "1"])
    assert d.run(["true"], gpus=1)["devices"] == ["1"]


def test_a_hung_nvidia_smi_holds_up_no_other_work_and_does_not_pile_up(d, smi):
    smi.write("trouble", f"exec {d.gate().shell}")
    with d.start("[machine]\ngpus = 0,1").connect() as c:
        c.send({"op": "submit", "argv": ["true"], "gpus": 1})
        assert d.run(["true"], cpus=1)["state"] == "succeeded" and gpus(d)["error"] is None
        assert d.wait(c.reply()["id"])["state"] == d.run(["true"], gpus=2)["state"] == "succeeded"
    [pid] = smi.calls()
    assert "has not answered" in gpus(d)["error"] and d.stop() == 0
    until(lambda: not alive(pid))


def test_a_job_without_gpus_sees_only_the_cards_that_nobody_holds(d):
    gate = d.start("max = 4\n[machine]\ngpus = 0,1,2").gate()
    show = "echo ${CUDA_VISIBLE_DEVICES-unset}"
    assert d.output(d.run(show)["id"]) == b"unset\n"
    d.started(gate.shell, gpus=2)
    assert d.output(d.run(show)["id"]) == b"2\n"
    d.started(gate.shell, gpus=0.5)
    assert d.output(d.run(show)["id"]) == b"\n"


LOST = "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"
TROUBLES = {
    "alone": f'case "$3" in ""|--id=GPU-0*) echo "{LOST}"; exit 15; esac',
    "among the rows": f'case "$1$3" in --query-gpu*name) echo "{LOST}"; sed 1d cards; exit;; *--id=GPU-0*) echo "{LOST}"; exit 15; esac',
    "no row": 'case "$1$3" in --query-gpu*name) sed 1d cards; exit;; *--id=GPU-0*) echo No devices were found; exit 6; esac',
    "unknown error": "case $1 in --query-gpu*) sed '1s/ 100,/ [Unknown Error],/' cards; exit; esac",
    "in its row": "case $1 in --query-gpu*) sed '1s/ 0, Default/ [GPU requires reset], Default/' cards; exit; esac",
}


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("skips", ["yes", "no"])
def test_a_card_that_falls_off_the_bus_fails_one_job_at_most(d, smi, trouble, skips):
    smi.cards(24, 24)
    gate = d.gate()
    d.start(f"max = 4\n[machine]\nskip_busy_gpus = {skips}")
    ids = [d.submit(f"{gate.shell}; [ $TPOOL_DEVICES != 0 ]", gpus=1) for _ in range(20)]
    until(lambda: d.pool()["busy"] == 2 and d.show(ids[0])["devices"] and d.show(ids[1])["devices"])
    smi.write("trouble", TROUBLES[trouble])
    gate.open()
    assert [job["state"] for job in d.ok("wait", ids=ids)["jobs"]].count("failed") == 1
    both = d.submit(["true"], gpus=2)
    assert "no answer from GPU 0" in d.show(both)["reason"] and "0: lost" in d.tpool("status")[0] and "GPU 0 does not answer" in d.log()
    (smi.dir / "trouble").unlink()
    assert d.wait(both)["state"] == "succeeded"


@pytest.mark.parametrize("memory, name, kind, computes", [
    (40, "ptyxis", "C+G", False), (600, "/opt/browser/chrome --type=gpu-process", "C+G", False), (28, "nvidia-cuda-mps-server", "C", False),
    (900, "gnome-shell", "C", True), (12000, "blender", "C+G", True), ("[N/A]", "python", "C", True)])
def test_a_program_is_judged_by_what_it_does_with_the_card(d, smi, memory, name, kind, computes):
    smi.cards(24, 24)
    smi.programs((0, os.getpid(), memory, name, kind))
    assert d.start().run(["true"], gpus=1)["devices"] == ["1" if computes else "0"]
    assert (f"process {os.getpid()} of {d.show(1)['user']} computes on it" in d.tpool("status")[0]) == computes


def test_an_idle_daemon_stops_looking_for_cards(d, smi):
    smi.write("trouble", "echo No devices were found; exit 6")
    d.start().run(["sleep", "1"])
    assert len(smi.calls()) == 1


def test_a_card_in_exclusive_mode_is_not_shared(d, smi):
    smi.cards(24, 24, mode="Exclusive_Process")
    gate = d.gate()
    d.start("max = 4")
    assert [devices(d, gate, gpus=0.25), devices(d, gate, gpu_memory=GIB)] == [["0"], ["1"]]
    third = d.submit(["true"], gpus=0.25)
    assert d.run(["true"]) and d.show(third)["state"] == "queued"
    gate.open()
    assert d.wait(third)["state"] == "succeeded"
