"""The caller's side of the content store: sends a large value once, and fetches large results."""

import itertools
import mmap
import os
import threading
import weakref
from typing import NamedTuple

from . import _program, _values
from ._bridge import Bridge
from ._frames import BYTES, HASH, pack

# A value of up to this size always goes with its call.
SMALL_BYTES = 256
# Up to this size, a value is remembered by its content. Larger ones are written, and known by their hashes.
REMEMBERED_BYTES = 1 << 20
VALUES_REMEMBERED = 64


class Stored:
    """A value that the server keeps for as long as this object lives."""

    def __init__(self, bridge: Bridge, blob: str) -> None:
        self.blob = blob
        self.part = pack(HASH, blob.encode())
        self._bridge = bridge
        release = weakref.finalize(self, bridge.later, lambda: bridge.tell({"release": blob}))
        release.atexit = False

    def fetch(self) -> bytearray | mmap.mmap:
        text, is_ours = self._bridge.ask({"fetch": self.blob})
        path = _program.name_of(text)
        try:
            return _values.read(path)
        finally:
            if is_ours:
                os.remove(path)


class Input(NamedTuple):
    """A value as a part of a call. The call must hold this until it is over."""

    part: bytes
    size: int
    stored: Stored | None = None


class Store:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.inline_bytes: int = bridge.greeting["inline_bytes"]
        self._folder = _program.name_of(bridge.greeting["folder"])
        self._file_numbers = itertools.count()
        # The latest values, oldest first. One that has come only once and was sent with its call has `None`.
        self._recent: dict[bytes, Input | None] = {}
        self._lock = threading.Lock()

    def input(self, job: int, pieces: _values.Pieces) -> Input:
        """A value is stored if it is too large for a call, or when it comes a second time."""
        size = _values.size_of(pieces)
        if size > REMEMBERED_BYTES:
            return self._keep(job, pieces)
        content = b"".join(pieces)
        if size <= SMALL_BYTES:
            return Input(pack(BYTES, content), size)
        with self._lock:
            is_new = content not in self._recent
            kept = self._recent.pop(content, None)
        if not kept and (size > self.inline_bytes or not is_new):
            kept = self._keep(job, pieces)
        with self._lock:
            self._recent[content] = kept
            if len(self._recent) > VALUES_REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return kept or Input(pack(BYTES, content), size)

    def _keep(self, job: int, pieces: _values.Pieces) -> Input:
        blob = self._bridge.ask({"keep": {"job": job, "file": _program.text_of(self.write(pieces))}})
        stored = Stored(self._bridge, blob)
        return Input(stored.part, _values.size_of(pieces), stored)

    def write(self, pieces: _values.Pieces) -> str:
        """Puts a value in a file of the pool's folder, which goes when the pool does."""
        path = os.path.join(self._folder, f"value-{next(self._file_numbers)}")
        _values.write(pieces, path)
        return path
