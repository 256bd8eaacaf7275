"""A word count beside the same mapper and reducer around `LC_ALL=C sort`."""

import itertools
import os
import random
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, report, side_by_side

MAP = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
REDUCE = """awk -F'\\t' '$1 != k { if (n) print k "\\t" n; k = $1; n = 0 } { n += $2 } END { print k "\\t" n }'"""


def write_text(path: str, megabytes: int) -> None:
    """English words, as unevenly common as in real text."""
    chance = random.Random(megabytes)
    words = Path("/usr/share/dict/american-english").read_text().split()
    chance.shuffle(words)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(chance.choices(words, cum_weights=weights, k=10)) + "\n" for _ in range(200_000)]
    with open(path, "w") as text:
        while text.tell() < megabytes * 10**6:
            text.writelines(chance.choices(lines, k=1000))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for megabytes, runs in [(5, 3), (500, 1)]:
            write_text(text := f"{folder}/text", megabytes)
            ours = [ANAGRAMMER, "mapreduce", "--map", MAP, "--reduce", REDUCE, text]
            local, mesos, peer = side_by_side(
                [*ours, "--output", f"{folder}/local"],
                [*ours, "--output", f"{folder}/mesos", "--master", os.environ["MESOS_MASTER"]],
                ["sh", "-c", f"{MAP} {text} | LC_ALL=C sort | {REDUCE} >{folder}/peer"],
                runs=runs,
            )
            if len({Path(folder, name).read_bytes() for name in ["local/part-00000", "mesos/part-00000", "peer"]}) > 1:
                raise SystemExit("the counts differ")
            for where, cost in [("this machine", local), ("Mesos", mesos)]:
                ratio = peer.seconds / cost.seconds
                measured = f"{cost.seconds:.1f} s, {ratio:.2f} times as fast as sort, {cost.megabytes:.0f} MB"
                target = "1.5" if megabytes == 500 and cost is local else ""
                report(f"word count, {megabytes} MB, {where}", measured, target, ratio >= 1.5)


if __name__ == "__main__":
    main()
