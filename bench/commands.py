"""Commands through `serve` and `run`, with output kept and state durable, beside the bare cost of starting them."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL

from measure import ANAGRAMMER, once, report, side_by_side
from servers import everywhere, peak_mebibytes, serve, with_worker

USUAL = 10_000
BARE = str(Path(ANAGRAMMER).with_name("examples") / "bare_spawn")
# Per cent of the bare rate, from USUAL commands on and for fewer.
TARGETS = {"serve, this machine": 75, "serve, a worker over TLS": 75, "serve, Mesos": 60}
SHORT_TARGETS = {"run": 65}


@contextmanager
def hyperqueue(root: str) -> Iterator[list[str]]:
    """With output files and a journal, as we keep both."""
    hq = ["hq", "--server-dir", f"{root}/hq"]
    with subprocess.Popen([*hq, "server", "start", "--journal", f"{root}/hq.journal"], stdout=DEVNULL, stderr=DEVNULL):
        while subprocess.run([*hq, "server", "info"], capture_output=True, check=False).returncode:
            time.sleep(0.05)
        with subprocess.Popen([*hq, "worker", "start", "--cpus", "2"], stdout=DEVNULL, stderr=DEVNULL):
            try:
                yield [*hq, "submit", "--wait"]
            finally:
                once([*hq, "server", "stop"])


def throughput(root: str, states: dict[str, str], count: int) -> None:
    trues = ["--array", f"1-{count}", "--", "/bin/true"]
    contenders = {
        f"serve, {name}": [ANAGRAMMER, "submit", "--state", state, "--wait", *trues] for name, state in states.items()
    }
    contenders["run"] = [ANAGRAMMER, "run", "--capacity", "2", *trues]
    contenders["xargs"] = ["sh", "-c", f"seq {count} | xargs -P2 -I{{}} /bin/true"]
    if count < USUAL:
        contenders["GNU parallel"] = ["sh", "-c", f"seq {count} | parallel -j2 /bin/true"]
    with ExitStack() as peers:
        if shutil.which("hq"):
            contenders["HyperQueue"] = [*peers.enter_context(hyperqueue(root)), *trues]
        runs = 1 if count > USUAL else 5 if count == USUAL else 25
        bare, *costs = side_by_side([BARE, str(count), "2"], *contenders.values(), runs=runs)
    report(f"{count} times /bin/true, bare posix_spawn", f"{count / bare.seconds:.0f} jobs/s")
    for name, cost in zip(contenders, costs, strict=True):
        share = 100 * bare.seconds / cost.seconds
        target = (TARGETS if count >= USUAL else SHORT_TARGETS).get(name, 0)
        measured = f"{count / cost.seconds:.0f} jobs/s, {share:.0f}% of that"
        report(f"  {name}", measured, f"{target}%" if target else "", share >= target)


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
        params = [f"--param={name}=0,1,2,3,4,5,6,7,8,9" for name in "abcdefg"]
        sweep = once([*submit, "--queue", "held", *params, "--", "echo", "{a}"])
        met = sweep.seconds < 0.2 and peak_mebibytes(server) < 100
        measured = f"{sweep.seconds * 1000:.1f} ms, {peak_mebibytes(server):.0f} MiB"
        report("queue a sweep of ten million points", measured, "0.2 s, 100 MiB", met)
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


def growth(root: str) -> None:
    """What ten times as many jobs cost, where each has its own shape or waits for the one before."""
    jobs = Path(root, "growth.json")
    shapes, retries = [], []
    for count in [2_000, 20_000]:
        state = f"{root}/growth{count}"
        submit = [ANAGRAMMER, "submit", "--state", state, "--file", str(jobs)]
        with serve(state, "--capacity", "2", "--capacity-mem", "1T"):
            links = [{"command": ["true"], "name": f"j{at + 1}", "after": [f"j{at}"]} for at in range(count - 1)]
            jobs.write_text(json.dumps([{"command": ["false"], "name": "j0"}, *links]))
            once(["sh", "-c", '! "$@" --wait', "-", *submit])
            retries.append(once([ANAGRAMMER, "retry", "--state", state, "j0"]).seconds)
            jobs.write_text(json.dumps([{"command": ["true"], "mem": at + 1} for at in range(count // 4)]))
            shapes.append(once([*submit, "--wait"]).seconds)
    for what, (few, many) in [("500 and 5,000 distinct --mem", shapes), ("retry of 2,000 and 20,000 skipped", retries)]:
        report(what, f"{few:.2f} s, then {many:.2f} s", "15 times", many < 15 * few)


def fair_share(root: str) -> None:
    state, master = f"{root}/fair", os.environ["MESOS_MASTER"]
    with serve(state, "--master", master):
        once([ANAGRAMMER, "submit", "--state", state, "--wait", "--", "true"])
        once([ANAGRAMMER, "submit", "--state", state, "--array", "1-1000000", "--", "sleep", "0.05"])
        time.sleep(1)  # The leases' terms have just begun, which is the worst moment to arrive.
        second = once([ANAGRAMMER, "run", "--master", master, "--", "true"])
    report("a second framework gets half the cpus", f"after {second.seconds:.1f} s", "15 s", second.seconds < 15)


def large_output(root: str) -> None:
    state = f"{root}/output"
    gibibyte = "head -c 1G /dev/zero"
    with serve(state):
        for sink, bare_sink, name in [("| wc -c", "| wc -c", "a pipe"), (">file", "| cat >file", "a file")]:
            scripts = [
                f"{gibibyte} {bare_sink}",
                f"{ANAGRAMMER} run -- {gibibyte} {sink}",
                f"{ANAGRAMMER} run --submit --state {state} -- {gibibyte} {sink}",
            ]
            bare, own, submitted = side_by_side(*(["sh", "-c", script] for script in scripts), runs=3)
            report(f"1 GiB into {name}, through a bare pipe", f"{bare.seconds:.2f} s")
            times = own.seconds / bare.seconds
            measured = f"{own.seconds:.2f} s, {times:.1f} times that, {own.megabytes:.0f} MB"
            report("  run", measured, "3 times", times <= 3)
            report("  run --submit", f"{submitted.seconds:.2f} s, {submitted.seconds / bare.seconds:.1f} times that")


def printing() -> None:
    """Commands that each print a line. A halt keeps members from being sent ahead."""
    styles = ["run", "run --unordered --tag", "run --halt 1"]
    scripts = [f"{ANAGRAMMER} {style} -j 2 --each-line - -- /bin/echo" for style in styles]
    commands = (["sh", "-c", f"seq {USUAL} | {script}"] for script in ["xargs -P2 -n1 /bin/echo", *scripts])
    xargs, *costs = side_by_side(*commands, runs=3)
    report(f"{USUAL} times /bin/echo, xargs", f"{xargs.seconds:.2f} s")
    for style, cost in zip(styles, costs, strict=True):
        report(f"  {style}", f"{cost.seconds:.2f} s, {cost.seconds / xargs.seconds:.2f} times that")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        encrypted = f"{root}/encrypted"
        with everywhere(root) as states, with_worker(encrypted, scheme="https"):
            states["a worker over TLS"] = encrypted
            for count in [USUAL // 100, USUAL, USUAL * 10]:
                throughput(root, states, count)
        latency(root)
        backlog(root)
        growth(root)
        fair_share(root)
        large_output(root)
        printing()


if __name__ == "__main__":
    main()
