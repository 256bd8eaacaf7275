"""tools/demo, with the tarball's program and away from the checkout."""

import os
import re
import signal
import socket
import subprocess
import unittest
import urllib.error
import urllib.request

from support import CHECKOUT, folder_in_memory, package, run, until


def setUpModule():
    global scratch, demo
    scratch = folder_in_memory()
    run("tar", "-xf", package("*.tar.gz"), "--strip-components=1", "-C", scratch)
    demo = [CHECKOUT / "tools/demo", "--binary", "bin/anagrammer", "--port", "0"]


class Loopback(unittest.TestCase):
    def test_its_hints_work_and_ctrl_c_leaves_nothing(self):
        (scratch / "pages").mkdir()
        (scratch / "pages/index.html").write_text("Our stand-in")
        log = scratch / "log"
        with log.open("w") as output:
            command = [*demo, "--mesos-port", "0", "--mesos-pages", "pages"]
            running = subprocess.Popen(command, cwd=scratch, stdout=output, stderr=output, start_new_session=True)
        self.addCleanup(running.terminate)
        until("it listens", lambda: "Listening on" in log.read_text() or running.poll() is not None)
        said = log.read_text()
        self.assertIn("Listening on http://127.0.0.1:", said)

        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        master = re.search(r"Mesos is at (\S+)", said)[1]
        with direct.open(master) as page:
            self.assertEqual(page.read(), b"Our stand-in")
        for path in ["/api/v1/scheduler", "/api/v1", "/teardown"]:
            with self.assertRaisesRegex(urllib.error.HTTPError, "401"):
                direct.open(master + path, data=b"{}")
        self.assertNotIn("#token=", said)
        hints = re.findall(r"^  ((?:export|anagrammer) .*)$", said, re.MULTILINE)
        print_sandbox = "sh -c 'readlink /proc/$PPID/cwd'"
        job = ["anagrammer cancel last", f"anagrammer submit --wait -- {print_sandbox}", "anagrammer logs last"]
        output = run("bash", "-ec", "\n".join([*hints, *job]), cwd=scratch)
        self.assertIn("/#token=", output)
        self.assertIn('"sword"', (scratch / "result.dot").read_text())
        sandbox = output.splitlines()[-1]
        self.assertRegex(sandbox, r"/agent[01]/slaves/.*/executors/")
        self.assertTrue(os.path.isdir(sandbox))

        os.killpg(running.pid, signal.SIGINT)
        self.assertEqual(running.wait(timeout=30), 128 + signal.SIGINT, log.read_text())
        self.assertFalse(os.path.exists(sandbox))
        self.assertNotIn("mesos-", run("ps", "-e", "--format=comm"))

    def test_a_port_in_use_is_reported(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = str(taken.getsockname()[1])
            self.assertIn(f"cannot listen on port {port}", run(*demo, "--mesos-port", port, status=1, cwd=scratch))
