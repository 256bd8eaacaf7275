"""`tools/test python` runs these, and names the program and the pool's cluster in the environment."""

import json
import os
import subprocess
import sys
import textwrap
import time

import pytest

import anagrammer

# The arguments that put a pool on the offer source under test.
WHERE = json.loads(os.environ.get("POOL_ARGUMENTS", "{}"))
PATIENCE = 60


@pytest.fixture(scope="module")
def pool():
    with anagrammer.Executor(**WHERE) as pool:
        yield pool


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def script(tmp_path):
    """Starts a program with this text, in which `WHERE` has the pool's arguments."""
    started = []

    def start(text, **options):
        path = tmp_path / "script.py"
        path.write_text(f"import anagrammer\nWHERE = {WHERE!r}\n{textwrap.dedent(text)}")
        process = subprocess.Popen([sys.executable, "-u", path], stdout=subprocess.PIPE, text=True, **options)
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def output_of(process):
    printed, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    return printed


@pytest.fixture
def gate(tmp_path):
    """A named pipe. `gate.open("w")` returns once a call of `gate.read_text` waits, and closing that lets it go on."""
    os.mkfifo(tmp_path / "gate")
    return tmp_path / "gate"


def await_that(condition):
    """For what announces no event, such as a stranger's exit."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
