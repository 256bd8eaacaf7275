"""Pipelines of 2 kB documents: beside a plain loop on each broker, with more copies, and with more terms."""

import contextlib
import json
import os
import random
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import ANAGRAMMER, report, side_by_side

DOCUMENTS = 50_000
WORDS = [word for word in Path("/usr/share/dict/american-english").read_text().split() if word.isalpha()]
PLAIN_LOOP = str(Path(ANAGRAMMER).parent / "examples/plain_loop")


def write_documents(folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        words = random.choices(WORDS, k=215)
        words[random.randrange(len(words))] = f"user{number}@example.org"
        (file := folder / f"{number}.txt").write_text(" ".join(words))
        os.utime(file, (0, 0))
    return folder


def pipeline(files: Path, transport: str, annotators: list[object], copies: int = 1, port: int = 0) -> list[str]:
    keys = {f"{transport.lower()}.port": port} if port else {}
    reader = {"class": "FolderReader", "folders": str(files)}
    sending = {**keys, "collectionreader": reader, "consumers": [f"{transport}TransportSender"]}
    receiving = {**keys, "collectionreader": f"{transport}TransportReceiver", "annotators": annotators}
    receiving["consumers"] = ["print.Entities"]
    with tempfile.NamedTemporaryFile("w", dir=files.parent, suffix=".yml", delete=False) as config:
        json.dump({"pipelines": [{"config": sending}, {"config": receiving, "multiplicity": copies}]}, config)
    return [ANAGRAMMER, "pipeline", config.name, "--until-idle"]


@contextlib.contextmanager
def broker(name: str, folder: Path) -> Iterator[int]:
    port = random.randrange(12_000, 30_000)
    tool = [str(Path(__file__).parent.parent / "tools/broker"), name, str(folder), *map(str, range(port, port + 3))]
    apart = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with subprocess.Popen([*apart, *tool], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


def on_brokers(files: Path, names: list[str]) -> None:
    for name in names:
        with broker(name.lower(), files.parent / name) as port:
            commands = (
                pipeline(files, name, ["regex.Email"], port=port),
                [PLAIN_LOOP, name.lower(), str(port), str(files)],
            )
            ours, plain = side_by_side(*commands, runs=3 if name == "Redis" else 1)
        if not ours.output.count("@example.org") == plain.output.count("@example.org") == DOCUMENTS:
            raise SystemExit(f"{name}: documents are missing")
        ratio = plain.seconds / ours.seconds
        report(
            f"pipeline, {name}", f"{DOCUMENTS / ours.seconds:.0f}/s, {ratio:.2f} times the plain loop", "2", ratio >= 2
        )


def in_memory(files: Path) -> None:
    (light,) = side_by_side(pipeline(files, "Memory", ["regex.Email"]), runs=3)
    report("pipeline, memory", f"{DOCUMENTS / light.seconds:.0f}/s, {light.megabytes:.0f} MB")
    few = write_documents(files.parent / "few", DOCUMENTS // 10)
    heavy: list[object] = ["regex.Email", *[{"class": "regex.Custom", "pattern": r"\b(\w+) \1\b"}] * 10]
    single = pipeline(few, "Memory", heavy)
    apart = ["sh", "-ec", f"{shlex.join(single)} & {shlex.join(single)}; wait $!"]
    one, two, both = side_by_side(single, pipeline(few, "Memory", heavy, copies=2), apart, runs=7)
    ratio = one.seconds / two.seconds
    report("pipeline, memory, slow annotators, 2 copies", f"{ratio:.2f} times as fast as 1", "1.7", ratio >= 1.7)
    report("  2 pipelines that share only the machine", f"{2 * one.seconds / both.seconds:.2f} times as fast as 1")
    commands = []
    for count in [100, 100_000]:
        terms = files.parent / f"{count}.txt"
        terms.write_text("\n".join(" ".join(random.choices(WORDS, k=random.randint(2, 3))) for _ in range(count)))
        commands.append(pipeline(files, "Memory", [{"class": "gazetteer.File", "fileName": str(terms)}]))
    small, large = side_by_side(*commands, runs=3)
    ratio = large.seconds / small.seconds
    report("gazetteer of 100,000 terms", f"{ratio:.2f} times as slow as one of 100", "3", ratio <= 3)


def main() -> None:
    random.seed(6)
    chosen = sys.argv[1:] or ["Memory", "Redis", "RabbitMQ", "ActiveMQ"]
    with tempfile.TemporaryDirectory() as folder:
        files = write_documents(Path(folder, "files"), DOCUMENTS)
        if "Memory" in chosen:
            in_memory(files)
        on_brokers(files, [name for name in chosen if name != "Memory"])


if __name__ == "__main__":
    main()
