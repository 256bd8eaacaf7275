"""What memory that sizes itself costs: an array that outgrows its host, and the sampling of idle members."""

import os
import resource
import sys
import tempfile

from measure import ANAGRAMMER, once, report

HOG = [sys.executable, "-c", "import time; held = b'x' * (400 << 20); time.sleep(1)"]
IDLE_SECONDS = 5


def outgrowing() -> None:
    run = [ANAGRAMMER, "run", "--capacity", "8", "--capacity-mem", "1G", "--array", "1-12"]
    told = once([*run, "--mem", "450M", "--", *HOG])
    untold = once([*run, "--", *HOG])
    stops = untold.output.count("was stopped for memory")
    report("12 members of 400 MiB in 1 GiB", f"{untold.seconds:.1f} s, {stops} stops")
    report("  with the right --mem", f"{told.seconds:.1f} s")


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    once(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def idle() -> None:
    run = [ANAGRAMMER, "run", "-j", "32", "--array", "1-32", "--", "sh", "-c"]
    extra = cpu_seconds([*run, f"sleep {IDLE_SECONDS}"]) - cpu_seconds([*run, "sleep 0"])
    report("run, while 32 members sleep", f"{extra / IDLE_SECONDS:.1%} of one cpu")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        outgrowing()
        idle()


if __name__ == "__main__":
    main()
