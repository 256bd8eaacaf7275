"""A pool's life: from the start of its bridge to shutdown, Ctrl-C or the end of the program."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable

from ._bridge import Bridge
from ._errors import BrokenPool
from ._pending import Pending

# What makes calls on a thread of its own. It is called when the pool closes, with whether to drop what it has not sent.
Feeder = Callable[[bool], None]

_open: "set[Pool]" = set()


class Pool:
    def __init__(self, bridge: Bridge, is_detached: bool) -> None:
        self.bridge = bridge
        self.is_detached = is_detached
        self.pending = Pending(bridge, is_detached)
        self._is_closing = False
        self._is_inherited = False
        self._feeders: set[Feeder] = set()
        self._feeders_changed = threading.Condition()
        self._closing = threading.RLock()
        self._receiver = threading.Thread(target=self._receive, name="anagrammer-results", daemon=True)

    def start(self) -> None:
        """From now on, results are taken."""
        _open.add(self)
        self._receiver.start()

    def _receive(self) -> None:
        cause = "the pool was interrupted, or its process has ended"
        try:
            for frames in self.bridge.frames():
                self.pending.receive(frames)
        except BaseException as error:
            cause = str(error)
        self.pending.end_all(cause)
        self._tell_feeders(drops_rest=False)
        self.bridge.end()
        _open.discard(self)

    def check_open(self) -> None:
        if self._is_inherited:
            raise BrokenPool("a forked process cannot use its parent's pool")
        if self._is_closing:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self.pending.end_cause:
            raise BrokenPool(self.pending.end_cause)

    def add_feeder(self, feeder: Feeder) -> None:
        """`shutdown` waits until it is removed."""
        with self._feeders_changed:
            self.check_open()
            self._feeders.add(feeder)

    def remove_feeder(self, feeder: Feeder) -> None:
        with self._feeders_changed:
            self._feeders.discard(feeder)
            self._feeders_changed.notify_all()

    def _tell_feeders(self, drops_rest: bool) -> None:
        with self._feeders_changed:
            for feeder in self._feeders:
                feeder(drops_rest)

    def shutdown(self, wait: bool, cancel_futures: bool = False) -> None:
        if self._is_inherited:
            return
        self._is_closing = True
        self._tell_feeders(cancel_futures)
        if cancel_futures:
            self.pending.withdraw()
        # A future's callback cannot wait for the thread that it runs on.
        if wait and threading.current_thread() is not self._receiver:
            self._close_when_done()
        elif not self.pending.end_cause:
            # A program that is ending can start no thread, and closes its pools by itself.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._close_when_done, name="anagrammer-shutdown", daemon=True).start()

    def _close_when_done(self) -> None:
        try:
            with self._feeders_changed:
                self._feeders_changed.wait_for(lambda: not self._feeders)
            self.pending.wait()
        except BaseException:
            self.abort()
            raise
        # If the pool has broken, its futures have said so.
        with contextlib.suppress(BrokenPool):
            self.close()

    def close(self) -> None:
        """Ends the pool without waiting for its calls. Those of a detached pool are on disk when this returns."""
        if self._is_inherited:
            return
        with self._closing:
            was_open = not self._is_closing
            self._is_closing = True
            if not self.pending.end_cause:
                self.bridge.ask("close")
            elif was_open:
                raise BrokenPool(self.pending.end_cause)
            if self.pending.end_all("the pool is closed. `Client.collect` gives the results of a detached one"):
                self.abort()

    def abort(self) -> None:
        """Stops the calls, unless they are detached, and waits until nothing of the pool is left."""
        self.bridge.hang_up()
        if threading.current_thread() is not self._receiver:
            self._receiver.join()

    def _at_exit(self) -> None:
        is_interactive = hasattr(sys, "ps1")
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not is_interactive:
            self.abort()
        elif self.is_detached:
            self.close()
        else:
            self.shutdown(wait=True)


@atexit.register
def _close_all() -> None:
    """As with the standard executors, a program that ends waits for its calls."""
    for pool in list(_open):
        pool._at_exit()


def _leave_to_parent() -> None:
    """A forked child with a copy of the socket would keep the pool running after the caller's death."""
    while _open:
        pool = _open.pop()
        pool._is_inherited = True
        pool.bridge.leave()


os.register_at_fork(after_in_child=_leave_to_parent)
