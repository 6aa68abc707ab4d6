"""Plain data: a channel's settings, and what stat() and drain() tell. Times are in seconds."""
from dataclasses import dataclass, field
from typing import Literal

State = Literal["open", "draining", "done", "failed"]
Spin = Literal["adapt", "never", "always"]


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """The settings that every kind of segment has."""

    mode: int = 0o600
    group: int | None = None
    containers: bool = False  # may be shared between PID namespaces


@dataclass(frozen=True, kw_only=True)
class Config(Permissions):
    """A channel's settings, fixed at its creation. They are those of shmq-create."""

    capacity: int = 1024  # queued messages. 0: a send waits for a reader to take it
    max_size: int = 1 << 20
    memory: int | None = None  # for payloads over 128 bytes. None: 4 * max_size, at least 4 MiB
    lease: float | None = None  # a message held this long is taken back from its reader
    full: Literal["wait", "drop-write", "drop-newest", "drop-oldest"] = "wait"
    max_deliveries: int = 5  # failing at this delivery dead-letters. 0: no limit
    writers: int | None = None  # complete once this many writers have closed
    spare_slots: int | None = None  # for reserved, leased and dead messages
    max_participants: int = 256
    retry_delay: float = 0  # after a crash, a lost lease, or a nack that gives no delay
    retry_delay_max: float = 0  # it doubles with each failure, up to this
    # Messages sent with a delay. None: spare_slots. It is not compared, as in shmq 0.1.
    max_delayed: int | None = field(default=None, compare=False)
    single_writer: bool = False
    single_reader: bool = False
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
    trouble: str = ""  # what it has given to set_trouble()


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
    attempts: int = 0  # the deliveries that count towards max_deliveries
    priority: int = 0
    ttl: float | None = None  # what is left of it; negative once it has passed


@dataclass(frozen=True, kw_only=True)
class Producer:
    """A name that writers count their messages under."""

    name: str
    sequence: int
    pid: int  # of its live writer, or 0


@dataclass(frozen=True, kw_only=True)
class Status:
    """A channel. At rest, sent = queued + leased + dead + acked + dropped + drained + outlived."""

    config: Config
    state: State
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

    temporary: bool = False  # as a Queue's channel is
    is_orphan: bool = False  # and nobody has a use for it any more
    outlived: int = 0  # a total: messages whose time to live passed
    delayed_held: int = 0
    forwards_remembered: int = 0
    forwards_most: int = 0
    memory_wanted: int = 0  # by the send that is first in line for it
    memory_blocker_id: int = 0  # the message that keeps that from fitting, and its holder
    memory_blocker_pid: int = 0
    producers: tuple[Producer, ...] = ()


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
