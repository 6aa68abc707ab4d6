"""Topics, limiters and calls for asyncio. shmq.aio exports them."""
import asyncio
import errno
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from . import _native, call, limit, topic
from ._deadline import Deadline
from ._errors import ClosedError, TimedOutError
from ._records import Config
from ._turns import POLL_SECONDS, Turns
from ._wrapper import AsyncContext

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


@asynccontextmanager
async def _in_turn(lock: asyncio.Lock | asyncio.Semaphore, deadline: Deadline,
                   name: str) -> AsyncIterator[None]:
    if lock.locked():
        try:
            await asyncio.wait_for(lock.acquire(), deadline.left(1e9))
        except asyncio.TimeoutError:
            raise TimedOutError(errno.ETIMEDOUT, f'other tasks are waiting on "{name}"') from None
    else:
        await lock.acquire()
    try:
        yield
    finally:
        lock.release()


async def _poll(is_done: Callable[[], bool], deadline: Deadline) -> None:
    pause = POLL_SECONDS / 16
    while not is_done():
        await asyncio.sleep(deadline.left(pause))
        pause = min(2 * pause, POLL_SECONDS)


class Topic(topic._Subscriber, AsyncContext):
    """As shmq.topic.Topic. A topic has no descriptor, so an event that must wait polls."""

    def __init__(self, name: str, *, create: topic.Config | None = None) -> None:
        super().__init__(_native.Topic(name, create=create))
        self._publishing = asyncio.Lock()

    async def publish(self, data: "ReadableBuffer", timeout: float | None = None, *,
                      tag: int = 0) -> topic.Report:
        deadline = Deadline(timeout)
        await asyncio.sleep(0)
        async with _in_turn(self._publishing, deadline, self.name):
            with topic._Event(self._handle, data, tag, deadline) as event:
                await _poll(lambda: event.advance(0), deadline)
        return event.report


class Limiter(limit._Handles, AsyncContext):
    """As shmq.limit.Limiter. Of the tasks that wait, one at a time has a place in its line."""

    def __init__(self, name: str, *, create: limit.Config | None = None) -> None:
        super().__init__(_native.Limiter(name, create=create))
        self._waiting = asyncio.Lock()

    async def acquire(self, weight: int = 1, timeout: float | None = None) -> limit.Permit:
        deadline = Deadline(timeout)
        await asyncio.sleep(0)
        async with _in_turn(self._waiting, deadline, self.name):
            try:
                return self._try(weight, 0)
            except TimedOutError:
                if not deadline.left():
                    raise
            with self._request() as handle:
                await asyncio.wrap_future(self._wait_in_thread(handle, weight, deadline.left()))
                return limit.Permit(self, handle, weight)


class Client(call._Caller, AsyncContext):
    """As shmq.call.Client. Cancelling a task gives its call up."""

    def __init__(self, name: str, *, create: Config | None = None, max_calls: int = 64,
                 max_reply_size: int | None = None, reply_memory: int | None = None) -> None:
        super().__init__(
            _native.Client(name, create, 0, max_calls, max_reply_size or 0, reply_memory or 0)
        )
        self._turns = Turns(self._handle)
        self._places = asyncio.Semaphore(max_calls or 64)
        self._callers: dict[int, asyncio.Future[None]] = {}
        self._collector: asyncio.Task[None] | None = None  # it waits for all, while there are any

    async def call(self, data: "ReadableBuffer", timeout: float | None = None) -> bytes:
        deadline = Deadline(timeout)
        async with _in_turn(self._places, deadline, self.name):
            with self._started(data, deadline) as call_id:
                self._callers[call_id] = asyncio.get_running_loop().create_future()
                self._collector = self._collector or asyncio.create_task(self._collect())
                self._turns.wake()  # the descriptor must learn of the new deadline
                try:
                    await self._callers[call_id]
                finally:
                    del self._callers[call_id]
                    if not self._callers and self._collector:
                        self._collector.cancel()
                        self._collector = None
        return self._reply_to(call_id)

    async def _collect(self) -> None:
        try:
            while True:
                await self._turns.take("next", lambda: self._handle.collect(self._results, 0), None)
                caller = self._callers.get(next(reversed(self._results)))
                if caller and not caller.done():
                    caller.set_result(None)
        except Exception as error:
            self._collector = None
            for caller in self._callers.values():
                if not caller.done():
                    caller.set_exception(error)

    def __exit__(self, *exception: object) -> None:
        self._turns.close(self._handle.close)


class Request(call._Request):
    """As shmq.call.Request. A reply that must wait polls."""

    async def reply(self, data: "ReadableBuffer", timeout: float | None = None) -> None:
        deadline = Deadline(timeout)

        def is_sent() -> bool:
            try:
                self._settle(self._handle.reply, data, 0)
            except TimedOutError:
                if not deadline.left():
                    raise
            return self.settled

        await _poll(is_sent, deadline)


class Server(call._Server, AsyncContext):
    """As shmq.call.Server. `async for` receives until the normal end."""

    def __init__(self, name: str, *, create: Config | None = None) -> None:
        super().__init__(_native.Server(name, create=create))
        self._turns = Turns(self._handle)

    async def recv(self, timeout: float | None = None) -> Request:
        fields = await self._turns.take("receive", lambda: self._receive(0), timeout)
        return Request(self._handle, fields)

    def __aiter__(self) -> "Server":
        return self

    async def __anext__(self) -> Request:
        try:
            return await self.recv()
        except ClosedError:
            raise StopAsyncIteration from None

    def __exit__(self, *exception: object) -> None:
        self._turns.close(self._handle.close)
