"""Following jobs to their ends, with each byte of their output given once."""
from __future__ import annotations

import itertools
import uuid
from typing import Iterable, Optional, Sequence, Union

from ._errors import Error
from ._fields import data_of
from ._link import Answer, Link, Message


class Follower:
    """What is told of one job, on the link's thread."""

    id = 0
    _attempt = 1
    _stdout_offset = _stderr_offset = 0

    def accepted(self) -> None:
        pass

    def wrote(self, stream: str, data: bytes, is_new_attempt: bool) -> None:
        pass

    def progressed(self, value: object) -> None:
        pass

    def ended(self, outcome: Union[Message, Error]) -> None:
        """Takes its record, or why there will be none."""


class Session:
    def __init__(self, path: Optional[str], opening: Sequence[Message] = ()) -> None:
        """The `opening` requests are sent at the start of each connection."""
        self._opening = opening
        self._followers: dict[int, list[Follower]] = {}
        self._keys = map(f"python-{uuid.uuid4().hex}-{{}}".format, itertools.count())
        self.link = Link(path, self._greet, self._take_event, self._give_up)

    def submit(self, fields: Message, follower: Follower) -> None:
        """The key keeps a request that is repeated from making a second job."""
        request = {"op": "submit", "follow": True, **fields}
        if "key" not in request:
            request.update(key=next(self._keys), transient=True)
        self.link.ask(request, lambda reply: self._take_reply(reply, follower))

    def follow(self, id: int, follower: Follower) -> None:
        self.link.ask({"op": "follow", "id": id}, lambda reply: self._take_reply(reply if isinstance(reply, Error) else {"id": id}, follower))

    def _take_reply(self, reply: Union[Message, Error], follower: Follower) -> None:
        if isinstance(reply, Error):
            follower.ended(reply)
            return
        follower.id = reply["id"]
        self._followers.setdefault(follower.id, []).append(follower)
        follower.accepted()

    def _greet(self) -> Iterable[tuple[Message, Answer]]:
        def ending(id: int) -> Answer:
            return lambda reply: self._end(id, reply) if isinstance(reply, Error) else None

        yield from ((request, lambda reply: None) for request in self._opening)
        for id, followers in self._followers.items():
            last = min(followers, key=lambda each: (each._attempt, each._stdout_offset, each._stderr_offset))
            yield {"op": "follow", "id": id, "attempt": last._attempt,
                   "stdout_offset": last._stdout_offset, "stderr_offset": last._stderr_offset}, ending(id)

    def _take_event(self, event: Message) -> None:
        if event["event"] == "job":
            self._end(event["job"]["id"], event["job"])
        for follower in self._followers.get(event.get("id", 0), ()):
            if event["event"] == "progress":
                follower.progressed(event["progress"])
            elif "data" in event and event["attempt"] >= follower._attempt:
                self._pass_output(event, follower)

    def _pass_output(self, event: Message, follower: Follower) -> None:
        is_new_attempt = event["attempt"] > follower._attempt
        if is_new_attempt:
            follower._attempt, follower._stdout_offset, follower._stderr_offset = event["attempt"], 0, 0
        name = f"_{event['stream']}_offset"
        seen = getattr(follower, name) - event["offset"]
        data = data_of(event["data"])[seen:] if seen >= 0 else b""
        setattr(follower, name, getattr(follower, name) + len(data))
        follower.wrote(event["stream"], data, is_new_attempt)

    def _end(self, id: int, outcome: Union[Message, Error]) -> None:
        for follower in self._followers.pop(id, ()):
            follower.ended(outcome)

    def _give_up(self, error: Error) -> None:
        for id in list(self._followers):
            self._end(id, error)
