"""Carries an exception from the interpreter to the caller, with its traceback as text."""

import socket
import traceback
from typing import Any

from . import _values
from ._errors import CallFailed, RemoteTraceback

# An exception's pickle, its last line, and its traceback.
Raised = tuple[bytes, str, str]


class _WithoutInit:
    """Pickles an exception whose `__init__` takes something other than its `args`, which pickle gets wrong."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        # What cannot travel, such as a lock or a connection, is left behind.
        state = {name: value for name, value in vars(self.error).items() if _round_trip(value)}
        args = tuple(argument if _round_trip(argument) else repr(argument) for argument in self.error.args)
        return _rebuild, (type(self.error), args, state)


def _rebuild(cls: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    vars(error).update(state)
    return error


def _round_trip(obj: Any) -> tuple[bytes, Any] | None:
    try:
        pickled = b"".join(_values.dump(obj))
        return pickled, _values.load(pickled)
    except Exception:
        return None


def _pickle(error: BaseException) -> bytes:
    usual = _round_trip(error)
    if usual and type(usual[1]) is type(error) and repr(usual[1].args) == repr(error.args):
        return usual[0]
    found = _round_trip(_WithoutInit(error)) or usual
    return found[0] if found else b""


def summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def pack(error: BaseException) -> Raised:
    """Call this where the exception was caught. That frame is left out of the traceback."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return _pickle(error), summary(error), f"on {socket.gethostname()}:\n{''.join(lines).rstrip()}"


def unpack(raised: Raised) -> BaseException:
    pickled, last_line, text = raised
    error: BaseException
    try:
        error = _values.load(pickled)
    except Exception:
        error = CallFailed(f"the call has raised an exception that cannot be rebuilt here: {last_line}")
    error.__cause__ = RemoteTraceback(text)
    return error
