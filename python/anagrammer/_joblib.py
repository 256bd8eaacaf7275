"""The joblib backend `anagrammer`, through which scikit-learn's `n_jobs` runs on a pool."""

import concurrent.futures
from collections.abc import Callable
from typing import Any

from joblib.parallel import AutoBatchingMixin, BatchedCalls, ParallelBackendBase, parallel_config

from ._executor import Executor
from ._future import Future


def run_batch(nested: tuple[Any, int | None], shape: list[tuple[int, list[str]]], *values: Any) -> list[Any]:
    """`values` are each task's function, arguments and keyword arguments, and `shape` says how many it has."""
    rest = iter(values)
    results = []
    with parallel_config(backend=nested[0], n_jobs=nested[1]):
        for count, names in shape:
            function = next(rest)
            args = [next(rest) for _ in range(count)]
            results.append(function(*args, **{name: next(rest) for name in names}))
    return results


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Takes `pool=`, or else the arguments of `Executor`, and then has a pool of its own for as long as it lives."""

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, nesting_level: int | None = None, pool: Executor | None = None, **settings: Any) -> None:
        settings.pop("inner_max_num_threads", None)
        super().__init__(nesting_level=nesting_level)
        self._pool = pool
        self._settings = settings
        self._futures: set[concurrent.futures.Future[Any]] = set()

    def _open_pool(self) -> Executor:
        self._pool = self._pool or Executor(**self._settings)
        return self._pool

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs and n_jobs > 0:
            return n_jobs
        # With one, joblib would run the tasks in the caller.
        return max(2, self._open_pool()._max_workers + 1 + (n_jobs or -1))

    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **_: Any) -> int:
        self.parallel = parallel
        return self.effective_n_jobs(n_jobs)

    def submit(self, func: BatchedCalls, callback: Callable[[Any], None] | None = None) -> Future[list[Any]]:
        # Each argument is passed by itself, so that data which all tasks share is sent once.
        shape = [(len(args), list(kwargs)) for _, args, kwargs in func.items]
        values = [value for function, args, kwargs in func.items for value in (function, *args, *kwargs.values())]
        try:
            future = self._open_pool().submit(run_batch, self.get_nested_backend(), shape, *values)
        except Exception as error:
            # This may be a callback of an earlier batch, where nobody would see the exception.
            future = Future._failed(error)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback:
            future.add_done_callback(callback)
        return future

    # Its name before joblib 1.5.
    apply_async = submit

    def retrieve_result_callback(self, out: Future[list[Any]]) -> list[Any]:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            future.cancel()

    def terminate(self) -> None:
        self.reset_batch_stats()
