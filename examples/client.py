#!/usr/bin/env python3
"""Using tpoold from an application. Run it with commands, such as: client.py 'echo a' 'echo b'"""
import base64
import json
import os
import socket
import sys
import time
import uuid


class Client:
    def __init__(self, path: str = os.environ.get("TPOOL_SOCKET", "/run/tpoold.sock")) -> None:
        self.path = path
        self.store_id = None

    def call(self, op: str, **members: object) -> tuple[dict, list[dict]]:
        """Gives the reply and the events before it. If the daemon restarts, the request is sent again."""
        failures = 0
        while True:
            try:
                return self._try_call({"op": op, **members})
            except OSError:
                failures += 1
                if failures > 600:
                    raise
                time.sleep(0.1)

    def _try_call(self, request: dict) -> tuple[dict, list[dict]]:
        with socket.socket(socket.AF_UNIX) as daemon, daemon.makefile("rb") as lines:
            daemon.connect(self.path)

            def ask(request: dict) -> tuple[dict, list[dict]]:
                daemon.sendall(json.dumps(request).encode() + b"\n")
                events = []
                while (line := lines.readline()).endswith(b"\n"):
                    reply = json.loads(line)
                    if reply.get("ok"):
                        return reply, events
                    if "event" in reply:
                        events.append(reply)
                    else:
                        raise (ConnectionError if reply["error"] == "stopping" else RuntimeError)(reply["message"])
                raise ConnectionError("the daemon went away")

            # In another store, the ids and keys that this client knows would mean nothing.
            store_id = ask({"op": "hello"})[0]["store_id"]
            if self.store_id not in (None, store_id):
                raise RuntimeError("the daemon came back with another store")
            self.store_id = store_id
            return ask(request)

    def submit(self, key: str = "", **fields: object) -> int:
        """The key makes it safe to send again. Give your own, such as an order's number, to survive your own crash too."""
        return self.call("submit", key=key or str(uuid.uuid4()), **fields)[0]["id"]

    def wait(self, ids: list[int]) -> list[dict]:
        """Gives their records. A handler's answer is in "result"."""
        return self.call("wait", ids=ids)[0]["jobs"]

    def output(self, id: int) -> bytes:
        pieces = [event["data"] for event in self.call("log", id=id, stream="stdout")[1]]
        return b"".join(p.encode() if isinstance(p, str) else base64.b64decode(p["base64"]) for p in pieces)


if __name__ == "__main__":
    client = Client()
    jobs = client.wait([client.submit(command=command, cwd=os.getcwd()) for command in sys.argv[1:] or ["uname"]])
    for job in jobs:
        print(job["id"], job["state"], client.output(job["id"]).decode(errors="replace").strip())
    sys.exit(any(job["state"] != "succeeded" for job in jobs))
