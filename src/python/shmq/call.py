"""Calls: clients send requests through a channel to a pool of servers, and each gets its reply."""
import errno
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from . import _native
from ._deadline import Deadline
from ._errors import ClosedError, Error, StaleError, TimedOutError, TooBigError, from_code
from ._records import Config
from ._wrapper import Self, Wrapper

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

__all__ = ["Client", "Request", "Server"]

_Fields = tuple[object, bytes, float, int, bool]  # as the native server gives a request


class _Caller(Wrapper[_native.Client]):
    def __init__(self, handle: _native.Client) -> None:
        super().__init__(handle)
        self._results: dict[int, tuple[int, Any]] = {}  # collected, by id

    @contextmanager
    def _started(self, data: "ReadableBuffer", deadline: Deadline) -> Iterator[int]:
        """A call's id. The call is given up if the block raises."""
        left = deadline.left()
        ids: list[int] = []
        try:
            self._handle.start(ids, data, None if math.isinf(left) else left)
            yield ids[0]
        except BaseException:
            for call_id in ids:
                with suppress(Error):
                    self._handle.abandon(call_id)
                self._results.pop(call_id, None)
            raise

    def _reply_to(self, call_id: int) -> bytes:
        code, body = self._results.pop(call_id)
        if code:
            raise from_code(code, f'the call to "{self.name}" failed: {body}', 0)
        return bytes(body)


class Client(_Caller):
    """Makes calls. Threads may share it, and up to max_calls of theirs are in flight at once."""

    def __init__(self, name: str, *, create: Config | None = None, wait: float | None = 0,
                 max_calls: int = 64, max_reply_size: int | None = None,
                 reply_memory: int | None = None) -> None:
        super().__init__(
            _native.Client(name, create, wait, max_calls, max_reply_size or 0, reply_memory or 0)
        )
        self._places = threading.Semaphore(max_calls or 64)
        self._collecting = threading.Lock()  # one thread waits in the library for all
        self._collected = threading.Condition(threading.Lock())

    def call(self, data: "ReadableBuffer", timeout: float | None = None) -> bytes:
        """Send a request, and return its reply. A server's failure raises FailedError."""
        deadline = Deadline(timeout)
        if not self._places.acquire(timeout=deadline.left(threading.TIMEOUT_MAX)):
            raise TimedOutError(errno.ETIMEDOUT, f'other threads are waiting on "{self.name}"')
        try:
            with self._started(data, deadline) as call_id:
                while call_id not in self._results:
                    self._collect(call_id)
            return self._reply_to(call_id)
        finally:
            self._places.release()

    def _collect(self, call_id: int) -> None:
        if not self._collecting.acquire(blocking=False):
            with self._collected:
                self._collected.wait_for(
                    lambda: call_id in self._results or not self._collecting.locked()
                )
            return
        try:
            if call_id not in self._results:
                self._handle.collect(self._results, None)
        finally:
            self._collecting.release()
            with self._collected:
                self._collected.notify_all()


class _Request:
    def __init__(self, handle: _native.Server, fields: _Fields) -> None:
        self._handle, self._request = handle, fields[0]
        self.data = fields[1]
        self.deadline = fields[2]  # as time.monotonic(); infinite if there is none
        self.deliveries = fields[3]
        self.is_call = fields[4]  # False for a plain message, which a reply only acks
        self.settled = False

    def wanted(self) -> bool:
        """Whether its caller still waits for it. Long work can ask, and stop early."""
        return not self.settled and self._handle.wanted(self._request)

    def renew(self) -> None:
        """Start its lease's time again."""
        self._handle.renew(self._request)

    def fail(self, reason: str) -> None:
        """End the call with this reason, and with no further attempt."""
        self._settle(self._handle.refuse, str(reason))

    def release(self) -> None:
        """Hand it back, for any server to take."""
        self._settle(self._handle.refuse, None)

    def _settle(self, how: Any, *arguments: object) -> None:
        if self.settled:
            raise StaleError(f'the request of "{self._handle.name}" was already settled')
        try:
            how(self._request, *arguments)
        except (StaleError, TooBigError):
            self.settled = True
            raise
        self.settled = True

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Unless it is settled: fail it, or release it after a KeyboardInterrupt or the like."""
        if self.settled:
            return
        with suppress(Error):  # the block's own exception matters more
            if error is None:
                self.fail("the server gave no reply")
            elif isinstance(error, Exception):
                self.fail(f"{type(error).__name__}: {error}")
            else:
                self.release()


class Request(_Request):
    """It is this server's until it is settled. If the server dies, another gets it."""

    def reply(self, data: "ReadableBuffer", timeout: float | None = None) -> None:
        """Answer it. This waits only while the caller's earlier replies fill its memory."""
        self._settle(self._handle.reply, data, timeout)


class _Server(Wrapper[_native.Server]):
    def __init__(self, handle: _native.Server) -> None:
        super().__init__(handle)
        self._received: list[_Fields] = []  # Ctrl-C can leave one here, for the next receive

    def _receive(self, timeout: float | None) -> _Fields:
        while True:
            with suppress(IndexError):
                return self._received.pop(0)
            self._handle.receive(self._received, timeout)


class Server(_Server):
    """Takes the requests that are still wanted. Iterating receives until the normal end."""

    def __init__(self, name: str, *, create: Config | None = None, wait: float | None = 0) -> None:
        super().__init__(_native.Server(name, create=create, wait=wait))

    def recv(self, timeout: float | None = None) -> Request:
        return Request(self._handle, self._receive(timeout))

    def __iter__(self) -> "Server":
        return self

    def __next__(self) -> Request:
        try:
            return self.recv()
        except ClosedError:
            raise StopIteration from None
