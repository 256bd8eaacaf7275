"""Registers the joblib backend as soon as joblib is imported. Importing that here would slow every start."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any


def _make_backend(**settings: Any) -> Any:
    from ._joblib import Backend

    return Backend(**settings)


def _register(joblib: ModuleType) -> None:
    joblib.register_parallel_backend("anagrammer", _make_backend)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "joblib":
            return None
        # Out of the way, so that the usual finders are asked.
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def install() -> None:
    if "joblib" in sys.modules:
        _register(sys.modules["joblib"])
    else:
        sys.meta_path.insert(0, _Finder())
