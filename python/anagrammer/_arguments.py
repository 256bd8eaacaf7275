"""Pickles a call's function and arguments. Futures and large arguments become inputs of their own."""

import concurrent.futures
import io
import pickle
from collections.abc import Callable
from typing import Any

from . import _values
from ._future import Future
from ._interpreter import call_input
from ._pending import Pending
from ._store import Input, Store

# Above this, arguments are pickled one by one, so that a large one which many calls share is sent once.
JOINT_BYTES = 4 << 10
OWN_INPUT_BYTES = 1 << 10


class _TooLarge(Exception):
    pass


class _SmallFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > JOINT_BYTES:
            raise _TooLarge
        return super().write(data)


class _Reference:
    """Is unpickled as the call's input at this position."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __reduce__(self) -> tuple[Callable[[int], Any], tuple[int]]:
        return call_input, (self.position,)


def _same(value: Any) -> Any:
    return value


def pickle_plain(args: tuple[Any, ...]) -> bytes | None:
    """The quick way, for a few numbers and short texts."""
    for argument in args:
        kind = type(argument)
        if kind not in _values.PLAIN_TYPES or ((kind is str or kind is bytes) and len(argument) > OWN_INPUT_BYTES):
            return None
    return pickle.dumps((args, {}, None), _values.PROTOCOL)


class Inputs:
    """What a call is given after its function and arguments, which refer to these by position."""

    def __init__(self, pending: Pending, store: Store, job: int) -> None:
        self.further: list[Input | Future[Any]] = []
        self._pending = pending
        self._store = store
        self._job = job
        self._references: dict[int, _Reference] = {}

    def copy(self) -> "Inputs":
        other = Inputs(self._pending, self._store, self._job)
        other.further = list(self.further)
        return other

    def function(self, function: Callable[..., Any]) -> _values.Pieces:
        return _values.dump(function, self._pickler)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], budget: float | None) -> Input:
        try:
            file = _SmallFile()
            self._pickler(file, _values.PROTOCOL).dump((args, kwargs, budget))
            return self._store.input(self._job, [file.getvalue()])
        except _TooLarge:
            args = tuple(map(self._set_apart, args))
            kwargs = {name: self._set_apart(value) for name, value in kwargs.items()}
            return self._store.input(self._job, _values.dump((args, kwargs, budget), self._pickler))

    def _set_apart(self, argument: Any) -> Any:
        """A reference if the argument is large, and otherwise itself."""
        if id(argument) not in self._references:
            pieces = _values.dump(argument, self._pickler)
            if _values.size_of(pieces) <= OWN_INPUT_BYTES:
                return argument
            self._add(argument, self._store.input(self._job, pieces))
        return self._references[id(argument)]

    def _add(self, original: Any, given: Input | Future[Any]) -> None:
        self._references[id(original)] = _Reference(self.append(given))

    def append(self, given: Input | Future[Any]) -> int:
        """Gives its position among the call's inputs."""
        self.further.append(given)
        return 1 + len(self.further)

    def _pickler(self, *arguments: Any) -> _values.Pickler:
        pickler = _Pickler(*arguments)
        pickler.inputs = self
        return pickler

    def reduce(self, future: concurrent.futures.Future[Any]) -> Any:
        if not isinstance(future, Future) or future._pending is not self._pending:
            if not future.done():
                raise TypeError("a future as an argument must be of the same pool, or be done")
            return _same, (future.result(),)
        # This comes first, so that a thread which reads the result meanwhile leaves it on the server.
        future._is_needed = True
        if future.done() and not future.cancelled() and future._exception is None and not future._part:
            return _same, (future.result(),)
        if id(future) not in self._references:
            self._add(future, future)
        return self._references[id(future)].__reduce__()


class _Pickler(_values.Pickler):
    inputs: Inputs

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, concurrent.futures.Future):
            return self.inputs.reduce(obj)
        return super().reducer_override(obj)
