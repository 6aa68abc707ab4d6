"""Streams: one copy of each message, which every subscription reads in the same order."""
from dataclasses import dataclass
from typing import Literal

from ._native import StreamMessage as Message
from ._native import StreamReader as Reader
from ._native import StreamWriter as Writer
from ._native import stream_abort as abort
from ._native import stream_complete as complete
from ._native import stream_create as create
from ._native import stream_remove as remove
from ._native import stream_seek as seek
from ._native import stream_stat as stat
from ._native import stream_subscribe as subscribe
from ._native import stream_unlink as unlink
from ._native import stream_unsubscribe as unsubscribe
from ._native import streams
from ._records import Participant, Permissions, State

__all__ = [
    "Config", "Message", "Reader", "Status", "Subscription", "Writer", "abort", "complete",
    "create", "remove", "seek", "stat", "streams", "subscribe", "unlink", "unsubscribe",
]

Slow = Literal["block", "skip", "latest"]
Position = int | Literal["next", "oldest"]


@dataclass(frozen=True, kw_only=True)
class Config(Permissions):
    """A stream's settings, fixed at its creation."""

    memory: int | None = None  # None: 4 * max_size, at least 4 MiB
    max_size: int | None = None  # None: a quarter of memory
    capacity: int | None = None  # the most messages kept. None: up to 65536
    max_subscriptions: int = 256
    max_participants: int = 256
    single_writer: bool = False  # which then takes no lock


@dataclass(frozen=True, kw_only=True)
class Subscription:
    name: str  # empty for a temporary one
    slow: Slow
    pid: int  # of its reader, or 0
    crashed: bool
    holds_back: bool  # a writer waits for it, or a message of max_size would have to
    deliveries: int  # of the message at `position`
    position: int  # the id of its first unacked message
    lag: int  # messages from there on
    lag_bytes: int
    lag_time: float
    unacked: int  # the part of lag that was delivered
    missed: int


@dataclass(frozen=True, kw_only=True)
class Status:
    config: Config
    state: State
    aborted: bool
    error: str
    format_version: int
    owner_uid: int
    segment_bytes: int
    identity: int
    sent: int  # and so the newest message's id
    oldest_id: int
    memory_used: int
    memory_held: int  # the part that blocking subscriptions have yet to ack
    oldest: float  # the ages of the oldest message that is kept, and of the newest
    newest: float
    crashes: int
    subscriptions: tuple[Subscription, ...]
    participants: tuple[Participant, ...]
