"""Servers and workers that last as long as a `with` block."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from measure import ANAGRAMMER


@contextmanager
def started(*arguments: str, ready: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([ANAGRAMMER, *arguments], stderr=subprocess.PIPE, text=True) as process:
        if not process.stderr or not any(ready in line for line in process.stderr):
            raise SystemExit(f"{arguments[0]} did not start")
        # A log that nobody reads would fill its pipe.
        threading.Thread(target=process.stderr.read, daemon=True).start()
        try:
            yield process
        finally:
            process.terminate()


def serve(state: str, *options: str) -> AbstractContextManager[subprocess.Popen[str]]:
    return started("serve", "--state", state, "--port", "0", *options, ready="Listening")


def peak_mebibytes(process: subprocess.Popen[str]) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


@contextmanager
def with_worker(state: str, *options: str, scheme: str = "http") -> Iterator[None]:
    """A server whose only host is a worker with two cpus. Over loopback, only `https` is encrypted."""
    with serve(state, "--capacity", "0", *options):
        url = Path(state, "address").read_text().strip().replace("http", scheme, 1)
        with started("worker", url, "--state", state, "--capacity=2", ready="conn"):
            yield


@contextmanager
def everywhere(root: str, *options: str) -> Iterator[dict[str, str]]:
    """A server with two cpus on each offer source, and their state folders by name."""
    here, mesos, remote = (f"{root}/{name}" for name in ("here", "mesos", "remote"))
    with (
        serve(here, "--capacity", "2", *options),
        serve(mesos, "--master", os.environ["MESOS_MASTER"], *options),
        with_worker(remote, *options),
    ):
        yield {"this machine": here, "a worker": remote, "Mesos": mesos}
