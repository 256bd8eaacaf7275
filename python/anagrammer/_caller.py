"""Turns a function and its arguments into a call, in the job that the pool has for that function."""

import os
import pickle
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _functions
from ._arguments import Inputs, pickle_plain
from ._frames import BYTES, HEAD
from ._future import Future
from ._interpreter import Series
from ._jobs import JobMaker, Options, Settings
from ._pending import Job
from ._pool import Pool
from ._store import Input, Store

FUNCTIONS_REMEMBERED = 256
# A function of up to this size is quick to unpickle for each call.
SMALL_FUNCTION_BYTES = 32 << 10


class Target(NamedTuple):
    """A function as it was when it was pickled, and the job for its calls."""

    job: Job
    function: Input
    # The futures that the function refers to. In a series, the function itself follows them.
    inputs: Inputs


class _Known(NamedTuple):
    # Held so that its id stays its own.
    function: object
    snapshot: _functions.Snapshot
    target: Target


class Caller:
    def __init__(self, pool: Pool, settings: Settings) -> None:
        self.pool = pool
        self.settings = settings
        self._store = Store(pool.bridge)
        self._job_maker = JobMaker(settings, pool.bridge.greeting, self._store)
        self._first_job: int | None = None
        self._jobs: dict[tuple[object, str], Job] = {}
        self._opening = threading.RLock()
        self._known: dict[tuple[int, str], _Known] = {}

    def target(self, function: Callable[..., Any], options: Options, options_key: str) -> Target:
        """`options_key` is equal for equal options."""
        known = self._known.get((id(function), options_key))
        if known and known.snapshot.is_current() and not known.target.job.ending:
            return known.target
        code, name = _functions.identity(function)
        with self._opening:
            job = self._jobs.get((code, options_key))
            is_first_use = job is None
            if job is None or job.ending:
                job = self._jobs[code, options_key] = self._open(name, options)
        snapshot = _functions.Snapshot.of(function)
        target = self._pickle(function, job)
        # The first time it goes with its call. From the second it is stored, and that is what is worth remembering.
        if snapshot and not is_first_use:
            if len(self._known) >= FUNCTIONS_REMEMBERED:
                self._known.clear()
            self._known[id(function), options_key] = _Known(function, snapshot, target)
        return target

    def target_apart(self, function: Callable[..., Any], options: Options) -> Target:
        """With a job of its own, which can be cancelled as a whole."""
        with self._opening:
            return self._pickle(function, self._open(_functions.identity(function)[1], options))

    def series(self, target: Target) -> Target:
        """For the calls of one `map` or `race`. An interpreter unpickles a large function once for a run of them."""
        if target.function.size <= SMALL_FUNCTION_BYTES:
            return target
        inputs = target.inputs.copy()
        series = Series(os.urandom(16), inputs.append(target.function))
        return Target(target.job, self._store.input(target.job.id, [pickle.dumps(series)]), inputs)

    def _open(self, name: str, options: Options) -> Job:
        job = self.pool.pending.open_job(self._job_maker.question(name, options, self._first_job))
        self._first_job = self._first_job or job.id
        return job

    def _pickle(self, function: Callable[..., Any], job: Job) -> Target:
        inputs = Inputs(self.pool.pending, self._store, job.id)
        return Target(job, self._store.input(job.id, inputs.function(function)), inputs)

    def call(
        self, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any], budget: float | None = None
    ) -> Future[Any]:
        """With a `budget` in seconds, the call is a chunk of a `map`, and `args` are its columns."""
        job, function, inputs = target
        plain = None if kwargs or budget is not None else pickle_plain(args)
        if plain and len(plain) <= self._store.inline_bytes:
            parts = function.part + HEAD.pack(BYTES, len(plain)) + plain
            return self.pool.pending.send(job, parts, target, inputs.further)
        inputs = inputs.copy()
        arguments = inputs.arguments(args, kwargs, budget)
        added = inputs.further[len(target.inputs.further) :]
        size = arguments.size + sum(given.size for given in added if isinstance(given, Input))
        future = self.pool.pending.send(
            job, function.part + arguments.part, (target, arguments, inputs), inputs.further
        )
        future._size += size
        return future
