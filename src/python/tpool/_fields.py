"""Job fields, from the way in which people write them to the protocol's."""
from __future__ import annotations

import base64
import os
import re
from typing import Any

SIZES = {"": 1, "b": 1, **{letter + end: 1024 ** power for power, letter in enumerate("kmgt", 1) for end in ("", "b", "ib")}}
DURATIONS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
UNITS: dict[str, Any] = {"memory": SIZES, "gpu_memory": SIZES,
                         **dict.fromkeys(["timeout", "delay", "retry_delay", "linger", "warn_before"], DURATIONS)}


def word(value: Any) -> Any:
    data = os.fsencode(value) if isinstance(value, (str, bytes, os.PathLike)) else str(value).encode()
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def data_of(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


def amount(name: str, text: str) -> float:
    parts = re.findall(r"(\d+\.?\d*) *([a-z]*) *", text.lower())
    if not re.fullmatch(r"(\d+\.?\d* *[a-z]* *)+", text.lower()) or any(unit not in UNITS[name] for _, unit in parts):
        raise ValueError(f"{name} must be a number, or text such as {'4G' if UNITS[name] is SIZES else '1h30m'}, not {text!r}")
    total = sum(float(number) * UNITS[name][unit] for number, unit in parts)
    return int(total) if UNITS[name] is SIZES else float(total)


def convert(fields: dict[str, Any]) -> dict[str, Any]:
    converted = {}
    for name, value in fields.items():
        if value is None and name != "payload":
            continue
        if name in UNITS and isinstance(value, str) and value != "auto":
            value = amount(name, value)
        elif name == "argv":
            value = [word(item) for item in value]
        elif name in ("env", "set_env"):
            value = {variable: word(text) for variable, text in value.items()}
        elif name in ("cwd", "command", "handler", "stdin", "stdout_path", "stderr_path"):
            value = word(os.path.abspath(value) if name == "cwd" else value)
        converted[name] = value
    return converted


def context() -> dict[str, Any]:
    """What a process that this one started would have."""
    with open("/proc/self/status", encoding="latin-1") as status:
        umask = next((line.split()[1] for line in status if line.startswith("Umask:")), "022")
    return {"cwd": os.getcwd(), "env": dict(os.environ), "umask": umask[-3:]}
