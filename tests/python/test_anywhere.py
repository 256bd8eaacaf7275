"""What must hold on every offer source, each of which has two cpus."""

import asyncio
import concurrent.futures as futures
import functools
import operator
import os
import pathlib
import random
import signal
import socket
import sys
import threading
import time

import numpy
import pytest
from conftest import PATIENCE, WHERE, await_that, output_of

import anagrammer


def test_calls_return_and_share_warm_interpreters(pool):
    calls = [pool.submit(lambda x, *, by: (x * by, os.getpid()), x, by=3) for x in range(200)]
    assert all(isinstance(call, futures.Future) for call in calls)
    assert [call.result()[0] for call in calls] == list(range(0, 600, 3))
    interpreters = {call.result()[1] for call in calls}
    assert len(interpreters) <= 2 and os.getpid() not in interpreters


def test_a_future_at_any_depth_is_a_dependency(pool, gate):
    first = pool.submit(gate.read_text)
    second = pool.submit(lambda nested, last: nested["texts"][0] + last, {"texts": [first]}, last=first)
    third = pool.submit(functools.partial(operator.add, second), "!")
    gate.write_text("ab")
    assert third.result() == "abab!"
    assert pool.submit(len, second).result() == 4


def test_random_graphs_give_what_a_plain_loop_does(pool):
    for seed in range(5):
        choose = random.Random(seed)
        calls, expected = [], []
        for number in range(150):
            needs = choose.sample(range(number), min(number, choose.randrange(4)))
            padding = choose.choice([0, 0, 0, 5000, 50_000])

            def add(number, padding, *earlier):
                return number + sum(total for total, _ in earlier), bytes(padding)

            calls.append(pool.submit(add, number, padding, *(calls[need] for need in needs)))
            expected.append(add(number, padding, *(expected[need] for need in needs)))
            if choose.random() < 0.1:
                choose.choice(calls).result()
        assert [call.result() for call in calls] == expected


def test_a_failure_reaches_the_calls_that_need_it(pool, gate):
    failing = pool.submit(lambda: int(gate.read_text()))
    waiting = pool.submit(str, pool.submit(abs, failing))
    gate.write_text("seven")
    for call in (failing, waiting, pool.submit(abs, failing)):
        with pytest.raises(ValueError, match="seven"):
            call.result()


def test_an_exception_comes_back_as_itself_with_its_traceback(pool):
    class Refused(Exception):
        def __init__(self, code):
            super().__init__(f"code {code}")
            self.code = code
            self.lock = threading.Lock()

    def refuse():
        raise Refused(7)

    error = pool.submit(refuse).exception()
    assert (type(error), str(error), error.code) == (Refused, "code 7", 7)
    assert "in refuse" in str(error.__cause__) and socket.gethostname() in str(error.__cause__)
    missing = pool.submit(open, "/nowhere/file").exception()
    assert (type(missing), missing.filename) == (FileNotFoundError, "/nowhere/file")
    assert pool.submit(sys.exit, 3).exception().code == 3
    assert "pickle" in str(pool.submit(threading.Lock).exception())


def test_a_crash_or_a_timeout_fails_one_call(pool):
    others = [pool.submit(abs, -x) for x in range(20)]
    crash = pool.submit(lambda: os.kill(os.getpid(), signal.SIGSEGV))
    late = pool.options(timeout=0.3).submit(time.sleep, 600)
    others += [pool.submit(abs, -x) for x in range(20, 40)]
    with pytest.raises(anagrammer.CallFailed, match="SEGV"):
        crash.result()
    assert isinstance(late.exception(), anagrammer.CallTimeout)
    assert [call.result() for call in others] == list(range(40))


def test_a_call_runs_again_with_retries(pool, tmp_path):
    flaky = pool.options(retries=1).submit(lambda: (tmp_path / "mark").exists() or (tmp_path / "mark").touch() or 1 / 0)
    assert flaky.result() is True


def test_prints_come_before_the_result(pool, capsys):
    pool.submit(lambda: print("é" * 100_000) or print("oops", file=sys.stderr, end="")).result()
    printed = capsys.readouterr()
    assert (printed.out, printed.err) == ("é" * 100_000 + "\n", "oops")


def test_arrays_are_private_and_writable(pool):
    array = numpy.arange(2_000_000)

    def double(array):
        array *= 2
        return array

    for call in [pool.submit(double, array) for _ in range(3)]:
        result = call.result()
        result += 1
        assert numpy.array_equal(result, array * 2 + 1)
    odd = [numpy.asfortranarray(array.reshape(1000, -1)), array[::3], array[:0], bytearray(100_000)]
    assert all(map(numpy.array_equal, pool.submit(lambda *all: all, *odd).result(), odd))


def test_a_large_result_that_feeds_another_call_is_not_fetched(pool):
    class Unwelcome:
        """Only an interpreter can unpickle this."""

        def __reduce__(self):
            return lambda _: open(f"/proc/{os.getpid()}/no") if os.getpid() == caller else 5, (bytes(100_000),)

    caller = os.getpid()
    large = pool.submit(Unwelcome)
    futures.wait([large])
    assert pool.submit(abs, large).result() == 5
    assert isinstance(large.exception(), FileNotFoundError)


def test_map_keeps_order_and_fails_at_the_culprit(pool):
    assert list(pool.map(operator.mul, range(50_000), iter(lambda: 2, 0))) == list(range(0, 100_000, 2))
    for fail, error in [(lambda: 1 / 0, ZeroDivisionError), (lambda: os._exit(1), anagrammer.CallFailed)]:
        results = pool.map(lambda x, fail=fail: fail() if x == 700 else x, range(1000))
        assert [next(results) for _ in range(700)] == list(range(700))
        with pytest.raises(error):
            next(results)


def test_a_race_stops_its_losers(pool):
    assert pool.race(lambda x: time.sleep(600) if x == 0 else x == 3 and "three", range(6)) == "three"
    assert pool.race(lambda x: None, range(5)) is None
    with pytest.raises(ZeroDivisionError):
        pool.race(lambda x: 1 / x and None, range(5))


def test_a_waiting_call_can_be_cancelled(pool, gate, tmp_path):
    first = pool.submit(gate.read_text)
    second = pool.submit(pathlib.Path.write_text, tmp_path / "never", first)
    third = pool.submit(abs, second)
    with gate.open("w"):
        assert (first.running(), second.running()) == (True, False)
        assert (first.cancel(), second.cancel()) == (False, True)
        assert futures.wait([first, second], return_when=futures.FIRST_COMPLETED).done == {second}
    with pytest.raises(anagrammer.CallFailed, match="cancelled"):
        third.result()
    assert first.result() == "" and not (tmp_path / "never").exists()


def test_asyncio_and_as_completed(pool):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, bytes, 100_000)

    assert asyncio.run(main()) == bytes(100_000)
    calls = [pool.submit(abs, x) for x in range(30)]
    assert set(futures.as_completed(calls, PATIENCE)) == set(calls)


def test_a_script_needs_no_guard_and_its_modules_travel(script, tmp_path):
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes/__init__.py").write_text("def square(x): return x * x")
    (tmp_path / "late.py").write_text("WORD = 'late'")
    process = script("""
        import dataclasses, shapes

        @dataclasses.dataclass
        class Point:
            x: int
            def scaled(self):
                return self.x * FACTOR

        def load():
            global model
            model = "ready"

        def work(point):
            import late
            return Point(shapes.square(point.x)), late.WORD, model

        model, FACTOR = None, 1
        with anagrammer.Executor(initializer=load, here=False, **WHERE) as pool:
            point, *words = pool.submit(work, Point(3)).result()
        FACTOR = 2
        print(point == Point(9), point.scaled(), *words)
    """)
    assert output_of(process) == "True 18 late ready\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_caller(script, gate, ending):
    """The call holds the pipe open, wherever it runs, until it is ended."""
    process = script(f"""
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pool = anagrammer.Executor(**WHERE)
        pool.submit(lambda: (open({str(gate)!r}, "w"), time.sleep(600))).result()
    """)
    with gate.open() as pipe:
        children = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(ending)
        assert pipe.read() == ""
    assert process.wait() == -ending
    await_that(lambda: not os.path.exists(f"/proc/{children[0]}/fd/0"))


def test_results_can_be_read_after_the_pool_has_ended(script):
    process = script("""
        with anagrammer.Executor(**WHERE) as pool:
            calls = [pool.submit(bytes, size) for size in (100, 8000, 200_000)]
        print(*(len(call.result()) for call in calls))
    """)
    assert output_of(process) == "100 8000 200000\n"


def test_a_missing_package_or_python_names_the_host(pool, monkeypatch):
    module = type(sys)("only_in_the_caller")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with pytest.raises(anagrammer.StartFailed, match="cannot start on .*No module named 'only_in_the_caller'"):
        pool.submit(lambda: module).result()
    if "master" not in WHERE:
        with anagrammer.Executor(python="/no/python", **WHERE) as other:
            with pytest.raises(anagrammer.StartFailed, match="cannot start on .*/no/python"):
                other.submit(abs, 1).result()
