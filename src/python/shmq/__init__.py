"""Bounded, crash-safe message channels between processes on one Linux machine.

    with shmq.Reader("jobs") as reader:
        for message in reader:
            with message:  # acks it, unless the block raises
                work(message.data)

Times are in seconds, and a timeout of None is for ever. shmq.aio is the same for asyncio.
"""
from ._errors import (
    AccessError, BusyError, CanceledError, ClosedError, CorruptError, DeadFullError, Error,
    ExistsError, FailedError, ForkedError, InvalidError, NamespaceError, NoSpaceError,
    NotFoundError, StaleError, SystemCallError, TimedOutError, TooBigError, VersionError,
)
from ._native import VERSION as _VERSION
from ._native import (
    Message, Reader, Reservation, Writer, abort, channels, complete, create, drain, remove, stat,
    unlink, wait,
)
from ._records import Config, DrainReport, MessageInfo, Participant, SavedMessage, Status

__version__ = _VERSION
__all__ = [
    "AccessError", "BusyError", "CanceledError", "ClosedError", "Config", "CorruptError",
    "DeadFullError", "DrainReport", "Error", "ExistsError", "FailedError", "ForkedError",
    "InvalidError", "Message", "MessageInfo", "NamespaceError", "NoSpaceError", "NotFoundError",
    "Participant", "Reader", "Reservation", "SavedMessage", "StaleError", "Status",
    "SystemCallError", "TimedOutError", "TooBigError", "VersionError", "Writer", "abort",
    "channels", "complete", "create", "drain", "remove", "stat", "unlink", "wait",
]
