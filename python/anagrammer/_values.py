"""Turns objects into values, and back. The caller and the interpreter both use this.

A value is a pickle. If it has large buffers, such as arrays, they follow it as they are in memory, so that writing
is their only copy and reading can map them. Such a value starts with a table of its pieces' sizes.
"""

import functools
import importlib
import marshal
import mmap
import os
import pickle
import struct
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

PROTOCOL = 5
# These are pickled without cloudpickle, which takes several times as long to start.
PLAIN_TYPES = frozenset({int, float, bool, complex, str, bytes, type(None)})
# No pickle starts with this.
TABLE_MARK = b"T"
LARGE_BUFFER_BYTES = 32 << 10
BUFFER_ALIGNMENT = 64
# Each mapping holds a file descriptor. So smaller files are read, and so are all while there are many mappings.
MAPPED_BYTES = 8 << 20
MOST_MAPPINGS = 32
# The generators behind `random.random` and its like: the module and name of each, by the name of its class.
GLOBAL_GENERATORS = {"Random": ("random", "_inst"), "RandomState": ("numpy.random.mtrand", "_rand")}
CACHED_FUNCTION: Any = type(functools.cache(abs))

# A value, in the pieces in which it is written.
Pieces = list[bytes | memoryview]
# Cloudpickle's function that sets the state of a class or a function, and that state.
Filling = tuple[Callable[[Any, Any], object], Any]

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
# Of the classes that travel by value: those that this process has defined and sent, and those from elsewhere.
_own_classes: weakref.WeakSet[type] = weakref.WeakSet()
_received_classes: weakref.WeakSet[type] = weakref.WeakSet()
# Is given each function that comes by value, as it is unpickled.
on_function_loaded: Callable[[types.FunctionType], None] | None = None


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        place = GLOBAL_GENERATORS.get(type(obj).__name__)
        if place and obj is getattr(sys.modules.get(place[0]), place[1], None):
            # With a copy of it, every call would draw the same numbers.
            return _imported, place
        if type(obj) is types.CodeType:
            # Cloudpickle would take out the file's name, which tracebacks need. Version 2 always gives the same bytes.
            return marshal.loads, (marshal.dumps(obj, 2),)
        if type(obj) is CACHED_FUNCTION and obj.__module__ == "__main__":
            # It would go by name, and the interpreter has another `__main__`.
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        # It is a class or a function that goes by value: an empty one is made, and then its state is set.
        make, arguments, state, _, _, set_state = reduced
        if not isinstance(obj, type):
            return make, arguments, (set_state, state), None, None, _fill_function
        if obj not in _received_classes:
            _own_classes.add(obj)
        return make, arguments, (set_state, state), None, None, _fill_class


def _cached(function: types.FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _fill_function(function: types.FunctionType, filling: Filling) -> None:
    set_state, state = filling
    set_state(function, state)
    if on_function_loaded:
        on_function_loaded(function)


def _fill_class(cls: type, filling: Filling) -> None:
    """Leaves our own classes alone when their instances come back. Cloudpickle would swap in copies of the methods."""
    if cls not in _own_classes:
        _received_classes.add(cls)
        set_state, state = filling
        set_state(cls, state)


class _Sink:
    """A file that keeps what it is given without copying it."""

    def __init__(self) -> None:
        self.pieces: Pieces = []

    def write(self, data: Any) -> None:
        self.pieces.append(data if type(data) is bytes else pickle.PickleBuffer(data).raw())


def dump(obj: Any, make_pickler: Callable[..., Pickler] = Pickler) -> Pieces:
    sink = _Sink()
    buffers: list[memoryview] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes < LARGE_BUFFER_BYTES:
            return True
        buffers.append(view)
        return False

    make_pickler(sink, PROTOCOL, stays_in_pickle).dump(obj)
    return _with_buffers(sink.pieces, buffers) if buffers else sink.pieces


def _with_buffers(pickled: Pieces, buffers: list[memoryview]) -> Pieces:
    sizes = [size_of(pickled), *map(len, buffers)]
    pieces: Pieces = [TABLE_MARK + struct.pack(f"<I{len(sizes)}Q", len(sizes), *sizes), *pickled]
    position = size_of(pieces)
    for buffer in buffers:
        padding = -position % BUFFER_ALIGNMENT
        pieces += [bytes(padding), buffer]
        position += padding + len(buffer)
    return pieces


def size_of(pieces: Pieces) -> int:
    return sum(map(len, pieces))


def write(pieces: Pieces, path: str) -> None:
    with open(path, "wb") as file:
        file.writelines(pieces)


def load(data: bytes | bytearray | mmap.mmap) -> Any:
    if data[:1] != TABLE_MARK:
        return pickle.loads(data)
    # The buffers must be writable, as the originals were.
    view = memoryview(bytearray(data) if type(data) is bytes else data)
    (count,) = struct.unpack_from("<I", view, 1)
    position = 5 + 8 * count
    pieces = []
    for size in struct.unpack_from(f"<{count}Q", view, 5):
        pieces.append(view[position : position + size])
        position += size
        position += -position % BUFFER_ALIGNMENT
    return pickle.loads(pieces[0], buffers=pieces[1:])


def read(path: str | bytes) -> bytearray | mmap.mmap:
    """The file's content, as a private copy. The pages of a large one are copied only when they are written to."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size >= MAPPED_BYTES and len(_mappings) < MOST_MAPPINGS:
            mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
            _mappings.add(mapping)
            return mapping
        content = bytearray(size)
        file.readinto(content)
        return content
