"""Says whether a function would pickle as it did last time, which is much quicker than pickling it.

A function from a script or a notebook is sent with the variables that it uses. It is unchanged if each of those is
still the same object, and that object is of a type that cannot change. For the same reasons, an interpreter can use
one copy of such a function for many calls.
"""

import dis
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cloudpickle

from ._values import PLAIN_TYPES

_MISSING = object()
_GLOBAL_STORES = {dis.opmap["STORE_GLOBAL"], dis.opmap["DELETE_GLOBAL"]}
_CELL_STORES = {dis.opmap["STORE_DEREF"], dis.opmap["DELETE_DEREF"]}


class Snapshot:
    def __init__(self, ignored: Iterable[Any]) -> None:
        self._ignored = set(map(id, ignored))
        self._variables: list[tuple[dict[str, Any], str, Any]] = []
        self._attributes: list[tuple[Any, str, Any]] = []
        self._functions: set[types.FunctionType] = set()

    @classmethod
    def of(cls, function: Any, ignored: Iterable[Any] = ()) -> "Snapshot | None":
        """`None` if the function could change unseen, other than within the `ignored` objects."""
        snapshot = cls(ignored)
        return snapshot if snapshot._watch(function) else None

    def is_current(self) -> bool:
        for table, name, value in self._variables:
            if table.get(name, _MISSING) is not value:
                return False
        for owner, name, value in self._attributes:
            if getattr(owner, name) is not value:
                return False
        return True

    def may_assign(self) -> bool:
        """Whether a call might assign to a global or to a variable of a closure."""
        for function in self._functions:
            stores = _GLOBAL_STORES | _CELL_STORES if function.__closure__ else _GLOBAL_STORES
            # An instruction is two bytes, and the first is its operation.
            if any(not stores.isdisjoint(code.co_code[::2]) for code in _codes_in(function.__code__)):
                return True
        return False

    def _watch(self, value: Any) -> bool:
        if type(value) in PLAIN_TYPES or value is _MISSING or id(value) in self._ignored or _is_imported(value):
            return True
        if type(value) in (tuple, frozenset):
            return all(map(self._watch, value))
        return type(value) is types.FunctionType and self._watch_function(value)

    def _watch_function(self, function: types.FunctionType) -> bool:
        if function in self._functions:
            return True
        self._functions.add(function)
        if vars(function):
            return False
        try:
            cells = [(cell, "cell_contents", cell.cell_contents) for cell in function.__closure__ or ()]
        except ValueError:
            # One is not assigned yet.
            return False
        attributes = [*cells, (function, "__defaults__", function.__defaults__)]
        scope = function.__globals__
        keywords = function.__kwdefaults__ or {}
        names = {name for code in _codes_in(function.__code__) for name in code.co_names}
        variables = [(scope, name, scope.get(name, _MISSING)) for name in names]
        variables += [(keywords, name, value) for name, value in keywords.items()]
        self._attributes += [*attributes, (function, "__code__", function.__code__)]
        self._variables += variables
        return all(self._watch(value) for _, _, value in [*attributes, *variables])


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


def _is_imported(value: Any) -> bool:
    """Whether it is pickled as a name, which the interpreter imports."""
    if cloudpickle.list_registry_pickle_by_value():
        return False
    if isinstance(value, types.ModuleType):
        return value.__name__ in sys.modules
    if not isinstance(value, type | types.FunctionType | types.BuiltinFunctionType) or value.__module__ == "__main__":
        return False
    return getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value


def identity(function: Callable[..., Any]) -> tuple[object, str]:
    """What the calls of one job have in common, and its name. All closures of one `def` or `lambda` are one."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__qualname__)
    return getattr(function, "__code__", name), name.rpartition("<locals>.")[2]
