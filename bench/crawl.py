"""The crawl, from start to exit, beside `an` and beside one Mesos task per job."""

import os
import re
import tempfile

import task_per_job
from measure import ANAGRAMMER, Cost, report, side_by_side
from servers import everywhere


def jobs_per_second(crawl: Cost) -> float:
    return 2 * int(re.findall(r"Wrote (\d+) words", crawl.output)[0]) / crawl.seconds


def main() -> None:
    ours, an = side_by_side([ANAGRAMMER, "listen"], ["/usr/games/an", "-l", "1", "listen"], runs=50)
    ratio = an.seconds / ours.seconds
    report("anagrams of listen", f"{ours.seconds * 1000:.1f} ms, {ratio:.1f} times as fast as an", "2", ratio >= 2)

    step = [ANAGRAMMER, "word", "--find", "step"]
    local, mesos = side_by_side(step, [*step, "--master", os.environ["MESOS_MASTER"]], runs=7)
    met = local.seconds < 0.5 and local.megabytes < 150
    report("step crawl, this machine", f"{local.seconds:.2f} s, {local.megabytes:.0f} MB", "0.5 s, 150 MB", met)

    with tempfile.TemporaryDirectory() as root, everywhere(root) as states:
        for source, state in states.items():
            direct, served = side_by_side(step, [*step, "--submit", "--state", state], runs=7)
            if source == "Mesos":
                # Measured above, when no server's leases held the cluster.
                direct = mesos
            ratio = served.seconds / direct.seconds
            measured = f"{served.seconds:.2f} s, {ratio:.1f} times as long as without one"
            report(f"step crawl through a server, on {source}", measured, "2", ratio <= 2)

    baseline = task_per_job.jobs_per_second(os.environ["MESOS_MASTER"])
    ratio = jobs_per_second(mesos) / baseline
    report("one Mesos task per job, with REVIVE", f"{baseline:.0f} jobs/s")
    measured = f"{mesos.seconds:.2f} s, {jobs_per_second(mesos):.0f} jobs/s, {ratio:.0f} times that"
    report("step crawl, Mesos", measured, "100", ratio >= 100)


if __name__ == "__main__":
    main()
