"""Phrase anagrams beside Debian's `an`, with the same list. Both write to a pipe that counts the lines."""

import os
import shlex
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, report, side_by_side

# Each has a phrase, the most words and the fewest letters in a word.
CASES = [
    ("dirty room", 0, 1),
    ("a decimal point", 0, 1),
    ("madam curie radium", 0, 1),
    ("the countryside", 0, 2),
    ("statue of liberty", 0, 1),
    ("twelve angry men and a dog", 3, 1),
    ("the meaning of life", 4, 1),
    ("a rolling stone gathers", 3, 1),
    ("national public radio", 0, 3),
    ("hello big wide world", 0, 1),
]


def counted(*command: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", f"{shlex.join(command)} 2>/dev/null | wc -l"]


def main() -> None:
    with tempfile.NamedTemporaryFile("w") as words:
        listed = Path("/usr/share/dict/american-english").read_text().split()
        print(
            *(word for word in listed if word.isascii() and word.isalpha() and word.islower() and word[1:]),
            sep="\n",
            file=words,
            flush=True,
        )
        for phrase, most, fewest in CASES:
            ours = [
                ANAGRAMMER,
                "phrases",
                phrase,
                "--words",
                words.name,
                f"--min-length={fewest}",
                *[f"--max-words={most}"][:most],
            ]
            theirs = ["/usr/games/an", "-d", words.name, f"-m{fewest}", *[f"-l{most}"][:most], phrase]
            local, mesos, an = side_by_side(
                counted(*ours), counted(*ours, "--master", os.environ["MESOS_MASTER"]), counted(*theirs), runs=3
            )
            if not local.output == mesos.output == an.output:
                raise SystemExit(f"{phrase}: the answers differ")
            ratio = an.seconds / local.seconds
            measured = f"an {an.seconds:.2f} s; {ratio:.0f} times as fast in {local.megabytes:.0f} MB"
            measured += f", {an.seconds / mesos.seconds:.1f} on Mesos"
            report(
                f"{phrase}, {most or 'any'} words, {int(an.output)} lines",
                measured,
                "10" if an.seconds > 1 else "",
                ratio >= 10,
            )


if __name__ == "__main__":
    main()
