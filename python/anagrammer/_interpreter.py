"""The loop of an interpreter: takes a call from the executor, runs it, and answers."""

import contextlib
import itertools
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _functions, _initializer, _raised, _values
from ._frames import BYTES, FILE, HEAD, RAISED, RETURNED, UNSTARTABLE, Frame, pack, parts

FUNCTIONS_KEPT = 64
# It has the size up to which a value goes in the answer itself.
INLINE_VARIABLE = "ANAGRAMMER_INLINE_BYTES"
SUMMARY_LETTERS = 500

# What a chunk of a `map` gives: how many items were run, their results up to the first exception, that, and seconds.
ChunkResult = tuple[int, list[Any], _raised.Raised | None, float]

# Whether this process runs calls.
is_serving = False
# Whether it is unpickling a call or an initializer, which imports the modules that they name.
is_unpickling = False
# Those of the call that is being unpickled.
_inputs: list[Frame] = []
_loaded: dict[int, Any] = {}


class Series(NamedTuple):
    """Stands for the large function of one `map` or `race`, which its calls can share."""

    # Makes it differ from every other series.
    token: bytes
    # The function's, among the call's inputs.
    position: int


def call_input(position: int) -> Any:
    """Stands in a pickle for another input of the same call: a large argument, or an earlier call's result."""
    if position not in _loaded:
        _loaded[position] = _load(_inputs[position])
    return _loaded[position]


def _load(part: Frame) -> Any:
    kind, body = part
    return _values.load(body if kind == BYTES else _values.read(body))


def run_chunk(function: Callable[..., Any], columns: Sequence[Sequence[Any]], budget: float) -> ChunkResult:
    """Calls the function on each row. It leaves the rest to others once `budget` seconds have gone."""
    clock = time.perf_counter
    began = clock()
    deadline = began + budget
    results: list[Any] = []
    keep = results.append
    failure = None
    failures = 0
    # Unlike a generator, this goes on after an exception.
    calls = map(function, *columns)
    while len(results) + failures < len(columns[0]):
        try:
            for result in calls:
                keep(result)
                if clock() > deadline:
                    break
            else:
                if len(results) + failures < len(columns[0]):
                    raise RuntimeError("the function has raised StopIteration")
        except BaseException as error:
            failures += 1
            failure = failure or (len(results), _raised.pack(error))
        if clock() > deadline:
            break
    count = len(results) + failures
    if failure:
        return count, results[: failure[0]], failure[1], clock() - began
    return count, results, None, clock() - began


class _Interpreter:
    def __init__(self) -> None:
        self.inline_bytes = int(os.environ.pop(INLINE_VARIABLE))
        self.result_files = (f"{os.environ['ANAGRAMMER_RESULT']}.{number}" for number in itertools.count())
        self.pickler = _values.Pickler
        # Those that no call can change.
        self.functions: dict[Frame, Callable[..., Any]] = {}
        self.series_function: Callable[..., Any] | None = None
        # Held for the classes that came with it, on which it may have set attributes.
        self.initializer: _initializer.Initializer | None = None

    def start(self, values: list[bytes]) -> bytes:
        global is_unpickling
        try:
            for value in values:
                is_unpickling = True
                self.initializer = _initializer.Initializer(value)
                is_unpickling = False
                self.initializer.run()
                self.pickler = _initializer.ResultPickler
        except BaseException as error:
            return self.failure(UNSTARTABLE, "its initializer has failed: ", _raised.pack(error))
        return pack(RETURNED, b"")

    def call(self, inputs: list[Frame]) -> bytes:
        """The inputs are the function, its arguments, and those that they refer to."""
        global _inputs, is_unpickling
        previous = _inputs
        _inputs = inputs
        is_unpickling = True
        try:
            function = self.functions.get(inputs[0]) or self.load_function(inputs[0], previous)
            args, kwargs, budget = _load(inputs[1])
        except ImportError as error:
            return self.failure(UNSTARTABLE, f"{sys.executable} lacks what it needs: ", _raised.pack(error))
        except BaseException as error:
            return self.failure(RAISED, "", _raised.pack(error))
        finally:
            is_unpickling = False
            _loaded.clear()
        try:
            result = function(*args, **kwargs) if budget is None else run_chunk(function, args, budget)
            return pack(RETURNED, self.value(result))
        except BaseException as error:
            return self.failure(RAISED, "", _raised.pack(error))

    def load_function(self, part: Frame, previous_inputs: list[Frame]) -> Callable[..., Any]:
        # Any other call in between may have brought another state of the function's classes.
        if self.series_function is not None and part == previous_inputs[0]:
            return self.series_function
        self.series_function = None
        function: Callable[..., Any] | Series = _load(part)
        if isinstance(function, Series):
            shared: Callable[..., Any] = call_input(function.position)
            self.series_function = shared
            return shared
        # One with a future in it is another function in each call.
        snapshot = None if _loaded else _functions.Snapshot.of(function, _initializer.values())
        if snapshot and not snapshot.may_assign():
            if len(self.functions) >= FUNCTIONS_KEPT:
                self.functions.clear()
            self.functions[part] = function
        return function

    def value(self, obj: Any) -> bytes:
        """A part with the object."""
        if type(obj) in _values.PLAIN_TYPES and sys.getsizeof(obj) < 1000:
            return pack(BYTES, pickle.dumps(obj, _values.PROTOCOL))
        pieces = _values.dump(obj, self.pickler)
        if _values.size_of(pieces) <= self.inline_bytes:
            return pack(BYTES, b"".join(pieces))
        path = next(self.result_files)
        # Values are kept by content. This makes each result one of its own, which can be dropped on its own.
        _values.write([*pieces, os.urandom(16)], path)
        return pack(FILE, os.fsencode(path))

    def failure(self, kind: int, preface: str, raised: _raised.Raised) -> bytes:
        line = preface + raised[1][:SUMMARY_LETTERS]
        return pack(kind, pack(BYTES, line.encode(errors="replace")) + self.value(raised))


def serve(socket: int, initializers: list[bytes]) -> None:
    """Returns when the executor closes the socket."""
    global is_serving
    is_serving = True
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    own_id = os.getpid()
    interpreter = _Interpreter()
    answer = interpreter.start(initializers)
    with open(socket, "rb") as requests, contextlib.suppress(ConnectionError):
        # A process that a call has forked must not answer for it.
        while os.getpid() == own_id:
            _flush_prints()
            while answer:
                answer = answer[os.write(socket, answer) :]
            head = requests.read(HEAD.size)
            if not head:
                return
            answer = interpreter.call(parts(requests.read(HEAD.unpack(head)[1])))


def _flush_prints() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (AttributeError, ValueError):
        # The call has closed or replaced them.
        pass
