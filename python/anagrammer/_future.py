"""The future of one call."""

import concurrent.futures
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _values
from ._errors import CallFailed
from ._store import Stored

if TYPE_CHECKING:
    from ._pending import Pending

T = TypeVar("T")


class Future(concurrent.futures.Future[T]):
    """A standard future. A large result stays on the server until `result` or `exception` asks for it."""

    # Set when the call is sent.
    _pending: "Pending | None" = None
    _member = b""
    # What the call holds until it is over: its inputs, and the futures that it needs.
    _inputs: Any = None
    _needs: "Sequence[Future[Any]]" = ()
    # The result as another call's input, while it has not been unpickled here.
    _part = b""
    _stored: Stored | None = None
    _is_unread = False
    # Whether a call has this one as an argument. The server must then keep the result.
    _is_needed = False
    # The bytes of the call's arguments, and of its result once that has been read.
    _size = 0

    def cancel(self) -> bool:
        """Cancels the call unless a host has it already."""
        if self._pending and not self.done():
            self._pending.withdraw([self])
        return self.cancelled()

    def running(self) -> bool:
        """Whether a host has the call. This asks the server."""
        return self._pending is not None and not self.done() and self._pending.is_running(self)

    def result(self, timeout: float | None = None) -> T:
        try:
            result = super().result(timeout)
            if result is not UNREAD:
                return result
            self._read()
            return super().result()
        finally:
            # An exception's traceback has this frame, and so would hold its own future.
            del self

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """This also gives an error in fetching the result, but does not keep it. The next use fetches again."""
        super().exception(timeout)
        try:
            self._read()
        except Exception as error:
            # If this were raised, an asyncio future that wraps this one would never be done.
            return error
        return super().exception()

    def _read(self) -> None:
        """Fetches a stored result. If this raises, the result is still on the server."""
        with self._condition:
            if not self._is_unread:
                return
            assert self._stored and self._pending
            content = self._stored.fetch()
            try:
                self._result = _values.load(content)
                self._size += len(content)
            except MemoryError:
                raise
            except Exception as error:
                self._exception = error
            self._is_unread = False
            if not self._is_needed:
                self._part = b""
                self._stored = None
        self._pending.on_read(self._member)

    @staticmethod
    def _failed(error: BaseException) -> "Future[Any]":
        """For a call that is not sent."""
        future: Future[Any] = Future()
        future.set_exception(error)
        return future

    def _failure_of_needs(self) -> BaseException | None:
        for need in self._needs:
            if need.cancelled():
                return CallFailed("a call that it needs was cancelled")
            # One that has a part has returned, even if its result cannot be unpickled here.
            if need._exception and not need._part:
                return need._exception
        return None

    def _set_stored(self, stored: Stored) -> None:
        self._stored = stored
        self._part = stored.part
        self._is_unread = True
        self.set_result(UNREAD)

    def _set_cancelled(self) -> None:
        # Until the second step, `wait` and `as_completed` would not count it.
        if super().cancel():
            self.set_running_or_notify_cancel()


class _Unread:
    def __repr__(self) -> str:
        return "<a result that is on the server>"


UNREAD: Any = _Unread()
