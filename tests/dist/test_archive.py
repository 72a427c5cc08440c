"""The archive, for an ordinary user, in a root that has only glibc 2.28 and a shell, as on Linux 4.18."""
import os
import pathlib
import platform
import re
import shutil
import subprocess
import sys
import tempfile

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
ARCHIVE = ROOT / f"build/tpoold-linux-{platform.machine()}.tar.gz"
TARGET = f"{platform.machine()}-conda-linux-gnu"
COMPILER = ROOT / "build/tools/compiler"
GLIBC = "ld-* libc[.-]* libdl[.-]* libm[.-]* libnss_files* libpthread[.-]* libresolv[.-]* librt[.-]* libutil[.-]*"
PLACE = "/home/ann/any place"


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory(prefix="tpoold-test-") as directory:
        os.chmod(directory, 0o755)
        subprocess.run(["tar", "-C", directory, "-xf", ARCHIVE], check=True)
        yield pathlib.Path(directory) / "tpoold"


@pytest.fixture
def bare(top):
    """Runs shell text there, and gives its output. All its processes end with it."""
    root = top.parent
    subprocess.run(["sh", "-ec", f"""
        mkdir -p bin dev etc lib64 proc tmp usr/lib/locale '.{PLACE}'; chmod 1777 tmp; ln -s lib64 lib; ln -s ../bin usr/bin
        (cd $0/lib64 && for file in {GLIBC}; do case $file in *.so*) cp -P $file {root}/lib64; esac; done)
        cp -r $0/usr/lib/locale/C.utf8 usr/lib/locale
        cp /bin/busybox bin; for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
        echo 'ann:x:41001:41000::/home/ann:/bin/sh' > etc/passwd; echo 'lab:x:41000:' > etc/group
        {COMPILER}/bin/{TARGET}-gcc -D_GNU_SOURCE -shared -fPIC -o lib64/old.so {ROOT}/tests/old_kernel.c
        echo /lib64/old.so > etc/ld.so.preload
        mv tpoold '.{PLACE}'; chown -R 41001:41000 home/ann
        """, COMPILER / TARGET / "sysroot"], cwd=root, check=True)

    def run(script):
        enter = """mount -t proc proc proc; mount --rbind /dev dev; /usr/sbin/chroot --userspec 41001:41000 . /bin/sh -ec "cd; $0"; exit"""
        done = subprocess.run(["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", enter, script], cwd=root, text=True,
                              env={"PATH": f"{PLACE}/tpoold/bin:/usr/bin:/bin", "HOME": "/home/ann"},
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
    return run


def test_it_is_small_and_has_a_notice_for_each_library(top):
    assert ARCHIVE.stat().st_size < 5_000_000
    notices = (top / "share/doc/tpoold/notices/README").read_text()
    for library in (top / "lib/tpoold").iterdir():
        name = re.match("lib([a-z]+)", library.name)[1]
        assert {"ncursesw": "ncurses", "tinfow": "ncurses"}.get(name, name) in notices


def test_it_names_no_path_of_its_build(top):
    assert [path for path in top.rglob("*") if path.is_file() and bytes(ROOT / "build") in path.read_bytes()] == []


def test_a_job_runs_at_once(bare):
    assert bare(f"'{PLACE}/tpoold/bin/tpool' run uname; seq 3 | tpool run sort -r") == "Linux\n3\n2\n1\n"


def test_users_come_from_the_system_and_text_stays_text(bare):
    out = bare("tpool submit --name Zoë --output out.txt echo déjà; tpool wait; tpool log; tpool list; tpool show --json 1")
    assert "\ndéjà\n" in out and " Zoë" in out and '"user":"ann"' in out


def test_a_batch_resumes_through_a_kill_of_the_daemon(bare):
    line = "tpool sweep --resume r --names n -c 'until [ -e go ]; do sleep 0.05; done; echo {n} >> ran; echo $(({n} * 2))' ::: 1 2 3"
    out = bare(f"""{line.replace("--resume", "--detach --resume")} >&2; until tpool list | grep -q running; do :; done
        kill -9 $(pidof tpoold); while pidof tpoold >&2; do :; done; touch go
        {line} >&2; sort ran; tpool results r --csv | tail -n 3 | cut -d , -f 1""")
    assert out.split() == list("123123")


def test_a_cancel_and_a_timeout_end_all_of_a_job(bare):
    assert bare("""tpool submit -c 'setsid sleep 601 & touch up; exec sleep 601' >&2; until [ -e up ]; do :; done; tpool cancel 1
        tpool wait 1 || tpool run --timeout 0.2 -c 'sleep 601 & sleep 601' || echo $?; pidof sleep | wc -w""").split()[-2:] == ["124", "0"]


def test_a_job_is_kept_to_its_memory(bare):
    assert "ran out of memory" in bare("tpool submit --follow --memory 20M -c 'tail /dev/zero & wait' 2>&1 || true")


def test_a_job_gets_no_descriptor_of_ours(bare):
    assert bare("exec 7</dev/null; tpool submit --follow ls /proc/self/fd").split() == list("0123")


def test_sbatch_works(bare):
    assert bare("""PATH=$(tpool slurm):$PATH; printf '#!/bin/sh\\nsrun echo task $SLURM_ARRAY_TASK_ID\\n' > job.sh
        sbatch --wait --array 1-2 job.sh >&2; cat slurm-*.out; sacct -nX -o State""").split() == "task 1 task 2 COMPLETED COMPLETED".split()


def test_the_python_package_and_the_manual_work_where_there_is_a_python_and_a_man(top):
    home = top.parent / "home"
    home.mkdir()
    os.chown(home, 41001, 41000)
    script = "import tpool\nwith tpool.Executor() as pool: print(pool.submit(lambda: 6 * 7).result())"
    out = subprocess.check_output(
        ["sh", "-ec", f'{sys.executable} -S -c "$0"; PATH={top}/bin:$PATH; tpool stop >&2; man -w tpool tpoold.conf', script],
        env={"HOME": str(home), "PATH": "/usr/bin", "PYTHONPATH": str(top / "lib/python")}, cwd=home, user=41001, group=41000, text=True, timeout=120)
    assert out.split() == ["42", f"{top}/share/man/man1/tpool.1", f"{top}/share/man/man5/tpoold.conf.5"]


def test_top_finds_the_systems_terminals(top):
    (top / "conf").write_text(f"[daemon]\nsocket = {top}/sock\nstate_dir = {top}/state\n")
    out = subprocess.run(["sh", "-c", "tpoold -c conf & until tpool status; do :; done; echo q | script -qec 'tpool top' /dev/null; s=$?; kill $!; wait; exit $s"],
                         env={"PATH": f"{top}/bin:/usr/bin", "TERM": "xterm-256color", "TPOOL_SOCKET": str(top / "sock")}, timeout=120,
                         cwd=top, capture_output=True)
    assert out.returncode == 0 and b"\x1b[?1049h" in out.stdout, out


def test_the_archive_can_be_replaced_under_running_jobs(bare, top):
    shutil.copy(ARCHIVE, top.parent / "tmp/new.tar.gz")
    assert bare(f"""tpool submit -c 'until [ -e go ]; do sleep 0.05; done; echo old' >&2; until tpool list | grep -q running; do :; done
        tar -C '{PLACE}' -xzf /tmp/new.tar.gz; tpool stop >&2; tpool run echo new; touch go; tpool wait 1 >&2; tpool log 1""") == "new\nold\n"


def test_results_are_there_once_the_daemon_has_stopped(bare):
    out = bare("""tpool submit --follow echo kept; tpool submit --hold true; tpool stop 2>&1; tpool status 2>/dev/null || echo $?; tpool log 1""")
    assert out.splitlines() == ["kept", "2", "tpool: some jobs have not started; they wait for the next daemon, which `tpool socket` starts", "69", "kept"]
