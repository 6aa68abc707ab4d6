"""Publish and subscribe: each event is copied to the channel of every subscription."""
import errno
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import _native, _records
from ._deadline import SLICE_SECONDS, Deadline
from ._errors import TimedOutError
from ._native import topic_create as create
from ._native import topic_remove as remove
from ._native import topic_stat as stat
from ._native import topics
from ._wrapper import Wrapper

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

__all__ = [
    "Config", "Report", "Status", "Subscription", "Topic", "create", "remove", "stat", "topics",
]

Slow = Literal["block", "drop", "disconnect"]
Lifetime = Literal["durable", "tied", "temporary"]


@dataclass(frozen=True, kw_only=True)
class Config(_records.Permissions):
    max_subscriptions: int = 256


@dataclass(frozen=True, kw_only=True)
class Subscription:
    channel: str
    connected: bool  # False: a temporary one that only waits for its channel's removal
    crashed: bool
    slow: Slow
    lifetime: Lifetime
    pid: int  # of the process that it is tied to, else 0
    dropped: int


@dataclass(frozen=True, kw_only=True)
class Status:
    config: Config
    state: _records.State
    error: str
    published: int
    dropped: int
    disconnected: int
    crashes: int
    subscriptions: tuple[Subscription, ...]


@dataclass
class Report:
    """What became of one event. Each subscription counts once."""

    delivered: int = 0
    dropped: int = 0
    disconnected: int = 0
    pending: int = 0  # still lack it, because the call failed


class _Event:
    """One event on its way. An exception that ends its `with` block gets its `report`."""

    def __init__(self, handle: _native.Topic, data: "ReadableBuffer", tag: int,
                 deadline: Deadline) -> None:
        self.report = Report()
        self._handle, self._data, self._tag, self._deadline = handle, data, tag, deadline
        self._begun = False

    def __enter__(self) -> "_Event":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            setattr(error, "report", self.report)

    def advance(self, most_seconds: float) -> bool:
        """Whether every subscription has now been served."""
        counts, error = self._handle.publish(
            self._data, self._tag, self._begun, self._deadline.left(most_seconds)
        )
        report = self.report
        report.delivered += counts[0]
        report.dropped += counts[1]
        report.disconnected += counts[2]
        report.pending = counts[3]
        self._begun = True
        if error and not (isinstance(error, TimedOutError) and self._deadline.left()):
            raise error
        return not error


class _Subscriber(Wrapper[_native.Topic]):
    def subscribe(self, channel: str, *, slow: Slow = "block", lifetime: Lifetime = "durable",
                  create: _records.Config | None = None) -> None:
        """Have later events sent to a channel, which `create` makes if it is missing."""
        self._handle.subscribe(channel, slow, lifetime, create)

    def unsubscribe(self, channel: str) -> None:
        self._handle.unsubscribe(channel)

    def complete(self, error: str | None = None) -> None:
        """Admit no more events, and complete every subscribed channel."""
        self._handle.complete(error)


class Topic(_Subscriber):
    """A handle to publish and to subscribe with. Threads may share it."""

    def __init__(self, name: str, *, create: Config | None = None, wait: float | None = 0) -> None:
        super().__init__(_native.Topic(name, create=create, wait=wait))
        self._publishing = threading.Lock()  # the library can resume only the latest event

    def publish(self, data: "ReadableBuffer", timeout: float | None = None, *,
                tag: int = 0) -> Report:
        """Send a copy to every subscription. An exception's `report` says how far it got."""
        deadline = Deadline(timeout)
        while not self._publishing.acquire(timeout=SLICE_SECONDS):
            self._handle.__enter__()  # which raises in a forked child, where the holder is gone
            if not deadline.left():
                raise TimedOutError(errno.ETIMEDOUT, f'other threads are waiting on "{self.name}"')
        try:
            with _Event(self._handle, data, tag, deadline) as event:
                while not event.advance(SLICE_SECONDS):
                    pass
            return event.report
        finally:
            self._publishing.release()
