"""Acts on what comes back for a call: completes its future, or shows what it has printed."""

import codecs
import contextlib
import sys
from typing import Any

from . import _raised, _values
from ._bridge import Bridge
from ._errors import CallFailed, CallTimeout, RemoteTraceback, StartFailed
from ._frames import BYTES, STDOUT, Frame, pack
from ._future import Future
from ._store import Stored


def set_returned(future: Future[Any], value: bytes) -> None:
    try:
        result = _values.load(value)
    except BaseException as error:
        # A host may have a package that the caller lacks, so another call can still use it.
        future._part = pack(BYTES, value)
        future.set_exception(error)
    else:
        future._size += len(value)
        future.set_result(result)


def failure(bridge: Bridge, parts: list[Frame]) -> BaseException:
    """The exception for a call's FAILED frame."""
    outcome, host, cause = (body.decode(errors="replace") for _, body in parts[:3])
    raised = None
    with contextlib.suppress(Exception):
        for kind, body in parts[3:]:
            raised = _values.load(body if kind == BYTES else Stored(bridge, body.decode()).fetch())
    if outcome == "unstartable":
        error = StartFailed(f"the call cannot start on {host}: {cause}")
        error.__cause__ = raised and RemoteTraceback(raised[2])
        return error
    if raised:
        return _raised.unpack(raised)
    text = f"the call has failed on {host}: {cause}" if host else f"the call was refused: {cause}"
    return CallTimeout(text) if cause.startswith("timed out") else CallFailed(text)


class Prints:
    """Writes through `sys.stdout` and `sys.stderr`, so that a notebook shows it."""

    def __init__(self) -> None:
        # The first bytes of a letter whose others have yet to come, by call and stream.
        self._unfinished: dict[tuple[bytes, int], bytes] = {}

    def show(self, member: bytes, kind: int, data: bytes) -> None:
        data = self._unfinished.pop((member, kind), b"") + data
        text, size = codecs.utf_8_decode(data, "replace", False)
        if size < len(data):
            self._unfinished[member, kind] = data[size:]
        stream = sys.stdout if kind == STDOUT else sys.stderr
        # A stream that is closed or missing is no reason to withhold results.
        with contextlib.suppress(OSError, AttributeError, ValueError):
            stream.write(text)
            stream.flush()
