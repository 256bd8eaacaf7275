"""Pools and the client, with a server that is killed and started again."""

import os
import signal
import subprocess

import pytest
from conftest import await_that, output_of

import anagrammer

PROGRAM = os.environ["ANAGRAMMER_PROGRAM"]


class Server:
    def __init__(self, state):
        self.state = state
        self.port = "0"
        self.processes = []

    def start(self, *flags):
        self.process = self.run("serve", "--port", self.port, *flags, ready="Listening")
        self.url = (self.state / "address").read_text().strip()
        self.port = self.url.rpartition(":")[2]

    def run(self, *arguments, ready):
        log = self.state.with_name(f"log{len(self.processes)}")
        with log.open("w") as file:
            self.processes.append(subprocess.Popen([PROGRAM, *arguments, "--state", self.state], stderr=file))
        await_that(lambda: ready in log.read_text())
        return self.processes[-1]


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = Server(tmp_path / "state")
    monkeypatch.setenv("ANAGRAMMER_STATE", str(server.state))
    yield server
    for process in reversed(server.processes):
        process.terminate()
        process.wait()


def test_a_pool_has_a_job_for_each_function(server):
    server.start()
    with anagrammer.Executor(server=True) as pool:
        for x in range(5):
            pool.submit(abs, x)
            pool.submit(lambda x=x: x)
    client = anagrammer.Client()
    client.wait("abs", "<lambda>")
    assert sorted(job["name"] for job in client.jobs()) == ["<lambda>", "abs"]
    assert [row["state"] for row in client.results("abs")] == ["succeeded"] * 5


def test_calls_survive_a_kill_of_the_server(server, gate):
    server.start()
    with anagrammer.Executor(server=True) as pool:
        first = pool.submit(gate.read_text)
        calls = [pool.submit(lambda text, x: text * x, first, x) for x in range(200)]
        with gate.open("w") as pipe:
            server.process.kill()
            server.process.wait()
            server.start()
            pipe.write("a")
        assert [call.result() for call in calls] == ["a" * x for x in range(200)]


def test_a_lost_hosts_calls_run_again(server, gate, tmp_path):
    def work():
        if (tmp_path / "began").exists():
            return "again"
        (tmp_path / "began").write_text(str(os.getppid()))
        return gate.read_text()

    server.start("--capacity=0")
    worker = server.run("worker", server.url, "--capacity=1", ready="conn")
    with anagrammer.Executor(server=server.url, token=(server.state / "token").read_text().strip()) as pool:
        call = pool.submit(work)
        with gate.open("w"):
            worker.kill()
            os.kill(int((tmp_path / "began").read_text()), signal.SIGKILL)
            server.run("worker", server.url, "--capacity=1", ready="conn")
            assert call.result() == "again"


def test_detached_calls_finish_and_are_collected_by_name(server, script, gate):
    server.start()
    process = script(f"""
        import pathlib
        with anagrammer.Executor(server=True, name="night", detach=True) as pool:
            text = pool.submit(pathlib.Path({str(gate)!r}).read_text)
            pool.submit(int, text)
            pool.submit(lambda text, large: text.encode() + large, text, bytes(100_000))
            pool.map(abs, [-1, -2])
    """)
    output_of(process)
    gate.write_text("x")
    for _ in range(2):
        text, number, large, *mapped = anagrammer.Client().collect("night")
        assert (text.result(), large.result()) == ("x", b"x" + bytes(100_000))
        assert isinstance(number.exception(), ValueError)
        assert [call.result() for call in mapped] == [1, 2]
        with pytest.raises(anagrammer.Error, match="day"):
            anagrammer.Client().collect("day")
        server.process.terminate()
        server.process.wait()
        server.start()


def test_cancelling_its_job_fails_a_call_and_the_pool_goes_on(server, gate):
    server.start()
    with anagrammer.Executor(server=True) as pool:
        call = pool.submit(gate.read_text)
        with gate.open("w"):
            anagrammer.Client().cancel("last")
            assert isinstance(call.exception(), anagrammer.CallFailed)
        assert pool.submit(abs, -1).result() == 1


def test_the_client_runs_sweeps_and_workflows(server, gate, tmp_path):
    server.start()
    client = anagrammer.Client(server.state)
    sweep = client.submit("""echo '{"twice": '$(({x} * 2))} >$ANAGRAMMER_RESULT; echo {x}""", params={"x": range(3)})
    client.wait(sweep)
    assert [(int(row["x"]), row["twice"]) for row in client.results(sweep)] == [(0, 0), (1, 2), (2, 4)]
    assert list(client.logs(sweep)) == ["0\n", "1\n", "2\n"]

    steps = [
        {"name": "make", "command": ["sh", "-c", "echo hi >a"], "out": ["a"]},
        {"name": "copy", "command": ["cp", "a", "b"], "in": ["a"], "out": ["b"]},
    ]
    client.wait(*client.submit_workflow(steps))
    assert (tmp_path / "b").read_text() == "hi\n"

    stuck = client.submit(["cat", gate])
    with pytest.raises(TimeoutError):
        client.wait(stuck, timeout=0.05)
    client.cancel(stuck)
    with pytest.raises(anagrammer.JobFailed):
        client.wait(stuck)
    with pytest.raises(anagrammer.Error, match="colour"):
        client.submit(["true"], colour="red")


def test_a_call_may_submit_jobs_but_not_wait_for_them(server):
    server.start()
    client = anagrammer.Client()
    with anagrammer.Executor(1) as pool:
        job = pool.submit(client.submit, "echo hi").result()
        for wait in (lambda: client.wait(job), lambda: client.collect("night"), lambda: client.logs(job, follow=True)):
            with pytest.raises(anagrammer.Error, match="a call cannot wait"):
                pool.submit(wait).result()
        client.wait(job)
        assert pool.submit(lambda: list(client.logs(job))).result() == ["hi\n"]
