"""`Executor`: the standard interface to a pool."""

import collections
import concurrent.futures
import copy
import itertools
import os
import queue
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from . import _interpreter, _program
from ._bridge import Bridge
from ._caller import Caller, Target
from ._errors import CallFailed, Error
from ._future import Future
from ._jobs import Options, Settings
from ._map import Map, columns_of
from ._pool import Pool

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

# How many items of a race are given to the server at once.
RACE_WINDOW = 2048
# A cluster's size may not be known yet, or may follow the work. It is taken to have at least this many workers.
CLUSTER_WORKERS = 64


class Executor(concurrent.futures.Executor):
    """Runs functions in warm interpreters: on this machine, on a cluster, or through a `server`.

    A cluster is that of a Mesos `master`, allocations from `slurm`, or hosts that are reached by `ssh`. `slurm` is
    `True` or options for `sbatch`. `ssh` is a sequence of hosts, or a text with commas between them.
    `server` is `True` for the running server that the command line would find, or its URL or state folder.
    `python` names the interpreter on the hosts. `setup` is a shell command that builds an environment on each, in a
    folder with the files of `include`. With `detach`, calls go on without the caller, and `Client.collect` gives
    their results. `flags` are further options of `anagrammer run` for the pool's own server, such as `--role=batch`.
    The other keywords are those of `options`, for all calls.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        master: str | None = None,
        slurm: bool | str | None = None,
        ssh: str | Sequence[str] | None = None,
        server: bool | str | os.PathLike[str] = False,
        token: str | None = None,
        name: str | None = None,
        detach: bool = False,
        python: str | os.PathLike[str] | None = None,
        setup: str | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
        here: bool | None = None,
        flags: Sequence[str] = (),
        **options: "Unpack[Options]",
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        cluster = _cluster_flags(master, slurm, ssh)
        if cluster and server:
            raise ValueError("give master, slurm or ssh, or else server: a running server has its own cluster")
        if detach and not (server and name):
            raise ValueError("detach needs a server to keep the calls, and a name to collect them by")
        if _interpreter.is_unpickling:
            raise Error(
                "a module makes a pool as it is imported, and each of that pool's interpreters would import it again:"
                ' make the pool in a function, or under `if __name__ == "__main__":`'
            )
        if (cluster or server) and _interpreter.is_serving:
            raise Error("a call cannot use a server or a cluster: it might wait for the cpu that it holds itself")
        self._set_options(options)
        settings = Settings(
            max_workers=max_workers,
            initializer=initializer,
            initargs=tuple(initargs),
            python=os.fspath(python) if python else None,
            setup=setup,
            include=[os.fspath(path) for path in ([include] if isinstance(include, str) else include)],
            here=here,
            name=name,
            detach=detach,
            is_bounded=bool(max_workers or not (cluster or server)),
        )
        wanted = {"--submit": server, "--detach": detach, f"--workers={max_workers}": max_workers}
        bridge = Bridge([*filter(wanted.get, wanted), *cluster, *flags], _program.environment(server, token))
        pool = self._pool = Pool(bridge, detach)
        pool.start()
        try:
            self._caller = Caller(pool, settings)
        except BaseException:
            pool.abort()
            raise
        # As with the standard executors, one that is dropped finishes its calls and ends.
        finalizer = weakref.finalize(self._caller, bridge.later, lambda: pool.shutdown(wait=False))
        finalizer.atexit = False
        least_workers = 1 if settings.is_bounded else CLUSTER_WORKERS
        # Libraries such as Dask look for this.
        self._max_workers = max_workers or max(least_workers, int(bridge.greeting["cpus"]))

    def _set_options(self, options: Options) -> None:
        for unknown in sorted(options.keys() - Options.__annotations__.keys()):
            raise TypeError(f"there is no option {unknown!r}; calls take {', '.join(Options.__annotations__)}")
        self._options = copy.deepcopy(options)
        self._options_key = repr(sorted(options.items()))

    def options(self, **options: "Unpack[Options]") -> "Executor":
        """The same pool, with other `cpus`, `mem`, `gpus`, `retries`, `timeout` and so on for the calls through it."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view._set_options({**self._options, **options})
        return view

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Calls `fn` with these arguments, as they are now. A future among them is replaced by its result."""
        self._pool.check_open()
        try:
            return self._caller.call(self._caller.target(fn, self._options, self._options_key), args, kwargs)
        except Exception as error:
            # As with the standard executors, what cannot be pickled fails its own future.
            if isinstance(error, Error) and not isinstance(error, CallFailed):
                raise
            return Future._failed(error)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """The results in order. Quick items go in chunks. With `buffersize`, only so many are taken ahead."""
        if chunksize is not None and chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        self._pool.check_open()
        deadline = None if timeout is None else time.monotonic() + timeout
        target = self._caller.series(self._caller.target(fn, self._options, self._options_key))
        if buffersize or self._pool.is_detached:
            calls = self._calls(target, zip(*iterables, strict=False))
            return self._in_order(collections.deque(itertools.islice(calls, buffersize)), calls, deadline)
        # These options are meant for each item.
        if self._options.get("timeout") or self._options.get("retries"):
            chunksize = 1
        return Map(self._caller, target, columns_of(iterables or [()]), chunksize).start(deadline)

    def _calls(self, target: Target, rows: Iterable[tuple[Any, ...]]) -> Iterator[Future[Any]]:
        for row in rows:
            self._pool.check_open()
            yield self._caller.call(target, row, {})

    def _in_order(
        self, futures: collections.deque[Future[T]], more: Iterator[Future[T]], deadline: float | None
    ) -> Iterator[T]:
        try:
            while futures:
                futures.extend(itertools.islice(more, 1))
                futures[0].result(deadline and deadline - time.monotonic())
                yield futures.popleft().result()
        finally:
            if futures and not self._pool.is_detached:
                self._pool.bridge.later(lambda: self._pool.pending.withdraw(futures))

    def race(self, fn: Callable[[Any], T], items: Iterable[Any], timeout: float | None = None) -> T | None:
        """The first result of `fn(item)` that is neither `None` nor `False`. The other calls are then stopped.

        If there is no such result, this raises the first exception of any call, or else returns `None`.
        """
        self._pool.check_open()
        deadline = None if timeout is None else time.monotonic() + timeout
        target = self._caller.series(self._caller.target_apart(fn, self._options))
        calls = self._calls(target, zip(items, strict=False))
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        under_way = 0
        first_error = None
        try:
            while True:
                while under_way < RACE_WINDOW and finished.empty() and (call := next(calls, None)):
                    call.add_done_callback(finished.put)
                    under_way += 1
                if not under_way:
                    break
                future: Future[T] = finished.get(timeout=deadline and max(0, deadline - time.monotonic()))
                under_way -= 1
                # A result that cannot be fetched may be the winner, so it must not pass for a failed call.
                future._read()
                if future.exception():
                    first_error = first_error or future.exception()
                elif future.result() is not None and future.result() is not False:
                    return future.result()
        except queue.Empty:
            raise concurrent.futures.TimeoutError from None
        finally:
            self._pool.pending.end_job(target.job, stops_calls=under_way > 0)
        if first_error:
            raise first_error
        return None

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, cancel_futures)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._pool.is_detached:
            self._pool.close()
        elif error and (isinstance(error, KeyboardInterrupt) or isinstance(error.__context__, KeyboardInterrupt)):
            self._pool.abort()
        else:
            self.shutdown()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a call cannot use its caller's pool: pass it futures, or make it an Executor() of its own")


def _cluster_flags(master: str | None, slurm: bool | str | None, ssh: str | Sequence[str] | None) -> list[str]:
    flags = [f"--master={master}"] if master else []
    if slurm is True or slurm == "":
        flags.append("--slurm")
    elif slurm:
        flags.append(f"--slurm={slurm}")
    if ssh:
        flags.append(f"--ssh={ssh if isinstance(ssh, str) else ','.join(ssh)}")
    return flags
