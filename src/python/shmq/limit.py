"""Limits that processes share: a weighted semaphore, and a token bucket.

The library's handle has one place in the line, and loses it if its wait is cut into slices. So each
request has a handle of its own, and the main thread, which must heed signals, has another thread
wait for it. Closing that handle ends the wait and gives back whatever it got.
"""
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from . import _native
from ._deadline import Deadline
from ._errors import CanceledError, TimedOutError
from ._native import limiter_create as create
from ._native import limiter_remove as remove
from ._native import limiter_stat as stat
from ._native import limiter_unlink as unlink
from ._native import limiters
from ._records import Permissions
from ._wrapper import Wrapper

__all__ = [
    "Config", "Limiter", "Participant", "Permit", "Status", "create", "limiters", "remove", "stat",
    "unlink",
]


@dataclass(frozen=True, kw_only=True)
class Config(Permissions):
    """Set slots for a semaphore, or rate for a bucket."""

    slots: int = 0  # the weight that may be held at once
    rate: float = 0  # tokens a second
    burst: int = 0  # the tokens that a bucket holds, and starts with. 0: 1
    max_participants: int = 1024  # each permit that is held or waited for counts as one


@dataclass(frozen=True, kw_only=True)
class Participant:
    pid: int
    alive: bool
    command: str
    holding: int
    wanted: int  # the weight that it waits for, or 0
    held: float
    waited: float


@dataclass(frozen=True, kw_only=True)
class Status:
    config: Config
    in_use: int
    orphaned: int  # the part of in_use that crashed processes hold
    available: int  # free slots, or whole tokens
    waiting: int
    acquired: int
    crashes: int
    participants: tuple[Participant, ...]


class Permit:
    """Slots that are held until release(), the end of `with`, or the limiter's close."""

    def __init__(self, limiter: "_Handles", handle: _native.Limiter, weight: int) -> None:
        self.weight = weight
        self._limiter = limiter
        self._held = [handle] if limiter.config.slots else []
        if not self._held:  # a bucket's tokens are spent
            limiter._idle.append(handle)

    def release(self) -> None:
        """It may be repeated, and called from any thread."""
        try:
            handle = self._held.pop()
        except IndexError:
            return
        if not handle.closed:
            handle.release(self.weight)
            self._limiter._idle.append(handle)

    def __enter__(self) -> "Permit":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class _Handles(Wrapper[_native.Limiter]):
    def __init__(self, handle: _native.Limiter) -> None:
        super().__init__(handle)  # which acquires nothing
        self._canceled = False
        self._all: set[_native.Limiter] = set()
        self._idle: list[_native.Limiter] = []

    @property
    def config(self) -> Config:
        return self._handle.config

    def cancel(self) -> None:
        self._canceled = True
        for handle in self._all.copy():
            handle.cancel()

    def __exit__(self, *exception: object) -> None:
        self._handle.close()
        for handle in self._all.copy():
            self._discard(handle)

    @contextmanager
    def _request(self) -> Iterator[_native.Limiter]:
        """A handle that holds nothing, and that the block passes to a Permit unless it raises."""
        try:
            handle = self._idle.pop()
        except IndexError:
            self._handle.__enter__()  # which raises if it is closed, or the parent's
            self._all.add(handle := _native.Limiter(self.name))
        try:
            if self._canceled or self.closed:
                raise CanceledError(f'the handle of "{self.name}" was canceled or closed')
            yield handle
        except TimedOutError:
            self._idle.append(handle)
            raise
        except BaseException:
            self._discard(handle)
            raise

    def _discard(self, handle: _native.Limiter) -> None:
        handle.close()
        self._all.discard(handle)

    def _try(self, weight: int, timeout: float | None) -> Permit:
        with self._request() as handle:
            handle.acquire(weight, timeout)
            return Permit(self, handle, weight)

    def _wait_in_thread(self, handle: _native.Limiter, weight: int,
                        timeout: float | None) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                handle.acquire(weight, timeout)
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(None)

        threading.Thread(target=wait, name="shmq-limiter", daemon=True).start()
        return future


class Limiter(_Handles):
    """A semaphore or a bucket. Threads may share it. A process that dies gives its slots back."""

    def __init__(self, name: str, *, create: Config | None = None, wait: float | None = 0) -> None:
        super().__init__(_native.Limiter(name, create=create, wait=wait))

    def acquire(self, weight: int = 1, timeout: float | None = None) -> Permit:
        """Take this many slots or tokens, all or none, in the order of asking."""
        if timeout == 0 or threading.current_thread() is not threading.main_thread():
            return self._try(weight, timeout)
        deadline = Deadline(timeout)
        with suppress(TimedOutError):
            return self._try(weight, 0)
        with self._request() as handle:
            self._wait_in_thread(handle, weight, deadline.left()).result()
            return Permit(self, handle, weight)
