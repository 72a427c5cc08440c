"""Users other than root, and ways to act as them."""
import grp
import os
import pwd
import shutil

import pytest

from harness import ME, output_of


class People:
    """A user database that only the daemon sees."""
    GROUP = 41000

    def __init__(self, d):
        self.d = d
        self.write()

    def write(self, expired=(), **uids):
        (self.d.dir / "passwd").write_text("root:x:0:0::/root:/bin/sh\n" + "".join(f"{name}:x:{uid}:{self.GROUP}::/:/bin/sh\n" for name, uid in uids.items()))
        (self.d.dir / "shadow").write_text("".join(f"{name}:*:1:::::{1 if name in expired else ''}:\n" for name in uids))

    def start(self, pools=""):
        self.d.configure(pools, socket_group=self.GROUP).spawn(
            ["unshare", "-m", "sh", "-c", 'for file in passwd shadow; do mount --bind $0/$file /etc/$file; done; exec "$@"', self.d.dir])
        self.d.ready()

    def tpool(self, uid, *words, **options):
        return self.d.tpool(*words, user=uid, group=self.GROUP, extra_groups=[], **options)


ONE, TWO = pwd.getpwnam("daemon"), pwd.getpwnam("nobody")
GROUP = grp.getgrnam("users")
needs_root = pytest.mark.skipif(ME != 0, reason="tests with other users need root")


def as_user(d, uid, groups=(GROUP.gr_gid,)):
    """A connection that the kernel reports as that user's."""
    own = os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        return d.connect()
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own)


def public_programs(d):
    for name in ("tpool", "tpool-view", "tpoold", "tpoold-runner"):
        shutil.copy(d.build / name, d.dir)
    return d.dir


def start(d, pools="", **keys):
    d.start(pools, socket_group=GROUP.gr_name, **keys)
    return as_user(d, ONE.pw_uid), as_user(d, TWO.pw_uid)


def run(c, command, **fields):
    c.events.clear()
    c.ok("submit", command=command, follow=True, **fields)
    return c.event(lambda e: "job" in e)["job"], output_of(c.events).decode()
