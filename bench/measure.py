"""Times whole processes, and prints each result beside its target."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ANAGRAMMER = str(Path(__file__).resolve().parent.parent / "target/release/anagrammer")


@dataclass
class Cost:
    seconds: float
    megabytes: float
    output: str


def once(command: Sequence[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-2000:]}")
        return Cost(seconds, usage.ru_maxrss / 1000, output.read())


def side_by_side(*commands: Sequence[str], runs: int) -> list[Cost]:
    """Each command's median time and peak memory. They take turns, so that noise falls on all alike."""
    rounds = [[once(command) for command in commands] for _ in range(runs)]
    return [
        Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs), costs[0].output)
        for costs in zip(*rounds, strict=True)
    ]


def report(what: str, measured: str, target: str = "", met: bool = True) -> None:
    verdict = f"target {target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"{what:<50} {measured:<46} {verdict}", flush=True)
