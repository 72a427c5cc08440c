"""What the ledger of usage should hold for a set of jobs."""
import pytest


def sums_of(jobs):
    """What the ledger should have for these records."""
    attempts = [a for job in jobs for a in [*job["attempts"], job] if a["started_at"]]
    runs = [(a["finished_at"] - a["started_at"], a.get("granted", {}), a) for a in attempts]
    return {
        "jobs": sum(a["attempt"] == 1 for a in attempts),
        "attempts": len(attempts),
        "run_seconds": sum(seconds for seconds, _, _ in runs),
        "cpu_seconds": sum(seconds * granted.get("cpus", 0) for seconds, granted, _ in runs),
        "cpu_seconds_used": sum((a["cpu_user"] or 0) + (a["cpu_system"] or 0) for a in attempts),
        "gpu_seconds": sum(seconds * granted.get("gpus", 0) for seconds, granted, _ in runs),
        "memory_byte_seconds": sum(seconds * granted.get("memory", 0) for seconds, granted, _ in runs),
        "memory_byte_seconds_used": sum(seconds * (a.get("peak_memory") or a["max_rss"] or 0) for seconds, _, a in runs),
    }


def assert_ledger_has(d, jobs):
    """A record's times are rounded to 10 us."""
    [row], expected = d.ok("usage")["usage"], sums_of(jobs)
    for name, value in expected.items():
        scale = 0 if name in ("jobs", "attempts") else 1 << 27 if "memory" in name else 4
        assert row[name] == pytest.approx(value, rel=0, abs=1e-5 * scale * expected["attempts"]), name
    return row
