"""The REST API: single submissions from many clients, and what the web UI asks with up to a million jobs stored."""

import json
import os
import re
import statistics
import tempfile
import time
import urllib.request
from pathlib import Path

from measure import once, report
from servers import peak_mebibytes, serve

BATCH = 10_000
QUERIES = {
    "overview": "overview",
    "newest": "jobs?limit=50",
    "oldest": "jobs?limit=50&before=51",
    "one job": "jobs/1/members",
    "by state": "jobs?limit=50&state=failed",
    "by queue": "jobs?limit=50&queue=rare",
    "by name": "jobs?limit=50&name=Rare",
    "pipelines": "pipelines",
}


def access(state: str) -> tuple[str, str]:
    return f"{Path(state, 'address').read_text().strip()}/api/v1", f"Bearer {Path(state, 'token').read_text().strip()}"


def ask(state: str, path: str, body: object = None) -> float:
    url, token = access(state)
    request = urllib.request.Request(
        f"{url}/{path}", json.dumps(body).encode() if body else None, {"Authorization": token}
    )
    began = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        reply.read()
    return time.perf_counter() - began


def syncs_a_second(folder: str) -> float:
    with open(f"{folder}/synced", "wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(500):
            file.write(bytes(4096))
            os.fdatasync(file)
        return 500 / (time.perf_counter() - began)


def submissions(root: str, clients: int, capacity: int) -> None:
    state, script = f"{root}/{clients}-{capacity}", Path(root, "post.lua")
    script.write_text("""wrk.method = "POST"; wrk.body = '{"command": ["true"]}'""")
    with serve(state, f"--capacity={capacity}"):
        url, token = access(state)
        said = once(
            ["wrk", "-t1", f"-c{clients}", "-d5s", "-s", str(script), "-H", f"Authorization: {token}", f"{url}/jobs"]
        ).output
    if "Non-2xx" in said or "Socket errors" in said:
        raise SystemExit(said)
    rate = float(re.findall(r"Requests/sec: *([\d.]+)", said)[0])
    measured = f"{rate:.0f}/s, {rate / syncs_a_second(root):.1f} times the disk's syncs"
    report(
        f"submissions, {clients} clients, {capacity} jobs running",
        measured,
        "5000" if clients == 32 else "",
        rate >= 5000,
    )


def queries(state: str) -> None:
    with serve(state, "--capacity=0") as server:
        ask(state, "jobs", {"command": ["true"], "name": "a rare one", "queue": "rare"})
        for batch in range(100):
            ask(state, "jobs", [{"command": ["true"], "name": f"photo {batch}-{number}"} for number in range(BATCH)])
            if batch + 1 in (1, 10, 100):
                times = {name: statistics.median(ask(state, path) for _ in range(9)) for name, path in QUERIES.items()}
                measured = ", ".join(f"{name} {seconds * 1000:.1f}" for name, seconds in times.items())
                report(
                    f"the UI's queries in ms, {(batch + 1) * BATCH} jobs, {peak_mebibytes(server):.0f} MiB", measured
                )


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        for clients, capacity in [(1, 0), (32, 0), (32, 2), (320, 0)]:
            submissions(root, clients, capacity)
        queries(f"{root}/queries")


if __name__ == "__main__":
    main()
