"""multiprocessing's Queue and JoinableQueue, on a channel."""
import math
import os
import pickle
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from multiprocessing import context, parent_process
from queue import Empty, Full
from typing import Any, Generic, TypeVar

from . import _native
from ._backlog import Backlog
from ._conduit import COPY_BELOW_BYTES, Conduit, at_every_exit
from ._deadline import SLICE_SECONDS, Deadline
from ._errors import CanceledError, NotFoundError, TimedOutError
from ._native import Message
from ._parcels import Parcel, pack
from ._records import Config

T = TypeVar("T")

SHARED_ITEMS = 8192  # the most in the channel; any more wait in the process that put them
HELD_ITEMS = 1024  # the most that one process keeps leased for want of task_done()
_HANDLES = 1024
_JOIN_POLL_SECONDS = 0.0002, 0.02  # at first, and at most


class Queue(Generic[T]):
    """As multiprocessing.Queue, but no death of a process can wedge it.

    memory is how many bytes its channel has for items. Items that do not fit take a slower way.
    """

    _SPARE_SLOTS = 1024
    _KEEPS_LEASES = False

    def __init__(self, maxsize: int = 0, *, ctx: object = None, memory: int | None = None) -> None:
        self._maxsize = maxsize if maxsize > 0 else math.inf
        self._capacity = int(min(self._maxsize, SHARED_ITEMS))
        self._conduit = Conduit("queue", Config(
            capacity=self._capacity, memory=memory, spare_slots=self._SPARE_SLOTS,
            max_participants=_HANDLES,
        ))
        self._closed = False
        self._begin()

    def _begin(self) -> None:
        """Set up what is this process's alone."""
        self._backlog = Backlog(self._conduit)
        _queues.add(self)
        _awaited_at_exit.add(self._backlog)

    def __getstate__(self) -> tuple[Any, ...]:
        context.assert_spawning(self)
        self._check_open()
        return self._maxsize, self._capacity, self._conduit

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._maxsize, self._capacity, self._conduit = state
        self._closed = False
        self._begin()

    def __repr__(self) -> str:
        return f"<shmq.{type(self).__name__} {self.name!r}>"

    @property
    def name(self) -> str:
        """Its channel's, for shmq.stat() and shmq-stat."""
        return self._conduit.name

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError(f"Queue {self!r} is closed")

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        if self._closed:
            self._check_open()
        parcel = pack(obj)
        try:
            if self._backlog.parcels or not self._conduit.offer(parcel, 0):
                self._put_slowly(parcel, _seconds(block, timeout))
        except CanceledError:
            self._conduit.end_daemon_after_exit()
            raise

    def _put_slowly(self, parcel: Parcel, timeout: float | None) -> None:
        conduit, backlog = self._conduit, self._backlog
        if self._maxsize == self._capacity:
            if not conduit.send(parcel, timeout):
                raise Full
            return
        patience = min(conduit.patience(0), math.inf if timeout is None else timeout)
        if not backlog.parcels and conduit.send(parcel, patience):
            return
        with backlog.changed:
            if not backlog.changed.wait_for(lambda: not self.full(), timeout):
                raise Full
            backlog.add(parcel)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        if self._closed:
            self._check_open()
        item: T
        try:
            try:
                message = self._conduit.reader.recv(
                    None if block and timeout is None else self._time_to_get(block, timeout))
            except TimedOutError:
                raise Empty from None
            if message.tag or message.size >= COPY_BELOW_BYTES or self._KEEPS_LEASES:
                item = self._load(message)
            else:  # a plain, small pickle
                data = message.__bytes__()
                message.ack()
                item = pickle.loads(data)
        except CanceledError:
            self._conduit.end_daemon_after_exit()
            raise
        return item

    def _load(self, message: Message) -> Any:
        try:
            item = self._conduit.load(message)
        except Exception:
            self._conduit.ack(message)  # no other process would fare better
            raise
        except BaseException:
            message.release()
            raise
        self._took(message)
        return item

    def _time_to_get(self, block: bool, timeout: float | None) -> float | None:
        seconds = _seconds(block, timeout) or 0
        if self._backlog.parcels:  # let the feeder run, lest our own items seem to be missing
            with self._backlog.changed:
                self._backlog.changed.wait_for(
                    lambda: not self._backlog.parcels or self._in_channel(), 1)
        return seconds

    def _took(self, message: Message) -> None:
        self._conduit.ack(message)

    def put_nowait(self, obj: T) -> None:
        self.put(obj, False)

    def get_nowait(self) -> T:
        return self.get(False)

    def _in_channel(self) -> int:
        if not self._closed:
            with suppress(CanceledError):  # the process is exiting
                return self._capacity - self._conduit.writer.room()
        with suppress(NotFoundError):  # its last user has gone
            return _native.stat(self.name).queued
        return 0

    def qsize(self) -> int:
        return len(self._backlog.parcels) + self._in_channel()

    def empty(self) -> bool:
        return self.qsize() == 0

    def full(self) -> bool:
        return self.qsize() >= self._maxsize

    def close(self) -> None:
        """This process will put and get no more."""
        self._closed = True
        self._backlog.close_conduit_when_empty()

    def join_thread(self) -> None:
        """After close(), wait until all that this process put is in the channel."""
        assert self._closed, f"Queue {self!r} not closed"
        if self._backlog in _awaited_at_exit:
            self._backlog.wait_until_empty()

    def cancel_join_thread(self) -> None:
        """Let this process exit, and lose them, while some of its items wait for room."""
        _awaited_at_exit.discard(self._backlog)

    def _at_exit(self) -> None:
        pass


class JoinableQueue(Queue[T]):
    """As multiprocessing.JoinableQueue. If a process is killed, what it had not finished returns.

    An item stays leased until task_done(), which finishes the oldest that the calling thread got.
    """

    _SPARE_SLOTS = 8192
    _KEEPS_LEASES = True

    def _begin(self) -> None:
        super()._begin()
        self._lock = threading.RLock()
        self._held: dict[int, deque[Message]] = {}  # by thread
        self._held_count = 0
        self._look_at = 0.0  # for a shortage of slots
        self._acked_early = 0  # by _hold_at_most(), with their task_done() still to come

    def __del__(self) -> None:
        if hasattr(self, "_held"):
            self._at_exit()

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        if self._held_count <= self._SPARE_SLOTS // _HANDLES:  # every process may hold so many
            return super().get(block, timeout)
        deadline = Deadline(_seconds(block, timeout))
        while True:
            try:
                return super().get(True, deadline.left(SLICE_SECONDS))
            except Empty:
                self._give_up_slots_if_short()
                if not deadline.left():
                    raise

    def _give_up_slots_if_short(self) -> None:
        """The queue may be empty only because unfinished items have taken all its slots."""
        if (now := time.monotonic()) < self._look_at:  # a look takes a millisecond or two
            return
        self._look_at = now + SLICE_SECONDS / 2
        if _native.stat(self.name).leased > self._SPARE_SLOTS:
            self._hold_at_most(self._held_count // 2)

    def _took(self, message: Message) -> None:
        with self._lock:
            self._held.setdefault(threading.get_ident(), deque()).append(message)
            self._held_count += 1
            if self._held_count > HELD_ITEMS:
                self._hold_at_most(HELD_ITEMS)

    def _hold_at_most(self, count: int) -> None:
        with self._lock:
            while self._held_count > count:
                self._ack_oldest()
                self._acked_early += 1

    def _ack_oldest(self) -> None:
        thread = threading.get_ident()
        if thread not in self._held:
            thread = next(iter(self._held))
        message = self._held[thread].popleft()
        self._held_count -= 1
        if not self._held[thread]:
            del self._held[thread]
        with suppress(CanceledError):  # a daemon thread got it as the process was exiting
            self._conduit.ack(message)

    def task_done(self) -> None:
        with self._lock:
            if self._acked_early:
                self._acked_early -= 1
            elif self._held:
                self._ack_oldest()
            else:
                raise ValueError("task_done() called too many times")

    def join(self) -> None:
        """Wait until every item that any process has put is finished."""
        self._backlog.wait_until_empty()
        pause, longest = _JOIN_POLL_SECONDS
        sent = None
        while True:
            with suppress(CanceledError):  # after close() it can still look
                self._conduit.writer.flush()  # any call also recovers what the dead held
            try:
                status = _native.stat(self.name)
            except NotFoundError:
                return
            # A look is not instant. It has missed nothing if nothing was sent since the last one.
            if status.queued or status.leased or status.reserved:
                time.sleep(pause)
                pause, sent = min(2 * pause, longest), None
            elif status.sent == sent:
                return
            else:
                sent = status.sent

    def close(self) -> None:
        self._at_exit()
        super().close()

    def _at_exit(self) -> None:
        """Workers commonly leave without task_done() for the item that told them to."""
        self._hold_at_most(0)


def _seconds(block: bool, timeout: float | None) -> float | None:
    if not block:
        return 0
    return None if timeout is None else max(timeout, 0)


# ---- Forks and exits

_queues: "weakref.WeakSet[Queue[Any]]" = weakref.WeakSet()
_awaited_at_exit: "weakref.WeakSet[Backlog]" = weakref.WeakSet()  # a feeder keeps its own alive


def _after_fork() -> None:
    _awaited_at_exit.clear()
    for queue in list(_queues):
        queue._begin()


def _at_exit() -> None:
    if parent_process():
        # Older Pythons end a child's threads only after its finalizers, but they need the queues.
        getattr(threading, "_shutdown")()
    for queue in list(_queues):
        queue._at_exit()
    for backlog in list(_awaited_at_exit):
        backlog.wait_until_empty()


os.register_at_fork(after_in_child=_after_fork)
at_every_exit(_at_exit, priority=-5)  # where multiprocessing joins its feeders
