"""What is the same everywhere, and so is tried only on a private pool."""

import asyncio
import concurrent.futures as futures
import gc
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy
import pytest
from conftest import await_that, output_of

import anagrammer
from anagrammer import _pending, _values


def test_values_survive_a_round_trip():
    choose = random.Random(1)
    for _ in range(100):
        sizes = [choose.choice([0, 1, 4095, 4096, 4097, 20_001]) for _ in range(choose.randrange(5))]
        arrays = [numpy.arange(size) for size in sizes]
        text = choose.randbytes(choose.choice([0, 70_000]))
        loaded_text, *loaded = _values.load(b"".join(_values.dump([text, *arrays])))
        assert loaded_text == text and len(loaded) == len(arrays)
        assert all(map(numpy.array_equal, loaded, arrays))
        assert all(array.flags.writeable and array.flags.aligned for array in loaded)


def test_each_call_sees_its_functions_variables_as_they_were(script):
    process = script("""
        def helper(): return OFFSET
        def add(x, y=0): return x + y + helper()
        def total(): return sum(LIST)
        OFFSET, LIST, calls = 0, [], []
        with anagrammer.Executor() as pool:
            for OFFSET in range(4):
                LIST.append(OFFSET)
                calls += [pool.submit(add, 10), pool.submit(add, 20), pool.submit(total)]
            add.__defaults__ = (100,)
            calls.append(pool.submit(add, 10))
            def helper(): return -1
            calls.append(pool.submit(add, 10))
        print(*(call.result() for call in calls))
    """)
    assert output_of(process) == "10 20 0 11 21 1 12 22 3 13 23 6 113 109\n"


def test_a_scripts_function_may_have_a_cache_and_is_named_in_a_traceback(script):
    process = script("""
        import functools, traceback
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        with anagrammer.Executor() as pool:
            print(pool.submit(fib, 80).result(), pool.submit(lambda: fib(10)).result())
            print("if n < 2 else" in "".join(traceback.format_exception(pool.submit(fib, "x").exception())))
    """)
    assert output_of(process) == "23416728348467685 55\nTrue\n"


def test_max_workers_holds_over_all_functions_and_above_the_cpus(tmp_path):
    def span():
        began = time.monotonic()
        time.sleep(0.01)
        return began, time.monotonic()

    with anagrammer.Executor(1) as pool:
        calls = [pool.submit(function) for function in [span, lambda: span()] * 10]
    spans = sorted(call.result() for call in calls)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))

    def meet(number, count):
        (tmp_path / str(number)).touch()
        while len(os.listdir(tmp_path)) < count:
            time.sleep(0.01)

    count = os.cpu_count() + 2
    with anagrammer.Executor(count, timeout=60) as pool:
        assert list(pool.map(meet, range(count), itertools.repeat(count))) == [None] * count


def test_shutdown_waits_cancels_and_refuses(gate):
    pool = anagrammer.Executor(1)
    first = pool.submit(gate.read_text)
    rest = [pool.submit(str, first) for _ in range(10)]
    with gate.open("w"):
        pool.shutdown(wait=False, cancel_futures=True)
        with pytest.raises(RuntimeError, match="after shutdown"):
            pool.submit(abs, 1)
    pool.shutdown()
    assert first.done() and all(call.cancelled() for call in rest)


def test_results_can_be_read_after_the_pool_and_then_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    threads = set(threading.enumerate())
    with anagrammer.Executor() as pool:
        large = [pool.submit(bytes, 100_000) for _ in range(2)]
        mapped = pool.map(bytes, [50_000] * 20)
    assert large[0].result() == bytes(100_000) and list(mapped) == [bytes(50_000)] * 20
    del large
    gc.collect()
    await_that(lambda: set(threading.enumerate()) <= threads)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_large_argument_is_stored_once_and_dropped_after_its_calls(gate, tmp_path, monkeypatch):
    def stored():
        return [path for path in tmp_path.glob("**/blobs/*") if path.is_file() and path.stat().st_size > 2_000_000]

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with anagrammer.Executor() as pool:
        first = pool.submit(gate.read_text)
        calls = [pool.submit(lambda data, x, _: len(data) + x, bytes(3_000_000), x, first) for x in range(5)]
        count = len(stored())
        gate.write_text("")
        assert (count, [call.result() for call in calls]) == (1, list(range(3_000_000, 3_000_005)))
        await_that(lambda: not stored())


def test_a_map_runs_unread_and_a_program_waits_for_its_calls(script, tmp_path):
    process = script("""
        import pathlib
        anagrammer.Executor().map(lambda x: pathlib.Path(f"{x}.done").touch() or 1 / (x % 2), range(300))
    """)
    output_of(process)
    assert len(list(tmp_path.glob("*.done"))) == 300


def test_map_takes_a_timeout_a_chunksize_and_a_buffersize(pool, gate):
    results = pool.map(lambda x: x or gate.read_text(), [0], timeout=0.05)
    with gate.open("w"), pytest.raises(futures.TimeoutError):
        next(results)
    assert list(pool.map(abs, range(10), chunksize=3)) == list(range(10))
    assert list(itertools.islice(pool.map(abs, itertools.count(), buffersize=4), 10)) == list(range(10))
    assert list(pool.map(abs, [])) == list(pool.map(abs)) == []
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(pool.map(lambda x: next(iter([1] * (x != 50))), range(100)))


def test_random_maps_give_what_the_builtin_does(pool):
    for seed in range(8):
        choose = random.Random(seed)
        pauses = [choose.choice([0] * 300 + [0.06]) for _ in range(choose.randrange(600))]
        results = pool.map(lambda at, pause: pause and time.sleep(pause) or at, itertools.count(), pauses)
        assert list(results) == list(range(len(pauses)))


def test_a_call_may_have_a_private_pool_and_no_other(pool):
    def nested(**where):
        with anagrammer.Executor(1, **where) as inner:
            return inner.submit(abs, -1).result()

    assert list(pool.map(lambda _: nested(), range(3))) == [1, 1, 1]
    for where in ({"server": True}, {"slurm": ""}, {"ssh": ":"}):
        assert "cannot use a server or a cluster" in str(pool.submit(nested, **where).exception())
    with pytest.raises(TypeError, match="its caller's pool"):
        pool.submit(lambda: pool.submit(abs, 1)).result()


@pytest.mark.parametrize(
    ("where", "flags"),
    [
        ({"slurm": True}, ["--slurm"]),
        ({"slurm": ""}, ["--slurm"]),
        ({"slurm": "-p short", "ssh": "a,b"}, ["--slurm=-p short", "--ssh=a,b"]),
        ({"slurm": False, "ssh": ["a", "2/b"]}, ["--ssh=a,2/b"]),
    ],
)
def test_slurm_and_ssh_become_flags(where, flags, tmp_path, monkeypatch):
    # A stand-in that notes its flags, and runs without them.
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >flags\nexec {os.environ["ANAGRAMMER_PROGRAM"]} "$1"\n')
    program.chmod(0o755)
    monkeypatch.setenv("ANAGRAMMER_PROGRAM", str(program))
    with anagrammer.Executor(**where) as pool:
        assert pool._max_workers >= 64
    assert (tmp_path / "flags").read_text().splitlines() == ["serve-pool", *flags]
    with pytest.raises(ValueError, match="or else server"):
        anagrammer.Executor(server=True, **where)


def test_a_failed_initializer_or_another_version_is_named(script, tmp_path):
    with anagrammer.Executor(initializer=int, initargs=["x"]) as pool:
        with pytest.raises(futures.BrokenExecutor, match="initializer has failed: ValueError"):
            pool.submit(abs, 1).result()
    # A stand-in for another Python.
    other = tmp_path / "python"
    other.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 8); $2"\n')
    other.chmod(0o755)
    with anagrammer.Executor(python=other) as pool:
        with pytest.raises(anagrammer.StartFailed, match="on .* is Python 3.8, and the caller's is 3."):
            pool.submit(abs, 1).result()


def test_a_setup_builds_the_environment(tmp_path):
    (tmp_path / "made.txt").write_text("WORD = 'built'")
    setup = f'{sys.executable} -m venv --without-pip venv && cp made.txt "$(echo venv/lib/*/site-packages)/made.py"'
    with anagrammer.Executor(setup=setup, include=["made.txt"]) as pool:
        assert pool.submit(lambda: __import__("made").WORD).result() == "built"
    assert not (tmp_path / "venv").exists()
    with anagrammer.Executor(setup="exit 3") as pool, pytest.raises(anagrammer.StartFailed, match="set-?up"):
        pool.submit(abs, 1).result()


def test_bad_options_are_refused_by_name(pool):
    with pytest.raises(TypeError, match="'cpu'"):
        pool.options(cpu=2)
    with pytest.raises(anagrammer.Error, match="mem"):
        pool.options(mem="lots").submit(abs, 1)
    with pytest.raises(anagrammer.Error, match="this machine has"):
        pool.options(cpus=5000).submit(abs, 1)
    with pytest.raises(anagrammer.Error, match="no server"):
        anagrammer.Executor(server="nowhere")
    assert pool.options(env={"WORD": "{} $x"}).submit(os.getenv, "WORD").result() == "{} $x"


def test_the_death_of_the_pools_process_breaks_it(gate):
    with anagrammer.Executor() as pool:
        call = pool.submit(gate.read_text)
        with gate.open("w"):
            os.kill(pool._pool.bridge._process.pid, signal.SIGKILL)
            assert isinstance(call.exception(), futures.BrokenExecutor)
        with pytest.raises(futures.BrokenExecutor):
            pool.submit(abs, 1)


def test_a_forked_child_leaves_the_pool_to_its_parent(script):
    process = script("""
        import os, sys
        with anagrammer.Executor() as pool:
            if os.fork() == 0:
                try:
                    pool.submit(abs, -1)
                except anagrammer.BrokenPool:
                    sys.exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]), pool.submit(abs, -1).result())
    """)
    assert output_of(process) == "7 1\n"


def test_a_need_outlasts_the_forgetting_of_old_results(gate, monkeypatch):
    monkeypatch.setattr(_pending, "FORGET_INTERVAL", 10)
    with anagrammer.Executor(2) as pool:
        slow = pool.submit(gate.read_text)
        early = pool.submit(str, pool.submit(time.sleep, 0.05))
        late = pool.submit(str.__add__, early, slow)
        for x in range(1000):
            assert pool.submit(str, x).result() == str(x)
        gate.write_text("!")
        assert late.result() == "None!"


def test_joblib_runs_on_a_pool(pool):
    data = numpy.arange(100_000)
    for settings in ({}, {"pool": pool}):
        with joblib.parallel_config(backend="anagrammer", **settings):
            tasks = (joblib.delayed(lambda data, at: (data[at], os.getpid()))(data, at=at) for at in range(100))
            values, interpreters = zip(*joblib.Parallel(n_jobs=-1)(tasks), strict=True)
            assert values == tuple(range(100)) and os.getpid() not in interpreters
            with pytest.raises(ZeroDivisionError):
                joblib.Parallel(n_jobs=2)(joblib.delayed(divmod)(1, x) for x in range(5))
    later = "import anagrammer, joblib; joblib.parallel_config(backend='anagrammer')"
    subprocess.run([sys.executable, "-c", later], check=True)


@pytest.mark.parametrize("initializer", ["None", "work"])
def test_a_pool_at_the_top_of_an_imported_module_is_refused(script, tmp_path, initializer):
    # `DEPTH` ends the chain of processes if the pool does not.
    (tmp_path / "analysis.py").write_text(f"""
import os, anagrammer
def work(): pass
os.environ["DEPTH"] = os.environ.get("DEPTH", "") + "x"
if len(os.environ["DEPTH"]) < 3:
    with anagrammer.Executor(1, initializer={initializer}) as pool:
        print(pool.submit(work).exception())
""")
    assert "makes a pool as it is imported" in output_of(script("import analysis"))


def test_a_result_outlasts_a_failure_to_fetch_it(pool, monkeypatch):
    def fail(path):
        raise OSError("too many open files")

    async def wait_for(call):
        await asyncio.wait_for(asyncio.wrap_future(call), 60)

    call = pool.submit(bytes, 100_000)
    with monkeypatch.context() as patch:
        patch.setattr(_values, "read", fail)
        assert isinstance(call.exception(), OSError)
        for use in (
            call.result,
            lambda: asyncio.run(wait_for(call)),
            lambda: list(pool.map(bytes, [100_000] * 3)),
            lambda: pool.race(bytes, [100_000]),
        ):
            with pytest.raises(OSError, match="too many"):
                use()
    assert call.exception() is None and call.result() == bytes(100_000)


def test_many_large_results_hold_few_descriptors(pool, monkeypatch):
    monkeypatch.setattr(_values, "MAPPED_BYTES", 50_000)
    before = len(os.listdir("/proc/self/fd"))
    arrays = [pool.submit(numpy.full, 10_000, x).result() for x in range(100)]
    assert len(os.listdir("/proc/self/fd")) < before + 50
    assert [array[-1] for array in arrays] == list(range(100))
