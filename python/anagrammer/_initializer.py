"""Runs a pool's initializer, and gives the globals that it sets to the functions that come later.

A function that comes by value has globals of its own, with the caller's values. Those that the initializer has set
replace these.
"""

import types
import weakref
import zlib
from collections.abc import Callable
from typing import Any

from . import _values

# What the initializer has set, by the name of the module.
_globals: dict[str | None, dict[str, Any]] = {}
# The functions that have been given these.
_receivers: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()


class Initializer:
    def __init__(self, value: bytes) -> None:
        """Unpickles it."""
        self._functions: list[types.FunctionType] = []
        _values.on_function_loaded = self._functions.append
        self._function: Callable[..., object]
        self._function, self._arguments = _values.load(value)
        _values.on_function_loaded = None

    def run(self) -> None:
        scopes = {function.__globals__.get("__name__"): function.__globals__ for function in self._functions}
        before = {
            (module, name): (value, _fingerprint(value))
            for module, scope in scopes.items()
            for name, value in _variables(scope)
        }
        self._function(*self._arguments)
        for module, scope in scopes.items():
            for name, value in _variables(scope):
                old = before.get((module, name))
                if not old or old[0] is not value or old[1] != _fingerprint(value):
                    _globals.setdefault(module, {})[name] = value
        if _globals:
            _receivers.update(self._functions)
            _values.on_function_loaded = _give_globals


def _variables(scope: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in scope.items() if not (name.startswith("__") and name.endswith("__"))]


def _give_globals(function: types.FunctionType) -> None:
    scope = function.__globals__
    if given := _globals.get(scope.get("__name__")):
        scope.update(given)
        _receivers.add(function)


def values() -> list[Any]:
    """The objects that the initializer has set, which all calls share."""
    return [value for given in _globals.values() for value in given.values()]


def _fingerprint(value: Any) -> object:
    """Differs after the value has been changed in place."""
    checksum = 0
    try:
        for piece in _values.dump(value, _FingerprintPickler):
            checksum = zlib.crc32(piece, checksum)
    except Exception:
        # It came in a pickle, so it has changed.
        return object()
    # An object may leave some of these out of its pickle, such as a connection.
    attributes = getattr(value, "__dict__", None)
    return checksum, list(map(id, attributes.values())) if isinstance(attributes, dict) else None


class _FingerprintPickler(_values.Pickler):
    """Leaves out the globals of functions and methods. A helper has not changed just because one of those has."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type):
            return int, (id(obj),)
        if reduced is not NotImplemented and isinstance(obj, types.FunctionType):
            return int, (id(obj),), (obj.__closure__, obj.__defaults__, vars(obj))
        return reduced


class ResultPickler(_values.Pickler):
    """An instance of the caller's class takes its methods along. The initializer's globals must not go with those."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if type(obj) is types.FunctionType and obj in _receivers:
            _, (_, slots) = reduced[2]
            for name in _globals.get(obj.__globals__.get("__name__"), ()):
                slots["__globals__"].pop(name, None)
        return reduced
