"""What all the tests of the demo and the packages use."""

import os
import shlex
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def package(pattern):
    found = list(Path(os.environ["PACKAGES"]).glob(pattern))
    assert len(found) == 1, f"expected one {pattern} from tools/package, and found {found}"
    return found[0]


def run(*command, status=0, **options):
    """Return the command's output, and fail with it unless the command ends with that status."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    ended = subprocess.run(command, text=True, timeout=900, **streams, **options)
    assert ended.returncode == status, f"{shlex.join(map(str, command))} gave {ended.returncode}:\n{ended.stdout}"
    return ended.stdout


def until(what, holds, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := holds():
                return value
            why = repr(value)
        except (AssertionError, OSError) as error:
            why = error
        assert time.monotonic() < deadline, f"gave up waiting until {what}: {why}"
        time.sleep(0.1)


def folder_in_memory():
    """Return a folder for the length of the module. Packages install much faster there, and nothing needs deleting."""
    assert os.getppid() == 1, "start these tests with tests/demo/run, which gives them namespaces of their own"
    folder = Path(tempfile.mkdtemp(prefix="demo"))
    unittest.addModuleCleanup(folder.rmdir)
    run("mount", "--types=tmpfs", "--options=mode=755", "none", folder)
    unittest.addModuleCleanup(run, "umount", "--lazy", folder)
    return folder
