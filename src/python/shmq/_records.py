"""Plain data: a channel's settings, and what stat() and drain() tell. Times are in seconds."""
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Config:
    """A channel's settings, fixed at its creation. They are those of shmq-create."""

    capacity: int = 1024  # queued messages. 0: a send waits for a reader to take it
    max_size: int = 1 << 20
    memory: int | None = None  # for payloads over 128 bytes. None: 4 * max_size, at least 4 MiB
    lease: float | None = None  # a message held this long is taken back from its reader
    full: Literal["wait", "drop-write", "drop-newest", "drop-oldest"] = "wait"
    max_deliveries: int = 5  # failing at this delivery dead-letters. 0: no limit
    mode: int = 0o600
    group: int | None = None
    writers: int | None = None  # complete once this many writers have closed
    spare_slots: int | None = None  # for reserved, leased and dead messages
    max_participants: int = 256
    single_writer: bool = False
    single_reader: bool = False
    containers: bool = False  # may be shared between PID namespaces
    # The segment's. None: the newest. 1: that of shmq 0.1. Equal settings may differ in it.
    format: int | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Participant:
    """A reader or a writer, or the record of one that crashed."""

    pid: int
    command: str
    role: Literal["writer", "reader"]
    alive: bool
    holds_lock: bool
    waiting: (
        Literal["message", "end", "capacity", "memory", "slot", "reader", "acks", "lock"] | None
    )
    holding: int  # reservations or leases
    oldest_held: float
    age: float  # since it attached; in a crash record, since it was recovered


@dataclass(frozen=True, kw_only=True)
class MessageInfo:
    """A message in a channel."""

    id: int  # 0 while reserved
    tag: int
    size: int
    state: Literal["reserved", "queued", "leased", "dead"]
    deliveries: int
    owner: int  # the pid that has it reserved or leased, else 0
    sender: int
    sender_crashed: bool
    holder_crashed: bool
    age: float
    held: float
    delay: float  # until a nacked message is due
    reason: str  # why it last came back, or its holder's note
    preview: bytes  # the first 64


@dataclass(frozen=True, kw_only=True)
class Status:
    """A channel. At rest, sent = queued + leased + dead + acked + dropped + drained."""

    config: Config
    state: Literal["open", "draining", "done", "failed"]
    error: str
    aborted: bool
    needs_repair: bool
    identity: int
    format_version: int
    owner_uid: int
    segment_bytes: int
    slots: int
    memory_used: int
    memory_dead: int

    reserved: int
    queued: int
    leased: int
    dead: int
    delayed: int  # the part of queued that is not yet due
    orphaned: int  # the part of reserved and leased that crashed processes hold
    damaged: int
    oldest_queued: float
    oldest_lease: float

    sent: int
    acked: int
    dropped: int
    drained: int
    redelivered: int
    expired: int
    crashes: int
    writers_finished: int

    participants: tuple[Participant, ...]
    recent_crashes: tuple[Participant, ...]  # the last 8 that were recovered, newest first
    messages: tuple[MessageInfo, ...]  # with messages=True


@dataclass(frozen=True, kw_only=True)
class SavedMessage:
    """A copy of a message that drain() is about to free."""

    id: int
    tag: int
    deliveries: int
    reason: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class DrainReport:
    """What drain() did, or would do."""

    locks_repaired: int
    crashed: int  # participants recovered
    reservations_freed: int
    requeued: int  # crashed readers' leases
    dead_lettered: int  # those that were at max_deliveries
    revoked: int  # leases taken back from live readers
    dead_requeued: int
    freed: int
    freed_bytes: int
    escaped: int  # saved, but a live process took them before they were freed
    damaged: int
