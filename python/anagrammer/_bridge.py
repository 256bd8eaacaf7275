"""The `anagrammer serve-pool` process, which does a pool's scheduling, and the ways to talk to it."""

import contextlib
import itertools
import json
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _program
from ._errors import BrokenPool, Error
from ._frames import QUESTION, Frame, pack, split

READ_BYTES = 256 << 10
# In a burst, calls gather for this many seconds and go in one write.
GATHERING_TIME = 0.001


class Bridge:
    """All methods are safe from any thread. Only `later` is safe from a finalizer."""

    def __init__(self, flags: list[str], environment: dict[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._is_left = False
        with theirs:
            # In a session of its own it outlives Ctrl-C, and so can clean up. It ends when the socket closes.
            self._process = subprocess.Popen(
                [_program.path(), "serve-pool", *flags],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        self._unsent = bytearray()
        self._sent_at = 0.0
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        # By number: those that were read by a thread that waited for another.
        self._replies: dict[int, dict[str, Any]] = {}
        self._is_reading = False
        self._reply_came = threading.Condition()
        self._chores: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        threading.Thread(target=self._do_chores, name="anagrammer-chores", daemon=True).start()
        try:
            self.greeting: dict[str, Any] = self._await_reply(0)
        except BaseException:
            self.end()
            raise

    def send(self, frame: bytes, is_urgent: bool = True) -> None:
        """A frame that is not urgent may wait a moment for others."""
        with self._sending:
            is_first = not self._unsent
            self._unsent += frame
            if is_urgent or time.monotonic() - self._sent_at > GATHERING_TIME:
                self._write()
            elif is_first:
                self._chores.put(self._flush_soon)

    def _flush_soon(self) -> None:
        time.sleep(GATHERING_TIME)
        self.send(b"")

    def _write(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        try:
            if unsent:
                self._socket.sendall(unsent, socket.MSG_NOSIGNAL)
        except OSError:
            # The process has gone. Whoever reads from it tells the user.
            pass
        except BaseException:
            # Half a frame may have gone, so nothing can follow.
            self.hang_up()
            raise
        self._sent_at = time.monotonic()

    def tell(self, question: Any) -> int:
        """Sends a question, and gives its number."""
        if self._is_left:
            raise BrokenPool("a forked process cannot use its parent's pool")
        number = next(self._numbers)
        self.send(pack(QUESTION, json.dumps([number, question]).encode()))
        return number

    def ask(self, question: Any) -> Any:
        return self._await_reply(self.tell(question))

    def _await_reply(self, number: int) -> Any:
        """One of the threads that wait reads for them all."""
        with self._reply_came:
            while number not in self._replies:
                if self._is_reading:
                    self._reply_came.wait()
                else:
                    self._read_reply()
            reply = self._replies.pop(number)
        if "error" in reply:
            raise Error(reply["error"])
        return reply["value"]

    def _read_reply(self) -> None:
        assert self._process.stdout
        self._is_reading = True
        self._reply_came.release()
        try:
            line = b"" if self._process.stdout.closed else self._process.stdout.readline()
        finally:
            self._reply_came.acquire()
            self._is_reading = False
            self._reply_came.notify_all()
        if not line:
            raise BrokenPool("the pool's process has ended")
        reply = json.loads(line)
        self._replies[reply["number"]] = reply

    def frames(self) -> Iterator[list[Frame]]:
        """What the process sends, until it or the socket closes. For one thread only."""
        rest = b""
        with contextlib.suppress(OSError):
            while received := self._socket.recv(READ_BYTES):
                rest += received
                frames, size = split(rest)
                rest = rest[size:]
                yield frames

    def later(self, chore: Callable[[], object]) -> None:
        """Has another thread do this, which holds none of our locks."""
        self._chores.put(chore)

    def _do_chores(self) -> None:
        while chore := self._chores.get():
            chore()
            del chore

    def hang_up(self) -> None:
        """The process then stops the pool's calls, unless they are detached, and exits."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def end(self) -> None:
        """Hangs up, and waits until the process has cleaned up."""
        assert self._process.stdout
        self.hang_up()
        self._chores.put(None)
        self._process.wait()
        with self._reply_came:
            self._reply_came.wait_for(lambda: not self._is_reading)
            self._process.stdout.close()
        self._socket.close()

    def leave(self) -> None:
        """For a forked child: gives up its copy of the socket, and asks nothing more."""
        self._is_left = True
        self._socket.close()
