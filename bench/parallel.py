"""`anagrammer parallel` beside GNU parallel and xargs, on short commands and on a large stream."""

import os
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, report, side_by_side

COMMANDS = 10_000
STREAM_BYTES = 1 << 30
OURS = f"{ANAGRAMMER} parallel"


def in_bash(script: str) -> list[str]:
    """Both programs run their commands in the shell that calls them, and most people's is bash."""
    return ["bash", "-o", "pipefail", "-c", script]


def short_commands(command: str) -> None:
    runners = [f"{OURS} -j2", "parallel -j2", "xargs -P2 -n1"]
    ours, gnu, xargs = side_by_side(*(in_bash(f"seq {COMMANDS} | {runner} {command}") for runner in runners), runs=3)
    if sorted(ours.output.split()) != sorted(gnu.output.split()):
        raise SystemExit(f"the outputs of {command} differ")
    report(f"{COMMANDS} times {command}", f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB")
    for name, peer, target in [("GNU parallel", gnu, 7), ("xargs -P", xargs, 1)]:
        ratio = peer.seconds / ours.seconds
        report(f"  {name}", f"{peer.seconds:.2f} s, {ratio:.2f} times as long", f"{target} times", ratio >= target)


def stream(root: str) -> None:
    file = Path(root, "lines")
    mebibyte = (b"x" * 63 + b"\n") * (1 << 14)
    with file.open("wb") as lines:
        for _ in range(STREAM_BYTES // len(mebibyte)):
            lines.write(mebibyte)
    scripts = [f"cat {file} | {runner} -j2 --pipe wc -l" for runner in [OURS, "parallel"]]
    ours, gnu = side_by_side(*map(in_bash, scripts), runs=3)
    if ours.output != gnu.output:
        raise SystemExit("the counts of lines differ")
    report("--pipe over 1 GiB into wc -l", f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB")
    ratio = gnu.seconds / ours.seconds
    report("  GNU parallel", f"{gnu.seconds:.2f} s, {ratio:.2f} times as long", "2 times", ratio >= 2)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        for command in ["true", "echo"]:
            short_commands(command)
        stream(root)


if __name__ == "__main__":
    main()
