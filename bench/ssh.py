"""Short commands and a large file through a real sshd, start to exit, beside the bare cost and GNU parallel."""

import os
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, once, report, side_by_side

BARE = str(Path(ANAGRAMMER).with_name("examples") / "bare_spawn")
COUNT = 10_000
# GNU parallel is timed on fewer, as each command costs it the same.
GNU_COUNT = 100
RUN = [ANAGRAMMER, "run", "--ssh", "2/node1"]


def gnu_rate(*options: str) -> float:
    script = f"seq {GNU_COUNT} | parallel {' '.join(options)} -S 2/node1 /bin/true"
    rate = GNU_COUNT / once(["sh", "-c", script]).seconds
    report(f"GNU parallel -S {' '.join(options)}", f"{rate:.1f} jobs/s")
    return rate


def commands() -> None:
    # With -M it shares one connection between its commands.
    gnu = max(gnu_rate(), gnu_rate("-M"))
    for count in [COUNT // 100, COUNT, COUNT * 10]:
        run = [*RUN, "--array", f"1-{count}", "--", "/bin/true"]
        parallel = ["sh", "-c", f"seq {count} | {ANAGRAMMER} parallel -S 2/node1 /bin/true"]
        bare, *costs = side_by_side([BARE, str(count), "2"], run, parallel, runs=1 if count > COUNT else 5)
        for name, cost in zip(["run --ssh", "parallel -S"], costs, strict=True):
            rate = count / cost.seconds
            share = 100 * bare.seconds / cost.seconds
            measured = f"{rate:.0f} jobs/s, {share:.0f}% of bare, {rate / gnu:.0f} times GNU"
            target = "60%, 20 times" if count >= COUNT else ""
            report(f"{count} times /bin/true, {name}", measured, target, share >= 60 and rate >= 20 * gnu)


def large_file(root: str) -> None:
    Path(root, "large").write_bytes(os.urandom(300 << 20))
    scripts = [f"ssh node1 'cat >{root}/copy' <large", f"{' '.join(RUN)} --in large -- true"]
    bare, ours = (once(["sh", "-c", f"cd {root}; {script}"]) for script in scripts)
    report("an input of 300 MB", f"{ours.seconds:.2f} s, {ours.seconds / bare.seconds:.1f} times ssh and cat")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        first, later = (once([*RUN, "--", "/bin/true"]) for _ in range(2))
        report("one command, first and later", f"{first.seconds:.2f} s, {later.seconds:.2f} s")
        commands()
        large_file(root)


if __name__ == "__main__":
    main()
