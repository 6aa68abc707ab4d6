"""Waiting in an event loop, for any number of tasks that share a reader or a writer.

Only the first task in a line calls the library, so tasks are served in order and a wake-up costs
the same however many wait. A call either succeeds and returns with no await in between, or changes
nothing; that is what makes cancelling safe.

The descriptor follows the latest call that would have waited. A send, a commit and a flush can
hold each other up, so each has its own line, and while several lines wait they also poll.
"""
import asyncio
import errno
import math
import os
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from ._errors import InvalidError, TimedOutError
from ._native import Client, Reader, Server, StreamReader, StreamWriter, Writer

T = TypeVar("T")
Pollable = Reader | Writer | StreamReader | StreamWriter | Client | Server

POLL_SECONDS = 0.01
GREED_SECONDS = 0.001  # for which calls that need not wait may keep the loop from other tasks


class Turns:
    def __init__(self, handle: Pollable) -> None:
        self._handle = handle
        self._lines: dict[str, deque[asyncio.Event]] = {}
        self._watched: tuple[asyncio.AbstractEventLoop, int] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # of the latest call
        self._pid = os.getpid()
        self._yield_at = 0.0

    async def take(self, kind: str, attempt: Callable[[], T], timeout: float | None) -> T:
        """Repeat attempt(), in the line of this kind, until it does not raise TimedOutError."""
        if timeout is not None and not timeout >= 0:
            raise InvalidError(f"a time is 0 or more seconds, not {timeout!r}")
        if self._pid != os.getpid():
            return attempt()  # which raises ForkedError
        loop = self._loop = asyncio.get_running_loop()
        now = loop.time()
        deadline = math.inf if timeout is None else now + timeout
        turn = asyncio.Event()
        line = self._lines.setdefault(kind, deque())
        line.append(turn)
        try:
            if now >= self._yield_at and timeout != 0:
                await asyncio.sleep(0)
                self._yield_at = loop.time() + GREED_SECONDS
            while True:
                try:
                    if line[0] is turn:
                        return attempt()
                    raise TimedOutError(
                        errno.ETIMEDOUT, f'other tasks are waiting on "{self._handle.name}"'
                    )
                except TimedOutError:
                    if loop.time() >= deadline:
                        raise
                await self._sleep(loop, turn, line[0] is turn, deadline)
        finally:
            line.remove(turn)
            if not line:
                del self._lines[kind]
            if not self._lines:
                self._handle._stop_waiting()  # at capacity 0, writers would offer in vain
            self.wake()

    def close(self, close_handle: Callable[[], object]) -> None:
        """Close the handle, and tell the tasks. A signal handler may call this."""
        self._unwatch()  # the loop must forget the descriptor before it is closed
        close_handle()
        if self._lines and self._loop and not self._loop.is_closed() and self._pid == os.getpid():
            self._loop.call_soon_threadsafe(self.wake)

    def _unwatch(self) -> None:
        watched, self._watched = self._watched, None
        if watched and self._pid == os.getpid():  # a forked child shares its parent's epoll
            loop, fd = watched
            loop.remove_reader(fd)

    def wake(self) -> None:
        """Have the first of each line try again."""
        self._unwatch()
        for line in self._lines.values():
            line[0].set()

    async def _sleep(
        self, loop: asyncio.AbstractEventLoop, turn: asyncio.Event, first: bool, deadline: float
    ) -> None:
        if first and not self._watched:
            fd = self._handle.fileno()
            try:
                loop.add_reader(fd, self.wake)
            except OSError:
                self._handle.fileno()  # raises if a signal handler has just closed it
                raise
            self._watched = loop, fd
        timers = [loop.call_at(deadline, turn.set)] if deadline < math.inf else []
        if first and len(self._lines) > 1:
            timers.append(loop.call_later(POLL_SECONDS, self.wake))
        turn.clear()
        try:
            await turn.wait()
        finally:
            for timer in timers:
                timer.cancel()
