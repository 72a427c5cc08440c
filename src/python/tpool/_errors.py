from __future__ import annotations

from typing import Any


class Error(RuntimeError):
    """The daemon cannot be reached, or is not the one that it was."""


class Refused(Error):
    """The daemon has refused a request. `code` is one of those in tpoold-protocol(7)."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class JobFailed(Error):
    """A job has ended without success."""

    def __init__(self, record: dict[str, Any]) -> None:
        super().__init__(record)
        self.record = record

    def __str__(self) -> str:
        record = self.record
        cause = record.get("error") or (f"signal {record['signal']}" if record.get("signal") else
                                        f"exit code {record['exit_code']}" if record.get("exit_code") else "")
        return f"job {record['id']} {record['state'].replace('_', ' ')}{': ' * bool(cause)}{cause}"
