"""The workflow of examples/flow.yml beside make and Snakemake: from nothing, with nothing to do, and at scale."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, Cost, once, report

USUAL = 500
LARGE = 50_000
FLOW = Path(__file__).resolve().parent.parent / "examples/flow.yml"
MAKEFILE = """\
COUNTS := $(patsubst raw/%.txt,count/%.n,$(sort $(wildcard raw/*.txt)))
.SECONDARY:
total.txt: $(COUNTS) ; cat $^ > $@
clean/%.txt: raw/%.txt ; tr a-z A-Z < $< > $@
count/%.n: clean/%.txt ; wc -w < $< > $@
"""
SNAKEFILE = """\
NAMES = sorted(glob_wildcards("raw/{name}.txt").name)
rule total:
    input: expand("count/{name}.n", name=NAMES)
    output: "total.txt"
    shell: "cat {input} > {output}"
rule clean:
    input: "raw/{name}.txt"
    output: "clean/{name}.txt"
    shell: "tr a-z A-Z < {input} > {output}"
rule count:
    input: "clean/{name}.txt"
    output: "count/{name}.n"
    shell: "wc -w < {input} > {output}"
"""
COMMANDS = {
    "run": [ANAGRAMMER, "run", "--capacity", "2", "--resume", "--file", str(FLOW)],
    "make": ["make", "-s", "-j2"],
    "snakemake": ["snakemake", "-c2", "--quiet", "all"],
}


def twice(name: str, count: int) -> list[Cost]:
    """What it costs from nothing, and then with nothing to do."""
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "work")
        for part in ("raw", "clean", "count"):
            (folder / part).mkdir(parents=True)
        for number in range(count):
            (folder / f"raw/{number:05}.txt").write_text(f"text {number}" + " word" * (number % 50))
        (folder / "Makefile").write_text(MAKEFILE)
        (folder / "Snakefile").write_text(SNAKEFILE)
        os.sync()
        command = ["env", "-C", str(folder), f"XDG_STATE_HOME={root}/state", *COMMANDS[name]]
        costs = [once(command), once(command)]
        if (folder / "total.txt").read_text().split() != [str(2 + number % 50) for number in range(count)]:
            raise SystemExit(f"{name} has left a wrong total.txt")
        return costs


def medians(rounds: list[list[Cost]]) -> list[float]:
    return [statistics.median(cost.seconds for cost in costs) for costs in zip(*rounds, strict=True)]


def main() -> None:
    rounds = [[twice(name, USUAL) for name in ("run", "make")] for _ in range(7)]
    ours, make = (medians(list(costs)) for costs in zip(*rounds, strict=True))
    ratio = ours[0] / make[0]
    measured = f"{ours[0]:.2f} s, {ratio:.2f} times make's {make[0]:.2f} s"
    report(f"a workflow of {USUAL} files, from nothing", measured, "1.3 times", ratio <= 1.3)
    report("  with nothing to do", f"{ours[1]:.3f} s; make takes {make[1]:.3f} s")
    if shutil.which("snakemake"):
        snakemake = medians([twice("snakemake", USUAL)])
        for what, own, theirs, target in zip(("from nothing", "nothing to do"), ours, snakemake, (15, 10), strict=True):
            measured = f"{theirs:.2f} s, {theirs / own:.1f} times ours"
            report(f"  Snakemake, {what}", measured, f"{target} times", theirs / own >= target)

    first, again = twice("run", LARGE)
    growth = first.seconds / LARGE / (ours[0] / USUAL)
    measured = f"{first.seconds:.1f} s, {growth:.2f} times the cost for each file"
    report(f"a workflow of {LARGE} files, from nothing", measured, "1.1 times", growth <= 1.1)
    report("  with nothing to do", f"{again.seconds:.2f} s")
    mebibytes = max(first.megabytes, again.megabytes) * 1000 / 1024
    report("  peak memory", f"{mebibytes:.0f} MiB", "300 MiB", mebibytes <= 300)


if __name__ == "__main__":
    main()
