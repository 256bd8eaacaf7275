"""How soon each page of the web UI shows its content in Chromium, with a million members and a thousand hosts."""

import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from measure import ANAGRAMMER, once, report
from results import FILL_RESULTS, HUNDRED
from servers import serve

HOSTS = 1000
# Each view, what on it can be used first, and the last that it waits for.
VIEWS = [
    ("", ".figure", "td .bar"),
    ("jobs", "td a", "td a"),
    ("hosts", "td .bar", "td .bar"),
    ("queues", "td a", "td a"),
    ("jobs/1", ".tabs", ".terminal:not(:empty)"),
    ("jobs/1?from=900000&member=900001", ".tabs", ".terminal:not(:empty)"),
    ("jobs/1?item=seed%3D99", ".tabs", "td a[href*='member=99']"),
    ("jobs/1?state=failed", ".tabs", ".empty"),
    ("jobs/2?state=queued", ".tabs", "td a"),
    ("jobs/1?tab=results", ".grid", "circle"),
    ("jobs/1?tab=results&sort=loss", ".tabs", ".grid"),
    ("jobs/1?tab=results&filter=epochs%3E48", ".tabs", ".grid"),
    ("jobs/1?tab=usage", ".tabs", ".timeline"),
]
AWAIT_ELEMENTS = """const [selectors, done] = arguments;
const times = selectors.map((selector) => new Promise((resolve) => {
  const look = () => (document.querySelector(selector) ? resolve(performance.now() / 1000) : setTimeout(look, 5));
  look();
}));
Promise.all(times).then(done);"""


def call(url: str, body: object, method: str = "POST") -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)["value"]


@contextmanager
def browser() -> Iterator[str]:
    """Gives the URL of a WebDriver session."""
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        line = next(line for line in driver.stdout or [] if "started successfully" in line)
        url = f"http://127.0.0.1:{line.split()[-1].rstrip('.')}/session"
        flags = ["--headless", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        session = call(url, {"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}})["sessionId"]
        try:
            yield f"{url}/{session}"
        finally:
            call(f"{url}/{session}", None, "DELETE")
            driver.terminate()


def fill(state: str) -> None:
    with serve(state, "--capacity=0"):
        params = [f"--param={name}={HUNDRED}" for name in ("width", "depth", "seed")]
        once([ANAGRAMMER, "submit", "--state", state, *params, "--", "true"])
        once([ANAGRAMMER, "submit", "--state", state, "--gpus=1", "--array=1-1000000", "--", "true"])
    once([FILL_RESULTS, state])
    with closing(sqlite3.connect(Path(state, "state.db"))) as db, db:
        db.execute("UPDATE jobs SET started = submitted WHERE id = 1")


def start_workers(state: str, stack: ExitStack) -> None:
    url = Path(state, "address").read_text().strip()
    for _ in range(HOSTS):
        command = [ANAGRAMMER, "worker", url, "--state", state, "--capacity=1"]
        worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(worker.kill)
    while len(json.loads(once([ANAGRAMMER, "agents", "--json", "--state", state]).output)) < HOSTS:
        time.sleep(0.5)


def load(session: str, url: str, selectors: list[str]) -> list[float]:
    call(f"{session}/url", {"url": "about:blank"})
    call(f"{session}/url", {"url": url})
    return list(call(f"{session}/execute/async", {"script": AWAIT_ELEMENTS, "args": [selectors]}))


def main() -> None:
    with tempfile.TemporaryDirectory() as root, ExitStack() as stack:
        state = f"{root}/state"
        fill(state)
        stack.enter_context(serve(state, "--capacity=0"))
        start_workers(state, stack)
        session = stack.enter_context(browser())
        link = once([ANAGRAMMER, "ui", "--state", state]).output.split()[0]
        load(session, link, [".figure"])
        for view, *selectors in VIEWS:
            runs = [load(session, f"{link.split('#')[0]}#/{view}", selectors) for _ in range(3)]
            usable, whole = (statistics.median(times) for times in zip(*runs, strict=True))
            report(f"#/{view}", f"usable after {usable:.2f} s, whole after {whole:.2f} s", "1 s", usable < 1)


if __name__ == "__main__":
    main()
