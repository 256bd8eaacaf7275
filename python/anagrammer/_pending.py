"""The calls that are under way, and their futures. What runs when and where is the server's affair."""

import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _results, _values
from ._bridge import Bridge
from ._errors import BrokenPool, CallFailed
from ._frames import BROKEN, BYTES, CALL, ENDED, FAILED, HEAD, MEMBER, MEMBER_ID, RETURNED, Frame, pack, parts
from ._future import Future
from ._store import Input, Stored

# With up to this many calls under way, a new one is sent at once.
FEW_CALLS = 4
# A private pool's server is told that it may drop old results after about this many.
FORGET_INTERVAL = 50_000
MEMBER_HEAD = HEAD.pack(MEMBER, MEMBER_ID.size)
# Where things are in the body of a frame from the bridge, which starts with a member.
MEMBER_END = HEAD.size + MEMBER_ID.size
VALUE_START = MEMBER_END + HEAD.size


@dataclasses.dataclass
class Job:
    id: int
    calls_made: int = 0
    # Why it takes no more calls.
    ending: str | None = None


class Pending:
    """Futures are completed without the lock, as their callbacks may do anything."""

    def __init__(self, bridge: Bridge, is_detached: bool) -> None:
        self._bridge = bridge
        self._is_detached = is_detached
        self._lock = threading.RLock()
        self._emptied = threading.Condition(self._lock)
        self._jobs: dict[int, Job] = {}
        # By member. A future leaves only after it is done.
        self._futures: dict[bytes, Future[Any]] = {}
        # Those that a thread is ending without a result.
        self._ending: set[bytes] = set()
        # Those whose large results may yet be fetched. The bridge must stay for them.
        self._unread: set[bytes] = set()
        self._frames_since_forgetting = 0
        self._prints = _results.Prints()
        # Held while frames are matched with futures.
        self._receiving = threading.RLock()
        # Once no more results come, the reason.
        self.end_cause: str | None = None

    def open_job(self, question: dict[str, Any]) -> Job:
        job = Job(self._bridge.ask(question))
        with self._lock:
            return self._jobs.setdefault(job.id, job)

    def end_job(self, job: Job, stops_calls: bool) -> None:
        self._ask_server({"cancel": job.id} if stops_calls else {"seal": [job.id]})

    def expect(self, job: int, index: int) -> Future[Any]:
        """The future of a call that another process has made."""
        future: Future[Any] = Future()
        future._pending = self
        future._member = MEMBER_ID.pack(job, index)
        self._futures[future._member] = future
        return future

    def send(self, job: Job, inputs: bytes, held: object, further: Sequence[Input | Future[Any]]) -> Future[Any]:
        """Makes a call. `inputs` are its first parts, and `held` is what keeps their values on the server."""
        future: Future[Any] = Future()
        future._pending = self
        with self._lock:
            if self.end_cause:
                raise BrokenPool(self.end_cause)
            if further:
                future._needs = [given for given in further if isinstance(given, Future)]
                if error := future._failure_of_needs():
                    return Future._failed(error)
                inputs += b"".join(map(self._part_for, further))
            if job.ending:
                return Future._failed(CallFailed(job.ending))
            future._inputs = held
            member = future._member = MEMBER_ID.pack(job.id, job.calls_made)
            frame = HEAD.pack(CALL, MEMBER_END + len(inputs)) + MEMBER_HEAD + member + inputs
            try:
                job.calls_made += 1
                self._futures[member] = future
                self._bridge.send(frame, self._is_detached or len(self._futures) <= FEW_CALLS)
            except BaseException:
                # After Ctrl-C just here, we cannot tell whether the call has gone.
                self._bridge.hang_up()
                raise
        return future

    def _part_for(self, given: Input | Future[Any]) -> bytes:
        if isinstance(given, Input):
            return given.part
        if given._member in self._futures:
            return MEMBER_HEAD + given._member
        # Without a part, it has returned something small since the call was pickled.
        return given._part or pack(BYTES, b"".join(_values.dump(given.result())))

    def withdraw(self, futures: Iterable[Future[Any]] | None = None) -> None:
        """Cancels those that no host has. By default it tries all."""
        futures = list(self._futures.values()) if futures is None else futures
        members = sorted(MEMBER_ID.unpack(future._member) for future in futures if not future.done())
        for job, indexes in self._ask_server({"withdraw": _runs_of(members)}) if members else []:
            for index in range(indexes["start"], indexes["end"]):
                self._end(MEMBER_ID.pack(job, index), Future._set_cancelled)

    def is_running(self, future: Future[Any]) -> bool:
        return bool(self._ask_server({"running": MEMBER_ID.unpack(future._member)}))

    def _ask_server(self, question: Any) -> Any:
        try:
            return self._bridge.ask(question)
        except BrokenPool:
            # The futures will say so.
            return []

    def receive(self, frames: list[Frame]) -> None:
        with self._receiving:
            for kind, body in frames:
                member = body[HEAD.size : MEMBER_END]
                if kind == RETURNED or kind == FAILED:
                    self._on_result(member, kind, body)
                elif kind == ENDED:
                    self._on_job_ended(MEMBER_ID.unpack(member)[0], body[VALUE_START:].decode())
                elif kind == BROKEN:
                    raise BrokenPool(body[VALUE_START:].decode())
                else:
                    self._prints.show(member, kind, body[VALUE_START:])
        with self._lock:
            self._frames_since_forgetting += len(frames)
            if self._frames_since_forgetting > max(FORGET_INTERVAL, len(self._futures)):
                self._forget()
            if not self._futures:
                self._emptied.notify_all()

    def _on_result(self, member: bytes, kind: int, body: bytes) -> None:
        future = self._futures.get(member)
        if future is None:
            return
        if kind == FAILED:
            error = _results.failure(self._bridge, parts(body[MEMBER_END:]))
            future.set_exception(future._failure_of_needs() or error)
        elif body[MEMBER_END] == BYTES:
            _results.set_returned(future, body[VALUE_START:])
        else:
            self._unread.add(member)
            weakref.finalize(future, self._bridge.later, lambda: self.on_read(member)).atexit = False
            future._set_stored(Stored(self._bridge, body[VALUE_START:].decode()))
        future._inputs = None
        future._needs = ()
        self._futures.pop(member, None)

    def _on_job_ended(self, job: int, state: str) -> None:
        ending = f"the call did not finish, and its job {job} is over: {state}"
        with self._lock:
            self._jobs.setdefault(job, Job(job)).ending = ending
            left = [member for member in list(self._futures) if MEMBER_ID.unpack(member)[0] == job]
        for member in left:
            self._end(member, lambda future: future.set_exception(CallFailed(ending)))

    def _end(self, member: bytes, complete: Callable[[Future[Any]], object]) -> None:
        """Ends a future that gets no result. Several threads may try that at once."""
        with self._lock:
            future = self._futures.get(member)
            if future is None or future.done() or member in self._ending:
                return
            self._ending.add(member)
        complete(future)
        future._inputs = None
        future._needs = ()
        with self._lock:
            del self._futures[member]
            self._ending.remove(member)
            self._emptied.notify_all()

    def _forget(self) -> None:
        """Tells the server before which call of each job it can drop results."""
        self._frames_since_forgetting = 0
        first_wanted = {job.id: job.calls_made for job in self._jobs.values()}
        for future in list(self._futures.values()):
            for wanted in (future, *future._needs):
                job, index = MEMBER_ID.unpack(wanted._member)
                first_wanted[job] = min(index, first_wanted.get(job, index))
        for member in first_wanted.items():
            self._bridge.tell({"forget": member})

    def wait(self) -> None:
        """Returns when no call is under way."""
        with self._lock:
            self._emptied.wait_for(lambda: not self._futures)

    def end_all(self, cause: str) -> bool:
        """No more results will come. Says whether the bridge can go too. If not, it goes after the last fetch."""
        with self._receiving:
            with self._lock:
                self.end_cause = self.end_cause or cause
            for member in list(self._futures):
                self._end(member, lambda future: future.set_exception(BrokenPool(self.end_cause)))
        return not self._unread

    def on_read(self, member: bytes) -> None:
        """A large result will not be fetched any more."""
        self._unread.discard(member)
        if self.end_cause and not self._unread:
            self._bridge.hang_up()


def _runs_of(members: list[tuple[int, int]]) -> list[tuple[int, dict[str, int]]]:
    """Sorted members as ranges of consecutive ones."""
    runs = []
    for (job, _), group in itertools.groupby(enumerate(members), lambda pair: (pair[1][0], pair[1][1] - pair[0])):
        indexes = [index for _, (_, index) in group]
        runs.append((job, {"start": indexes[0], "end": indexes[-1] + 1}))
    return runs
