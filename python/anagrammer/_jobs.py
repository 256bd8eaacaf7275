"""Describes the job for a function's calls: what each call asks for, and how a host starts its interpreter."""

import base64
import dataclasses
import math
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from . import _modules, _program, _values
from ._interpreter import INLINE_VARIABLE
from ._store import Store

BOOTSTRAP_VARIABLE = "ANAGRAMMER_BOOTSTRAP"
BOOTSTRAP_CODE = f"import os; exec(os.environ.pop('{BOOTSTRAP_VARIABLE}'), dict(__name__='__main__'))"
# Runs the first of its arguments that the host has.
CHOOSER = f'for python; do command -v "$python" >/dev/null && break; done; exec "$python" -c "{BOOTSTRAP_CODE}"'
# Where a `setup` is expected to make its environment.
VENV_FOLDERS = ["venv", ".venv", "env"]
NAME_LETTERS = 40


class Options(TypedDict, total=False):
    """What calls can ask for. Each is the job file's field of the same name."""

    cpus: float
    mem: str | float
    max_mem: str | float
    gpus: int
    retries: int
    backoff: str | float
    timeout: str | float
    priority: int
    queue: str
    constraints: Mapping[str, str]
    env: Mapping[str, str]
    image: str


@dataclasses.dataclass
class Settings:
    """What all the jobs of one pool have in common."""

    max_workers: int | None
    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    python: str | None
    setup: str | None
    include: Sequence[str]
    here: bool | None
    name: str | None
    detach: bool
    # Whether the number of workers is known, and cannot grow.
    is_bounded: bool


class JobMaker:
    def __init__(self, settings: Settings, greeting: dict[str, Any], store: Store) -> None:
        self._settings = settings
        self._inline_bytes: int = greeting["inline_bytes"]
        # A set-up would otherwise build its environment in the user's folder.
        self._is_here = greeting["here"] and not settings.setup if settings.here is None else settings.here
        self._is_own_python = self._is_here and not settings.python and not settings.setup
        self._start_files = []
        if not self._is_own_python:
            self._start_files.append(store.write([_modules.bundle()]))
        if settings.initializer:
            self._start_files.append(store.write(_values.dump((settings.initializer, settings.initargs))))

    def question(self, function: str, options: Options, first_job: int | None) -> dict[str, Any]:
        """The question that opens the job."""
        settings = self._settings
        function = "".join(filter(str.isprintable, function))[-NAME_LETTERS:] or "function"
        calls = {
            "first_job": first_job,
            "detached_as": settings.name if settings.detach else None,
            "function": function,
            "start": [base64.b64encode(self._bootstrap_settings()).decode()],
        }
        job = {
            "backoff": 0,
            **options,
            "name": f"{settings.name}.{function}" if settings.name else function,
            "command": [_program.text_of(word) for word in self._command()],
            "calls": calls,
            "env": self._variables(options),
            "here" if self._is_here else "fresh": True,
            "max_running": settings.max_workers,
            "setup": settings.setup,
            "include": [_program.text_of(name) for name in settings.include],
        }
        return {"open": {"job": job, "start": [_program.text_of(file) for file in self._start_files]}}

    def _bootstrap_settings(self) -> bytes:
        path = []
        if self._is_own_python:
            # The last is for a package that was found by other means, as in an editable install.
            path = [*map(os.path.abspath, sys.path), str(Path(__file__).parent.parent)]
        return pickle.dumps((sys.version_info[:2], path, not self._is_own_python), 2)

    def _command(self) -> list[str]:
        if self._is_own_python or self._settings.python:
            return [self._settings.python or sys.executable, "-c", BOOTSTRAP_CODE]
        versioned = f"python{sys.version_info.major}.{sys.version_info.minor}"
        built = [f"{folder}/bin/python" for folder in VENV_FOLDERS if self._settings.setup]
        # The caller's own may be on a shared disk. Another version may be at the same path, unless that names it.
        shared = os.path.join(os.path.dirname(sys.executable), versioned)
        return ["sh", "-c", CHOOSER, "sh", *built, shared, versioned, "python3"]

    def _variables(self, options: Options) -> dict[str, str]:
        # Otherwise numpy and its like start a thread for every cpu of the host, in every interpreter.
        threads = os.environ.get("OMP_NUM_THREADS") or str(math.ceil(float(options.get("cpus", 1))))
        return {
            "OMP_NUM_THREADS": threads,
            **options.get("env", {}),
            BOOTSTRAP_VARIABLE: Path(__file__).with_name("_bootstrap.py").read_text(),
            INLINE_VARIABLE: str(self._inline_bytes),
        }
