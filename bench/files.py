"""Logs and file transfer on each offer source, beside a plain copy that is synced to disk."""

import os
import subprocess
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, report, side_by_side
from servers import everywhere


def compare(what: str, states: dict[str, str], plain: str, ours: str, most: float | None = None) -> None:
    """Both are scripts. `$ours` is the program, with its server set."""
    scripts = [plain, *(f"ours={ANAGRAMMER}; export ANAGRAMMER_STATE={state}; {ours}" for state in states.values())]
    copy, *costs = side_by_side(*(["sh", "-ec", script] for script in scripts), runs=3)
    ratios = ", ".join(f"{where} {cost.seconds / copy.seconds:.1f}" for where, cost in zip(states, costs, strict=True))
    target = f"{most:g} times" if most else ""
    is_met = most is None or all(cost.seconds <= most * copy.seconds for cost in costs)
    report(what, f"a copy takes {copy.seconds * 1000:.0f} ms; times that: {ratios}", target, is_met)


def write(path: str, size: int) -> None:
    with open(path, "wb") as file:
        for written in range(0, size, 10**6):
            file.write(os.urandom(min(size - written, 10**6)))
    os.sync()


def includes(root: str, states: dict[str, str]) -> None:
    """What a 392 MB include costs each member after the first, as one file and as a tree."""
    members = 21
    for what, files in [("one file", 1), ("10,000 files", 10_000)]:
        folder = f"include-{files}"
        os.mkdir(f"{root}/{folder}")
        for number in range(files):
            Path(root, folder, str(number)).write_bytes(os.urandom(392 * 10**6 // files))
        submit = [ANAGRAMMER, "submit", "--wait", "--fresh", "-j1", f"--array=1-{members}", f"--include={folder}"]
        costs = []
        for where, state in states.items():
            env = {**os.environ, "ANAGRAMMER_STATE": state}
            subprocess.run([*submit, "--", "date", "+%s.%N"], check=True, capture_output=True, cwd=root, env=env)
            printed = subprocess.check_output([ANAGRAMMER, "logs", "last"], text=True, env=env)
            starts = [float(line) for line in printed.split()]
            costs.append(f"{where} {(max(starts) - min(starts)) / (members - 1) * 1000:.0f} ms")
        report(f"a 392 MB include, {what}", f"each further member: {', '.join(costs)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as root, everywhere(root, "--output-limit=0") as states:
        data, folder = f"{root}/data", f"{root}/small"
        copy = f"cp {data} copy; sync copy"
        for size in [10**4, 3 * 10**7, 3 * 10**8]:
            write(data, size)
            # A new last line each time, or the caches would have it.
            fresh = f"date +%N >>{data}"
            most = 3 if size == 3 * 10**8 else None
            compare(
                f"a file in, {size / 10**6:g} MB",
                states,
                copy,
                f"{fresh}; cd {root}; $ours submit --wait --in data -- true",
                most,
            )
            # The member links its output to the data, so that only the transfer is timed.
            compare(
                "  out",
                states,
                copy,
                f"{fresh}; $ours submit --wait --out copy -- ln {data} copy",
                most,
            )
            compare(
                "  out, and fetched",
                states,
                copy,
                f"{fresh}; $ours submit --wait --out copy -- cp {data} copy; $ours fetch last",
            )
            compare(
                "  as a log, and read",
                states,
                copy,
                f"{fresh}; $ours submit --wait -- cat {data}; $ours logs last >/dev/null",
            )
        os.mkdir(folder)
        fresh = f"for n in $(seq 1000); do echo $$ $n >{folder}/$n; done"
        compare(
            "1,000 small files in",
            states,
            f"{fresh}; cp -r {folder} copy; sync copy/*",
            f"{fresh}; cd {root}; $ours submit --wait --in small -- true",
        )
        make = "seq $$0000 $$9999 | split -a 4 -l 1 - small/"
        compare(
            "10,000 small files out of one member, and fetched",
            states,
            f"mkdir small; {make}; sync -f small",
            f"$ours submit --wait --out 'small/*' -- sh -c \"{make}\"; $ours fetch last",
        )
        compare(
            "  out of 10,000 members",
            states,
            "mkdir small; seq 10000 | xargs -P 2 -I {} sh -c 'echo $$ {} >small/{}'; sync -f small",
            "$ours submit --wait --array 1-10000 --out 'small/{}' -- sh -c 'echo $$ {} >small/{}'; $ours fetch last",
        )
        includes(root, states)


if __name__ == "__main__":
    main()
