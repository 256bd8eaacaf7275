"""`map` in chunks, whose size follows from how long the items take and how large they are."""

import concurrent.futures
import dataclasses
import heapq
import math
import queue
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import _raised
from ._caller import Caller, Target
from ._future import Future

# A chunk should take this long. One that takes the budget hands the rest of its items back.
CHUNK_SECONDS = 0.02
BUDGET_SECONDS = 0.05
CHUNK_BYTES = 4 << 20
CHUNK_ITEMS = 50_000
# A chunk has at most this many times the items of the one that was measured.
GROWTH = 4096
# The number of chunks under way doubles this often, as a cluster may have any number of cpus.
WIDENING_SECONDS = 0.05
MOST_CHUNKS = 4096
# No more is sent while this much waits for the consumer.
AHEAD_ITEMS = 400_000
AHEAD_BYTES = 256 << 20


def columns_of(iterables: Sequence[Iterable[Any]]) -> list[Sequence[Any]]:
    """Takes the items now, as the standard `map` does. A range stays a range, and so takes no memory."""
    if all(type(iterable) in (range, tuple, list) for iterable in iterables):
        sequences: list[Any] = list(iterables)
        length = min(map(len, sequences))
        return [sequence[:length] for sequence in sequences]
    if len(iterables) == 1:
        return [list(iterables[0])]
    return list(zip(*zip(*iterables, strict=False), strict=True)) or [()]


@dataclasses.dataclass
class _Piece:
    """The outcome of some consecutive items."""

    end: int
    results: list[Any] = dataclasses.field(default_factory=list)
    error: BaseException | None = None
    size: int = 0
    # A single call, whose result is fetched only when its turn comes.
    future: Future[Any] | None = None


class Map:
    """A thread sends chunks and files their results, whether or not anybody reads those."""

    def __init__(self, caller: Caller, target: Target, columns: list[Sequence[Any]], chunksize: int | None) -> None:
        self._caller = caller
        self._target = target
        self._columns = columns
        self._length = len(columns[0])
        self._fixed_size = chunksize
        self._size = chunksize or 1
        self._workers = caller.settings.max_workers or max(1, int(caller.pool.bridge.greeting["cpus"]))
        self._began = time.monotonic()
        # A heap of the items to send: start, end, and whether one at a time.
        self._unsent = [(0, self._length, False)] if self._length else []
        self._under_way: dict[Future[Any], range] = {}
        # Futures that are done, and `None` to look at the state again.
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # By their first items.
        self._pieces: dict[int, _Piece] = {}
        self._piece_came = threading.Condition()
        self._consumed = 0
        self._waiting_bytes = 0
        self._is_unhindered = False
        self._is_discarding = False
        self._is_stopped = False
        self._is_over = False
        self._failure: BaseException | None = None

    def start(self, deadline: float | None) -> Iterator[Any]:
        self._caller.pool.add_feeder(self._on_closing)
        threading.Thread(target=self._drive, name="anagrammer-map", daemon=True).start()
        results = self._results(deadline)
        weakref.finalize(results, self._on_dropped)
        return results

    def _on_closing(self, drops_rest: bool) -> None:
        self._is_unhindered = True
        self._is_stopped |= drops_rest
        self._events.put(None)

    def _on_dropped(self) -> None:
        self._is_discarding = True
        self._on_closing(False)

    def _results(self, deadline: float | None) -> Iterator[Any]:
        try:
            while self._consumed < self._length:
                piece = self._next_piece(deadline)
                if piece.future:
                    piece.results.append(piece.future.result())
                    piece.future = None
                # A result that has been given is let go of.
                results = piece.results
                results.reverse()
                while results:
                    yield results.pop()
                if piece.error:
                    raise piece.error
        finally:
            self._on_closing(True)

    def _next_piece(self, deadline: float | None) -> _Piece:
        timeout = deadline and deadline - time.monotonic()
        with self._piece_came:
            if not self._piece_came.wait_for(lambda: self._consumed in self._pieces or self._is_over, timeout):
                raise concurrent.futures.TimeoutError
            piece = self._pieces.pop(self._consumed, None)
            if piece is None:
                raise self._failure or concurrent.futures.CancelledError
            self._consumed = piece.end
            self._waiting_bytes -= piece.size
        self._events.put(None)
        return piece

    def _drive(self) -> None:
        try:
            while (self._unsent or self._under_way) and not self._is_stopped:
                self._send_more()
                self._take_events()
            self._caller.pool.pending.withdraw(self._under_way)
            # Those that could not be withdrawn may still be read, after `shutdown(cancel_futures=True)`.
            while self._under_way:
                self._take_events()
        except BaseException as error:
            self._failure = error
        finally:
            with self._piece_came:
                self._is_over = True
                self._piece_came.notify_all()
            self._caller.pool.remove_feeder(self._on_closing)

    def _window(self) -> int:
        doublings = min((time.monotonic() - self._began) / WIDENING_SECONDS, 12)
        most = 3 * self._workers if self._caller.settings.is_bounded else MOST_CHUNKS
        if self._size == 1 and self._fixed_size:
            return MOST_CHUNKS
        return min(int(2 * self._workers * 2**doublings), most)

    def _send_more(self) -> None:
        while self._unsent and len(self._under_way) < self._window() and not self._is_stopped:
            start, end, is_singly = self._unsent[0]
            is_far_ahead = start - self._consumed > AHEAD_ITEMS or self._waiting_bytes > AHEAD_BYTES
            if is_far_ahead and start > self._consumed and not self._is_unhindered:
                return
            heapq.heappop(self._unsent)
            stop = min(end, start + (1 if is_singly else self._size))
            if stop < end:
                heapq.heappush(self._unsent, (stop, end, is_singly))
            self._send(range(start, stop))

    def _send(self, items: range) -> None:
        try:
            if self._fixed_size == 1:
                future = self._caller.call(self._target, tuple(column[items.start] for column in self._columns), {})
            else:
                columns = tuple(column[items.start : items.stop] for column in self._columns)
                future = self._caller.call(self._target, columns, {}, math.inf if self._fixed_size else BUDGET_SECONDS)
        except concurrent.futures.BrokenExecutor:
            raise
        except Exception as error:
            self._on_failure(items, error)
            return
        self._under_way[future] = items
        future.add_done_callback(self._events.put)

    def _take_events(self) -> None:
        """Waits for one, unless there is nothing to wait for."""
        if not self._under_way and not self._unsent:
            return
        try:
            future = self._events.get(timeout=WIDENING_SECONDS if self._unsent else None)
            while True:
                if future:
                    self._on_done(future, self._under_way.pop(future))
                future = self._events.get_nowait()
        except queue.Empty:
            pass

    def _on_done(self, future: Future[Any], items: range) -> None:
        if self._fixed_size == 1 or future.cancelled():
            self._file(items.start, _Piece(items.stop, size=future._size, future=future))
            return
        # An error in fetching is no reason to run the items again.
        future._read()
        if error := future.exception():
            self._on_failure(items, error)
        else:
            count, results, raised, seconds = future.result()
            end = items.start + count
            self._file(items.start, _Piece(end, results, raised and _raised.unpack(raised), future._size))
            if end < items.stop:
                heapq.heappush(self._unsent, (end, items.stop, False))
            self._size = self._fixed_size or self._size_after(count, seconds, future._size)

    def _on_failure(self, items: range, error: BaseException) -> None:
        """A chunk has failed as a whole, as by a crash. Its items go again one by one, to find the culprit."""
        if len(items) > 1:
            heapq.heappush(self._unsent, (items.start, items.stop, True))
        else:
            self._file(items.start, _Piece(items.stop, error=error))

    def _size_after(self, count: int, seconds: float, size: int) -> int:
        scale = min(GROWTH, CHUNK_SECONDS / max(seconds, 1e-9), CHUNK_BYTES / max(size, 1))
        # Every worker should get a few.
        most = min(CHUNK_ITEMS, self._length // (4 * self._workers))
        return max(1, min(int(count * scale), most))

    def _file(self, start: int, piece: _Piece) -> None:
        if self._is_discarding:
            return
        with self._piece_came:
            self._pieces[start] = piece
            self._waiting_bytes += piece.size
            if start == self._consumed:
                self._piece_came.notify_all()
