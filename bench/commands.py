"""Commands through `serve` and `run`, with output kept and state durable, beside the bare cost of starting them."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from measure import ANAGRAMMER, once, report, side_by_side

COUNT = 10_000
BARE = [str(Path(ANAGRAMMER).with_name("examples") / "bare_spawn"), str(COUNT), "2"]
TRUES = ["--array", f"1-{COUNT}", "--", "/bin/true"]


@contextmanager
def started(*arguments: str, ready: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([ANAGRAMMER, *arguments], stderr=subprocess.PIPE, text=True) as process:
        if not process.stderr or not any(ready in line for line in process.stderr):
            raise SystemExit(f"{arguments[0]} did not start")
        try:
            yield process
        finally:
            process.terminate()


def serve(state: str, *options: str) -> AbstractContextManager[subprocess.Popen[str]]:
    return started("serve", "--state", state, "--port", "0", *options, ready="Listening")


def peak_mebibytes(process: subprocess.Popen[str]) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def throughput(root: str) -> None:
    here, mesos, remote = (f"{root}/{name}" for name in ("here", "mesos", "remote"))
    with (
        serve(here, "--capacity", "2"),
        serve(mesos, "--master", os.environ["MESOS_MASTER"]),
        serve(remote, "--capacity", "0"),
        started("worker", Path(remote, "address").read_text().strip(), "--state", remote, "--capacity=2", ready="Conn"),
    ):
        contenders = {
            "serve": ([ANAGRAMMER, "submit", "--state", here, "--wait", *TRUES], 75),
            "serve, a worker": ([ANAGRAMMER, "submit", "--state", remote, "--wait", *TRUES], 0),
            "serve, Mesos": ([ANAGRAMMER, "submit", "--state", mesos, "--wait", *TRUES], 60),
            "run": ([ANAGRAMMER, "run", "--capacity", "2", *TRUES], 0),
            "xargs": (["sh", "-c", f"seq {COUNT} | xargs -P2 -I{{}} /bin/true"], 0),
        }
        bare, *costs = side_by_side(BARE, *(command for command, _ in contenders.values()), runs=3)
    report(f"{COUNT} times /bin/true, bare posix_spawn", f"{COUNT / bare.seconds:.0f} jobs/s")
    for (name, (_, target)), cost in zip(contenders.items(), costs, strict=True):
        share = 100 * bare.seconds / cost.seconds
        measured = f"{COUNT / cost.seconds:.0f} jobs/s, {share:.0f}% of that"
        report(f"  {name}", measured, f"{target}%" if target else "", share >= target)
    if shutil.which("parallel"):
        cost = once(["sh", "-c", "seq 1000 | parallel -j2 /bin/true"])
        share = 100 * bare.seconds / COUNT / (cost.seconds / 1000)
        report("  GNU parallel (1000 runs)", f"{1000 / cost.seconds:.0f} jobs/s, {share:.0f}% of that")


def latency(root: str) -> None:
    state = f"{root}/latency"
    submit = [ANAGRAMMER, "submit", "--state", state]
    with serve(state) as server:
        (one,) = side_by_side([*submit, "--wait", "--", "true"], runs=100)
        report("submit --wait -- true", f"{one.seconds * 1000:.1f} ms", "15 ms", one.seconds < 0.015)
        once([ANAGRAMMER, "queue", "--state", state, "held", "--pause"])
        array = once([*submit, "--queue", "held", "--array", "1-1000000", "--", "true"])
        met = array.seconds < 0.2 and peak_mebibytes(server) < 100
        measured = f"{array.seconds * 1000:.1f} ms, {peak_mebibytes(server):.0f} MiB"
        report("queue an array of a million", measured, "0.2 s, 100 MiB", met)
        listing, one = side_by_side([ANAGRAMMER, "jobs", "--state", state], [*submit, "--", "true"], runs=20)
        report("  then jobs, and submit", f"{listing.seconds * 1000:.1f} ms, {one.seconds * 1000:.1f} ms")
    began = time.perf_counter()
    with serve(state):
        report("  then restart", f"{(time.perf_counter() - began) * 1000:.0f} ms")


def backlog(root: str) -> None:
    state, jobs = f"{root}/backlog", Path(root, "jobs.json")
    submit = [ANAGRAMMER, "submit", "--state", state]
    jobs.write_text(json.dumps([{"command": ["true"]}] * 100_000))
    with serve(state, "--capacity", "0"):
        (before,) = side_by_side([*submit, "--", "true"], runs=500)
        once([*submit, "--file", str(jobs)])
        (after,) = side_by_side([*submit, "--", "true"], runs=500)
    measured = f"{before.seconds * 1000:.1f} ms, then {after.seconds * 1000:.1f} ms"
    report("submit, with 0 and 100,000 jobs queued", measured, "level", after.seconds < 1.5 * before.seconds)


def fair_share(root: str) -> None:
    state, master = f"{root}/fair", os.environ["MESOS_MASTER"]
    with serve(state, "--master", master):
        once([ANAGRAMMER, "submit", "--state", state, "--wait", "--", "true"])
        once([ANAGRAMMER, "submit", "--state", state, "--array", "1-1000000", "--", "sleep", "0.05"])
        time.sleep(1)  # The leases' terms have just begun, which is the worst moment to arrive.
        second = once([ANAGRAMMER, "run", "--master", master, "--", "true"])
    report("a second framework gets half the cpus", f"after {second.seconds:.1f} s", "15 s", second.seconds < 15)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        throughput(root)
        latency(root)
        backlog(root)
        fair_share(root)
        output = once(["sh", "-c", f"{ANAGRAMMER} run -- head -c 1G /dev/zero | wc -c"])
        report("run, 1 GiB of output", f"{output.seconds:.1f} s, {output.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
