"""The load on a real master with many agents, beside what the model in scale.rs gives for the same work."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from measure import ANAGRAMMER, once, report
from servers import serve

SLOTS = 4
SECONDS = 40


def calls() -> float:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{os.environ['MESOS_MASTER']}/metrics/snapshot") as reply:
        return float(
            sum(
                count
                for name, count in json.load(reply).items()
                if name.startswith("master/frameworks/") and name.endswith("/calls")
            )
        )


def measure(agents: int) -> None:
    lengths = [random.uniform(0.5, 1.5) for _ in range(agents * SLOTS * SECONDS)]
    with tempfile.TemporaryDirectory() as state, serve(state, "--master", os.environ["MESOS_MASTER"]):
        Path(state, "lengths").write_text("".join(f"{length:.3f}\n" for length in lengths))
        began = time.perf_counter()
        once([ANAGRAMMER, "submit", "--state", state, "--wait", "--each-line", f"{state}/lengths", "--", "sleep"])
        seconds = time.perf_counter() - began
        report(
            f"{agents} real agents",
            f"slots {100 * sum(lengths) / (seconds * agents * SLOTS):.0f}% busy, {calls() / seconds:.0f} calls/s",
        )
    subprocess.run([Path(ANAGRAMMER).parent / "examples/scale", str(agents), "1", str(len(lengths))], check=True)


def main() -> None:
    cluster = Path(__file__).parent.parent / "tools/mesos/cluster"
    for agents in ["8", "64"]:
        subprocess.run(
            [
                cluster,
                "--agents",
                agents,
                "--resources",
                f"cpus:{SLOTS};mem:4096",
                "--",
                sys.executable,
                __file__,
                agents,
            ],
            check=True,
        )


if __name__ == "__main__":
    measure(int(sys.argv[1])) if sys.argv[1:] else main()
