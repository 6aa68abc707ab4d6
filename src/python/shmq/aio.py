"""shmq for asyncio. Calls that can wait are coroutines; the rest are as in the plain classes.

Tasks of one loop may share a handle, and are served in order. A call that is cancelled has received
or sent nothing, except that a batch may have been sent in part, and an event to some subscriptions.
"""
from collections.abc import Iterable
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from . import _native, stream
from ._aio_patterns import Client, Limiter, Request, Server, Topic
from ._errors import ClosedError, Error
from ._native import Message
from ._records import Config
from ._turns import Pollable, Turns
from ._wrapper import AsyncContext, Self, Wrapper

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

__all__ = [
    "Client", "Limiter", "Reader", "Request", "Reservation", "Server", "StreamReader",
    "StreamWriter", "Topic", "Writer",
]

_H = TypeVar("_H", bound=Pollable)
_R = TypeVar("_R", bound=_native.Reader | _native.StreamReader)
_W = TypeVar("_W", bound=_native.Writer | _native.StreamWriter)
_C = TypeVar("_C")  # a kind of Config
_M = TypeVar("_M")  # a kind of Message


class _Handle(Wrapper[_H], AsyncContext, Generic[_H, _C]):
    def __init__(self, handle: _H) -> None:
        super().__init__(handle)
        self._turns = Turns(handle)

    @property
    def config(self) -> _C:
        return cast(_C, self._handle.config)

    def __exit__(self, *exception: object) -> None:
        self._turns.close(lambda: self._handle.__exit__(*exception))


class _Reader(_Handle[_R, _C], Generic[_R, _C, _M]):
    async def recv(self, timeout: float | None = None) -> _M:
        return cast(_M, await self._turns.take("receive", lambda: self._handle.recv(0), timeout))

    async def recv_batch(self, max_count: int, timeout: float | None = None) -> list[_M]:
        return cast(list[_M], await self._turns.take(
            "receive", lambda: self._handle.recv_batch(max_count, 0), timeout
        ))

    def __aiter__(self: Self) -> Self:
        return self

    async def __anext__(self) -> _M:
        try:
            return await self.recv()
        except ClosedError:
            raise StopAsyncIteration from None


class Reader(_Reader[_native.Reader, Config, Message]):
    """As shmq.Reader. `async for` receives until the normal end."""

    def __init__(self, name: str, *, create: Config | None = None) -> None:
        super().__init__(_native.Reader(name, create=create))

    def ack_batch(self, messages: Iterable[Message], /) -> None:
        self._handle.ack_batch(messages)

    def set_trouble(self, trouble: str | None, /) -> None:
        self._handle.set_trouble(trouble)


class StreamReader(_Reader[stream.Reader, stream.Config, stream.Message]):
    """As shmq.stream.Reader. `async for` receives until the normal end."""

    def __init__(self, name: str, subscription: str | None = None, *,
                 slow: stream.Slow | None = None, start: stream.Position | None = None,
                 create: stream.Config | None = None) -> None:
        super().__init__(stream.Reader(name, subscription, slow=slow, start=start, create=create))

    @property
    def missed(self) -> int:
        return self._handle.missed

    def seek(self, position: stream.Position, /) -> None:
        self._handle.seek(position)
        self._turns.wake()


class Reservation:
    """As shmq.Reservation, with `async with`. Writer.reserve() makes it."""

    def __init__(self, reservation: _native.Reservation, turns: Turns) -> None:
        self._reservation = reservation
        self._turns = turns

    @property
    def data(self) -> memoryview:
        return self._reservation.data

    @property
    def settled(self) -> bool:
        return self._reservation.settled

    async def commit(self, size: int | None = None, *, timeout: float | None = None) -> None:
        await self._turns.take("commit", lambda: self._reservation.commit(size, timeout=0), timeout)

    async def forward(self, message: Message, size: int | None = None, *,
                      timeout: float | None = None) -> None:
        await self._turns.take(
            "commit", lambda: self._reservation.forward(message, size, timeout=0), timeout
        )

    def cancel(self) -> None:
        self._reservation.cancel()

    async def __aenter__(self) -> "Reservation":
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if kind is None and not self.settled:
                await self.commit()
        finally:
            self.cancel()


class _Writer(_Handle[_W, _C]):
    async def send_batch(
        self, payloads: "Iterable[ReadableBuffer]", timeout: float | None = None, *, tag: int = 0
    ) -> None:
        batch = [memoryview(payload) for payload in payloads]
        step = max(self._handle.config.capacity or 0, 1)  # no more can go without a wait
        sent = 0

        def send_rest() -> None:
            nonlocal sent
            while part := batch[sent:sent + step]:
                try:
                    self._handle.send_batch(part, 0, tag=tag)
                except Error as error:
                    sent += error.sent
                    raise
                sent += len(part)

        try:
            await self._turns.take("send", send_rest, timeout)
        except BaseException as error:
            setattr(error, "sent", sent)
            raise

    async def reserve(
        self, size: int, timeout: float | None = None, *, tag: int = 0
    ) -> Reservation:
        reservation = await self._turns.take(
            "send", lambda: self._handle.reserve(size, 0, tag=tag), timeout
        )
        return Reservation(reservation, self._turns)

    async def flush(self, timeout: float | None = None) -> None:
        await self._turns.take("flush", lambda: self._handle.flush(0), timeout)

    def complete(self, error: str | None = None) -> None:
        self._handle.complete(error)


class Writer(_Writer[_native.Writer, Config]):
    """As shmq.Writer."""

    def __init__(self, name: str, *, create: Config | None = None,
                 producer: str | None = None) -> None:
        super().__init__(_native.Writer(name, create=create, producer=producer))

    @property
    def sequence(self) -> int:
        return self._handle.sequence

    async def send(self, data: "ReadableBuffer", timeout: float | None = None, *, tag: int = 0,
                   delay: float = 0, priority: int = 0, ttl: float | None = None) -> None:
        await self._turns.take(
            "delayed send" if delay else "send",  # which waits for other room
            lambda: self._handle.send(data, 0, tag=tag, delay=delay, priority=priority, ttl=ttl),
            timeout,
        )

    async def forward(self, message: Message, data: "ReadableBuffer",
                      timeout: float | None = None, *, tag: int = 0) -> None:
        await self.forward_batch(message, [data], timeout, tag=tag)

    async def forward_batch(self, message: Message, payloads: "Iterable[ReadableBuffer]",
                            timeout: float | None = None, *, tag: int = 0) -> None:
        batch = list(payloads)
        await self._turns.take(
            "send", lambda: self._handle.forward_batch(message, batch, 0, tag=tag), timeout
        )

    def set_trouble(self, trouble: str | None, /) -> None:
        self._handle.set_trouble(trouble)

    def room(self) -> int:
        return self._handle.room()

    def abandon(self) -> None:
        self._turns.close(self._handle.abandon)


class StreamWriter(_Writer[stream.Writer, stream.Config]):
    """As shmq.stream.Writer."""

    def __init__(self, name: str, *, create: stream.Config | None = None) -> None:
        super().__init__(stream.Writer(name, create=create))

    async def send(
        self, data: "ReadableBuffer", timeout: float | None = None, *, tag: int = 0
    ) -> None:
        await self._turns.take("send", lambda: self._handle.send(data, 0, tag=tag), timeout)
