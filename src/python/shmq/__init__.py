"""Bounded, crash-safe message channels between processes on one Linux machine.

    with shmq.Reader("jobs") as reader:
        for message in reader:
            with message:  # acks it, unless the block raises
                work(message.data)

Times are in seconds, and a timeout of None is for ever. shmq.aio is the same for asyncio.
Queue, JoinableQueue and ProcessPoolExecutor stand in for the standard library's.
"""
import importlib
from typing import TYPE_CHECKING

from ._errors import (
    AccessError, BusyError, CanceledError, ClosedError, CorruptError, DeadFullError, Error,
    ExistsError, FailedError, ForkedError, InvalidError, NamespaceError, NoSpaceError,
    NotFoundError, StaleError, SystemCallError, TimedOutError, TooBigError, VersionError,
)
from ._native import VERSION as _VERSION
from ._native import (
    Message, Reader, Reservation, Writer, abort, channels, complete, create, drain, forget_forwards,
    forget_producer, remove, stat, unlink, wait,
)
from ._records import Config, DrainReport, MessageInfo, Participant, Producer, SavedMessage, Status

# What is slow to import, or not always wanted, is loaded when it is first used.
_MODULES = "aio", "call", "limit", "stream", "topic"
_HOMES = {
    "Queue": "_queues", "JoinableQueue": "_queues", "ProcessPoolExecutor": "_executor",
    "TaskTimeoutError": "_task", "WorkerDiedError": "_task",
}
if TYPE_CHECKING:
    from . import aio, call, limit, stream, topic
    from ._executor import ProcessPoolExecutor
    from ._queues import JoinableQueue, Queue
    from ._task import TaskTimeoutError, WorkerDiedError
else:
    def __getattr__(name):
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*globals(), *_MODULES, *_HOMES]

__version__ = _VERSION
__all__ = [
    "AccessError", "BusyError", "CanceledError", "ClosedError", "Config", "CorruptError",
    "DeadFullError", "DrainReport", "Error", "ExistsError", "FailedError", "ForkedError",
    "InvalidError", "JoinableQueue", "Message", "MessageInfo", "NamespaceError", "NoSpaceError",
    "NotFoundError", "Participant", "ProcessPoolExecutor", "Producer", "Queue", "Reader",
    "Reservation", "SavedMessage", "StaleError", "Status", "SystemCallError", "TaskTimeoutError",
    "TimedOutError", "TooBigError", "VersionError", "WorkerDiedError", "Writer", "abort", "aio",
    "call", "channels", "complete", "create", "drain", "forget_forwards", "forget_producer",
    "limit", "remove", "stat", "stream", "topic", "unlink", "wait",
]
