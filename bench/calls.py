"""Python calls on two workers, beside `ProcessPoolExecutor` and, if it is installed, Ray."""

import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy

import anagrammer
from measure import ANAGRAMMER, report
from servers import serve

ROUNDS = 5
BURST = 20_000
STANDARD = "ProcessPoolExecutor"


def increment(x: int) -> int:
    return x + 1


def same(x: Any) -> Any:
    return x


class Ray(Executor):
    """Ray behind the same interface. Its own references are the futures."""

    def __init__(self) -> None:
        import ray

        ray.init(num_cpus=2, include_dashboard=False, logging_level="ERROR")
        self.ray = ray
        self.functions = {function: ray.remote(function) for function in (increment, same)}

    def submit(self, fn: Any, /, *args: Any, **_: Any) -> Any:
        return self.functions[fn].remote(*args)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.ray.shutdown()


def gather(pool: Executor, futures: list[Future[Any]]) -> list[Any]:
    return list(pool.ray.get(futures)) if isinstance(pool, Ray) else [future.result() for future in futures]


def burst(pool: Executor) -> None:
    assert sum(gather(pool, [pool.submit(increment, x) for x in range(BURST)])) == BURST * (BURST + 1) // 2


def round_trips(pool: Executor) -> None:
    for x in range(1000):
        gather(pool, [pool.submit(increment, x)])


def chain(pool: Executor) -> None:
    link: Any = 0
    for _ in range(1000):
        link = pool.submit(increment, link)
    assert gather(pool, [link]) == [1000]


def there_and_back(pool: Executor, array: Any) -> None:
    array[0] += 1
    (back,) = gather(pool, [pool.submit(same, array)])
    assert back[::512].sum() == array[::512].sum()


def seconds(work: Callable[[Executor], object], pools: dict[str, Executor]) -> dict[str, float]:
    """Each pool's median. They take turns."""
    times: dict[str, list[float]] = {name: [] for name in pools}
    for _ in range(ROUNDS):
        for name, pool in pools.items():
            gather(pool, [pool.submit(increment, x) for x in range(50)])
            began = time.perf_counter()
            work(pool)
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(all) for name, all in times.items()}


def compare(
    what: str, times: dict[str, float], show: Callable[[float], str], goals: dict[str, tuple[str, float]]
) -> None:
    """`goals` has a peer for some of our pools, and how many times as fast those should be."""
    for name, taken in times.items():
        peer, goal = goals.get(name, ("", 0))
        if peer in times:
            ratio = times[peer] / taken
            report(f"{what}, {name}", f"{show(taken)}, {ratio:.2f} times {peer}", f"{goal} times", ratio >= goal)
        else:
            report(f"{what}, {name}", show(taken))


def beside_peers(pools: dict[str, Executor]) -> None:
    def without(*names: str) -> dict[str, Executor]:
        return {name: pool for name, pool in pools.items() if name not in names}

    def milliseconds(taken: float) -> str:
        return f"{taken:.3f} ms each"

    goals = {"private": (STANDARD, 2.0), "server": ("Ray", 10), "Mesos": ("Ray", 5)}
    compare("burst", seconds(burst, pools), lambda taken: f"{BURST / taken:.0f}/s", goals)
    compare("round trip", seconds(round_trips, without("Mesos")), milliseconds, {"private": ("Ray", 2)})
    compare("chain", seconds(chain, without("Mesos", STANDARD)), milliseconds, {"private": ("Ray", 2)})
    array = numpy.random.default_rng(1).random(12_500_000)
    times = seconds(lambda pool: there_and_back(pool, array), pools)
    compare("100 MB there and back", times, lambda taken: f"{taken:.3f} s", {"private": ("Ray", 1)})


def maps(ours: Executor, standard: Executor) -> None:
    for count in (10_000, 1_000_000):

        def timed(pool: Executor, count: int = count, **size: int) -> float:
            return seconds(lambda pool: sum(pool.map(increment, range(count), **size)), {"": pool})[""]

        best = min(timed(standard, chunksize=size) for size in (100, 1000, 10_000, 100_000))
        times = {STANDARD: best, "private": timed(ours)}
        compare(f"map of {count}", times, lambda taken: f"{taken * 1000:.1f} ms", {"private": (STANDARD, 0.5)})


def mixed(pools: dict[str, Executor]) -> None:
    """There is an even number of each length, so two workers that lose no time take half the sum."""
    long_first = [2.0] * 2 + [0.2] * 20 + [0.02] * 100 + [0.001] * 200
    ways: dict[str, Callable[[Executor, list[float]], object]] = {
        "submit": lambda pool, lengths: gather(pool, [pool.submit(time.sleep, length) for length in lengths]),
        "map": lambda pool, lengths: list(pool.map(time.sleep, lengths)),
    }
    for (name, pool), (way, work) in itertools.product(pools.items(), ways.items()):
        overs = []
        for lengths in (long_first, long_first[::-1]):
            list(pool.map(time.sleep, [0.2] * 4))
            began = time.perf_counter()
            work(pool, lengths)
            overs.append(100 * (2 * (time.perf_counter() - began) / sum(lengths) - 1))
        measured = "{:.1f}% and {:.1f}% over a perfect schedule".format(*overs)
        report(f"1 ms to 2 s, long first and last, {way}, {name}", measured, "5%", max(overs) <= 5)


def start() -> None:
    times = []
    for _ in range(11):
        began = time.perf_counter()
        with anagrammer.Executor(2) as pool:
            pool.submit(increment, 1).result()
            times.append(time.perf_counter() - began)
    taken = statistics.median(times)
    report("from Executor() to the first result", f"{taken:.3f} s", "0.15 s", taken <= 0.15)


def peak_mebibytes(process: str) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) >> 10


def memory() -> None:
    """In a process of its own, so that the peaks are this work's."""
    with anagrammer.Executor(2) as pool:
        (scheduler,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        for count in range(10_000, 10_000_001, 10_000):
            gather(pool, [pool.submit(increment, x) for x in range(10_000)])
            if count in (1_000_000, 10_000_000):
                peaks = f"the caller {peak_mebibytes('self')} MiB, the scheduler {peak_mebibytes(scheduler)} MiB"
                report(f"peak memory after {count} single calls", peaks)


def main() -> None:
    os.environ["ANAGRAMMER_PROGRAM"] = ANAGRAMMER
    if sys.argv[1:]:
        return memory()
    start()
    with tempfile.TemporaryDirectory() as state, serve(state, "--capacity", "2"), ExitStack() as stack:
        standard = stack.enter_context(ProcessPoolExecutor(2))
        standard.submit(increment, 1).result()
        ours: dict[str, Executor] = {
            "private": stack.enter_context(anagrammer.Executor(2)),
            "server": stack.enter_context(anagrammer.Executor(server=state)),
            "Mesos": stack.enter_context(anagrammer.Executor(master=os.environ["MESOS_MASTER"])),
        }
        maps(ours["private"], standard)
        mixed(ours)
        peers: dict[str, Executor] = {STANDARD: standard}
        if importlib.util.find_spec("ray"):
            peers["Ray"] = stack.enter_context(Ray())
        beside_peers(peers | ours)
    subprocess.run([sys.executable, __file__, "memory"], check=True)


if __name__ == "__main__":
    main()
