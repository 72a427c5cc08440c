"""Run functions and commands as jobs of tpoold. See tpool-python(7)."""
from ._client import Client, Job
from ._errors import Error, JobFailed, Refused
from ._executor import Executor
from ._serve import progress, serve

__all__ = ["Client", "Error", "Executor", "Job", "JobFailed", "Refused", "progress", "serve"]
