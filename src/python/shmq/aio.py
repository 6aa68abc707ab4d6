"""Readers and writers for asyncio. Calls that can wait are coroutines; the rest are as in shmq.

Tasks of one loop may share a handle, and are served in order. A call that is cancelled has received
or sent nothing, except that a batch may have been sent in part.
"""
from collections.abc import Iterable
from typing import TYPE_CHECKING, Generic, TypeVar

from . import _native
from ._errors import ClosedError, Error
from ._native import Message
from ._records import Config
from ._turns import Turns

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

__all__ = ["Reader", "Reservation", "Writer"]

_Native = TypeVar("_Native", _native.Reader, _native.Writer)
_Self = TypeVar("_Self")


class _Handle(Generic[_Native]):
    def __init__(self, handle: _Native) -> None:
        self._handle: _Native = handle
        self._turns = Turns(handle)

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def config(self) -> Config:
        return self._handle.config

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def cancel(self) -> None:
        """Make every call that can wait raise CanceledError. Settling still works."""
        self._handle.cancel()

    def close(self) -> None:
        """Detach. Tasks that are waiting get CanceledError."""
        self.__exit__(None, None, None)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._turns.close(lambda: self._handle.__exit__(*exception))

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__(*exception)


class Reader(_Handle[_native.Reader]):
    """As shmq.Reader. `async for` receives until the normal end."""

    def __init__(self, name: str, *, create: Config | None = None) -> None:
        super().__init__(_native.Reader(name, create=create))

    async def recv(self, timeout: float | None = None) -> Message:
        return await self._turns.take("receive", lambda: self._handle.recv(0), timeout)

    async def recv_batch(self, max_count: int, timeout: float | None = None) -> list[Message]:
        return await self._turns.take(
            "receive", lambda: self._handle.recv_batch(max_count, 0), timeout
        )

    def ack_batch(self, messages: Iterable[Message], /) -> None:
        self._handle.ack_batch(messages)

    def __aiter__(self) -> "Reader":
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.recv()
        except ClosedError:
            raise StopAsyncIteration from None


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


class Writer(_Handle[_native.Writer]):
    """As shmq.Writer."""

    def __init__(self, name: str, *, create: Config | None = None) -> None:
        super().__init__(_native.Writer(name, create=create))

    async def send(
        self, data: "ReadableBuffer", timeout: float | None = None, *, tag: int = 0
    ) -> None:
        await self._turns.take("send", lambda: self._handle.send(data, 0, tag=tag), timeout)

    async def send_batch(
        self, payloads: "Iterable[ReadableBuffer]", timeout: float | None = None, *, tag: int = 0
    ) -> None:
        batch = [memoryview(payload) for payload in payloads]
        step = max(self.config.capacity, 1)  # no more can go without a wait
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

    def abandon(self) -> None:
        self._turns.close(self._handle.abandon)
