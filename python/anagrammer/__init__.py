"""Runs Python functions and commands on this machine or on a cluster. `docs/python.md` is the manual."""

from . import _joblib_hook
from ._client import Client
from ._errors import BrokenPool, CallFailed, CallTimeout, Error, JobFailed, StartFailed
from ._executor import Executor
from ._future import Future

__all__ = [
    "BrokenPool",
    "CallFailed",
    "CallTimeout",
    "Client",
    "Error",
    "Executor",
    "Future",
    "JobFailed",
    "StartFailed",
]

_joblib_hook.install()
