"""Keeps a server on Mesos busy with all sorts of jobs, and checks that it stays level once pruning has begun."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import ANAGRAMMER, report
from servers import serve

MINUTES = float(os.environ.get("SOAK_MINUTES", "20"))
KEEP_SECONDS = 30
JOBS = [
    ["--array", "1-100", "--", "echo", "{}"],
    ["--array", "1-3", "--", "seq", "20000"],
    ["--include", "input", "--on-end", "true", "--", "cp", "input", "output"],
    ["--cpus", "0.5", "--retries", "1", "--backoff", "0.1", "--", "false"],
    ["--timeout", "0.3", "--", "sh", "-c", "echo slow; sleep 9"],
]


def sample(pid: int, state: Path) -> tuple[float, float, float]:
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    kibibytes = subprocess.run(["du", "-sk", state], capture_output=True, text=True).stdout.split()[0]
    return resident / 2**20, len(os.listdir(f"/proc/{pid}/fd")), int(kibibytes) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        state, samples, rounds = Path(root, "state"), [], 0
        Path(root, "input").write_bytes(os.urandom(100_000))
        with serve(str(state), "--master", os.environ["MESOS_MASTER"], "--keep", str(KEEP_SECONDS)) as server:
            began = time.monotonic()
            while (elapsed := time.monotonic() - began) < MINUTES * 60:
                for job in JOBS:
                    command = [ANAGRAMMER, "submit", "--state", str(state), "--wait", *job]
                    if b" succeeded, " not in subprocess.run(command, cwd=root, capture_output=True).stderr:
                        raise SystemExit(f"{' '.join(job)} did not run")
                rounds += 1
                if elapsed > 4 * KEEP_SECONDS:
                    samples.append(sample(server.pid, state))
    report(f"soak of {MINUTES:.0f} minutes", f"{rounds * len(JOBS)} jobs")
    quarter = len(samples) // 4
    for name, series in zip(
        ("memory, MiB", "file descriptors", "state folder, MiB"), zip(*samples, strict=True), strict=True
    ):
        early, late = statistics.median(series[:quarter]), statistics.median(series[-quarter:])
        report(f"  {name}", f"{early:.1f} in the first quarter, {late:.1f} in the last", "level", late <= early * 1.2)


if __name__ == "__main__":
    main()
