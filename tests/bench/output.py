"""A job that writes to a file of its own, beside a shell's redirection."""
import os

from rig import daemon, race, scratch, timed

WRITE = "head -c 1G /dev/zero"


def own_file():
    def fresh(script, d):
        with scratch() as directory:
            os.sync()
            return timed(script.format(f"{directory}/out"), d.env)

    with daemon() as d:
        race("1 GiB to --output", lambda: fresh(f"tpool wait $(tpool submit --output {{}} {WRITE})", d),
             {"a shell's >": (lambda: fresh(f"{WRITE} > {{}}", d), 1.1)})
        with scratch() as directory:
            timed(f"tpool wait $(tpool submit --output {directory}/out head -c 1G /dev/urandom); sync", d.env)
            race("tpool log of that file, into a pipe", lambda: timed("tpool log | cat", d.env),
                 {"cat": (lambda: timed(f"cat {directory}/out | cat", d.env), 1.5)})
