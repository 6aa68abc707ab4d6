"""A temporary channel that carries objects of any size, and that children can be given.

Queues and the executor are built on it. Each process opens its own reader and writer when it first
needs them. A message's tag holds two flags, and above them a label that is the caller's.
"""
import os
import pickle
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from multiprocessing import context, util
from typing import Any, Generic, TypeVar

from . import _native
from ._deadline import Deadline
from ._errors import CanceledError, Error, TimedOutError, TooBigError
from ._native import Message, Reader, Writer
from ._parcels import Parcel, unpack_parts
from ._records import Config
from ._spill import Spill

H = TypeVar("H", Reader, Writer)

_IN_PARTS, _SPILLED = 1, 2
LABEL_SHIFT = 2

_MOST_MEMORY, _LEAST_MEMORY = 16 << 20, 64 << 10
_SHARE_OF_FREE_SPACE = 16  # containers often have 64 MiB for every segment and semaphore
COPY_BELOW_BYTES = 16 << 10  # a view of fewer costs more than a copy
_PATIENCE_SECONDS = 0.002
_SPILL_SECONDS_PER_BYTE = 1e-9


class _Claim:
    """Keeps a channel from being removed as an orphan. The last to let go of it removes it."""

    def __init__(self, claim: _native.Claim) -> None:
        self._claim: _native.Claim | None = claim
        _claims.add(self)

    def close(self) -> None:
        claim, self._claim = self._claim, None
        if claim:
            claim.close()
            _remove_orphans()

    __del__ = close


def _remove_orphans() -> None:
    with suppress(Error):  # one that stays is for the next try
        _native.remove_orphans()


class _End(Generic[H]):
    """A conduit's handle, which is opened at its first use and is then a plain attribute.

    Before Python 3.12, functools.cached_property has a lock that a forked child can find held.
    """

    def __init__(self, kind: type[H]) -> None:
        self._kind: type[H] = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, conduit: "Conduit", owner: type) -> H:
        with conduit._opening:
            if not conduit._claim:
                raise CanceledError(f'"{conduit.name}" is closed')
            if self._name not in vars(conduit):
                setattr(conduit, self._name, self._kind(conduit.name))
            handle: H = getattr(conduit, self._name)
            return handle


class Conduit:
    writer = _End(Writer)
    reader = _End(Reader)

    def __init__(self, purpose: str, config: Config) -> None:
        """config.memory is None for a default that suits the free space."""
        _remove_orphans()
        memory = _default_memory() if config.memory is None else config.memory
        self.name = f"python-{purpose}-{os.getpid()}-{os.urandom(6).hex()}"
        config = replace(config, memory=memory, max_size=min(memory, 1 << 30), max_deliveries=0)
        self._spill = Spill()
        self._begin(_native.Claim(self.name, config))

    def _begin(self, claim: _native.Claim) -> None:
        self._stalled = self._closed_by_exit = False
        self._opening = threading.RLock()
        self._claim: _Claim | None = _Claim(claim)
        _conduits.add(self)

    def __getstate__(self) -> tuple[str, Spill]:
        # Until the child has a claim of its own, the object that stands for it keeps ours.
        vars(context.get_spawning_popen()).setdefault("shmq_claims", []).append(self._claim)
        return self.name, self._spill

    def __setstate__(self, state: tuple[str, Spill]) -> None:
        self.name, self._spill = state
        self._begin(_native.Claim(self.name))

    def __del__(self) -> None:
        if hasattr(self, "_claim"):
            self.close()

    def close(self) -> None:
        with self._opening:
            for end in "writer", "reader":
                if handle := vars(self).get(end):
                    handle.close()
            self._claim = None

    def end_daemon_after_exit(self) -> None:
        """For a call that was canceled: if the process's exit did that, end a daemon silently."""
        if self._closed_by_exit and threading.current_thread().daemon:
            raise SystemExit

    def _after_fork(self) -> None:
        self._opening = threading.RLock()
        for end in "writer", "reader":
            vars(self).pop(end, None)

    # ---- Sending

    def patience(self, size: int) -> float:
        """How long a wait for room is worth, before a slower way that needs none is taken."""
        return 0 if self._stalled else _PATIENCE_SECONDS + size * _SPILL_SECONDS_PER_BYTE

    def offer(self, parcel: Parcel, timeout: float, label: int = 0) -> bool:
        """Send it in the channel's own memory. False if there was no room in time."""
        try:
            if len(parcel) > 1:
                self.writer._send_parts(parcel, timeout, label << LABEL_SHIFT | _IN_PARTS)
            elif label:
                self.writer.send(parcel[0], timeout, tag=label << LABEL_SHIFT)
            else:
                self.writer.send(parcel[0], timeout)  # a keyword costs a tenth of a put()
        except TooBigError:
            return False
        except TimedOutError:
            self._stalled = self._stalled or timeout > 0
            return False
        self._stalled = False
        return True

    def send(self, parcel: Parcel, timeout: float | None, label: int = 0) -> bool:
        """Send it, by the spill if memory is short. False if the queue had no place in time."""
        size = sum(map(len, parcel))
        deadline = Deadline(timeout)
        while self._await_place(deadline):
            if self.offer(parcel, deadline.left(self.patience(size)), label):
                return True
            if self.writer.room():  # or else another writer took the place
                return self._send_spilled(parcel, size, deadline, label)
        return False

    def _await_place(self, deadline: Deadline) -> bool:
        try:
            while not self.writer.room():
                self.writer._await_place(deadline.left())
        except TimedOutError:
            self._stalled = True
            return False
        return True

    def _send_spilled(self, parcel: Parcel, size: int, deadline: Deadline, label: int) -> bool:
        tag = label << LABEL_SHIFT | _SPILLED | (_IN_PARTS if len(parcel) > 1 else 0)
        address = self._spill.write(parcel, size)
        try:
            self.writer.send(address, deadline.left(), tag=tag)
        except TimedOutError:  # after any other exception it may have gone
            self._spill.free(address)
            return False
        return True

    # ---- Receiving

    def load(self, message: Message) -> Any:
        """The object in a message. It belongs to the caller, and outlasts the message."""
        tag = message.tag
        if tag & _SPILLED:
            data = memoryview(self._spill.map(bytes(message)))
        elif tag & _IN_PARTS or message.size >= COPY_BELOW_BYTES:
            data = message.data
        else:
            return pickle.loads(message.__bytes__())  # a third faster than bytes()
        return unpack_parts(data) if tag & _IN_PARTS else pickle.loads(data)

    def ack(self, message: Message) -> None:
        if message.tag & _SPILLED:
            address = bytes(message)
            message.ack()
            self._spill.free(address)
        else:
            message.ack()


def _default_memory() -> int:
    space = os.statvfs(_native.directory())
    share = space.f_bavail * space.f_frsize // _SHARE_OF_FREE_SPACE
    return max(_LEAST_MEMORY, min(share, _MOST_MEMORY))


# ---- Forks and exits

_conduits: "weakref.WeakSet[Conduit]" = weakref.WeakSet()
_claims: "weakref.WeakSet[_Claim]" = weakref.WeakSet()


def at_every_exit(function: Any, priority: int) -> None:
    """Call it as this process ends, and as each forked child does, higher priorities first.

    Children of multiprocessing skip atexit, and forget their finalizers as they start.
    """

    def register(_: object = None) -> None:
        util.Finalize(None, function, exitpriority=priority)

    register()
    os.register_at_fork(after_in_child=register)
    util.register_after_fork(function, register)


def _after_fork() -> None:
    for conduit in list(_conduits):
        conduit._after_fork()


def _close_all() -> None:
    claims = list(_claims)
    for conduit in list(_conduits):
        conduit._closed_by_exit = True
        conduit.close()
    for claim in claims:
        claim.close()


os.register_at_fork(after_in_child=_after_fork)
at_every_exit(_close_all, priority=-1000)
