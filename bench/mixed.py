"""1,000 jobs of 1 ms to 2 s, beside a perfect first-come-first-served schedule of the same lengths."""

import heapq
import random
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, once, report
from servers import everywhere

SLOTS = 2


def perfect(lengths: list[float]) -> float:
    free_at = [0.0] * SLOTS
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def main() -> None:
    chance = random.Random(8)
    short = [chance.uniform(0.001, 0.02) for _ in range(960)]
    long = [2.0, *(chance.uniform(0.5, 2) for _ in range(39))]
    with tempfile.TemporaryDirectory() as root, everywhere(root) as states:
        for where, state in states.items():
            once([ANAGRAMMER, "submit", "--state", state, "--wait", "--", "true"])  # So that its executor is up.
            for order, lengths in [("first", long + short), ("last", short + long)]:
                Path(root, "lengths").write_text("".join(f"{length:.4f}\n" for length in lengths))
                cost = once(
                    [ANAGRAMMER, "submit", "--state", state, "--wait", "--each-line", f"{root}/lengths", "--", "sleep"]
                )
                excess = 100 * (cost.seconds / perfect(lengths) - 1)
                report(
                    f"mixed lengths, long ones {order}, {where}",
                    f"{cost.seconds:.1f} s, {excess:.1f}% over perfect",
                    "5%",
                    excess <= 5,
                )


if __name__ == "__main__":
    main()
