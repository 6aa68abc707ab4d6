"""An exception class for each of the library's error codes."""
import errno
from typing import ClassVar


class Error(Exception):
    """The base of shmq's exceptions. `code` is the SHMQ_E* number of shmq.h."""

    code: ClassVar[int]
    sent: int = 0  # of a send_batch() that failed


class TimedOutError(Error, TimeoutError):
    """The wait ran out. With timeout=0, the channel is full or empty."""

    code = -1


class ClosedError(Error, EOFError):
    """The normal end: the channel is completed."""

    code = -2


class FailedError(Error):
    """The channel was completed with an error, or aborted."""

    code = -3


class CanceledError(Error, ValueError):
    """This reader or writer was canceled or closed. The channel is unchanged."""

    code = -4


class TooBigError(Error, ValueError):
    """The message can never fit."""

    code = -5


class StaleError(Error, ValueError):
    """The message or reservation is no longer held."""

    code = -6


class BusyError(Error, OSError):
    """A lock, the single end or the participant table is taken, or the channel is in use."""

    code = -7


class ExistsError(Error, FileExistsError):
    """The name is taken."""

    code = -8


class NotFoundError(Error, FileNotFoundError):
    """There is no such channel, or it was unlinked and nobody can end this wait."""

    code = -9


class AccessError(Error, PermissionError):
    """File permissions forbid it."""

    code = -10


class CorruptError(Error):
    """The segment is damaged, or not shmq's."""

    code = -11


class VersionError(Error):
    """The segment was made by a newer shmq, or for another libc or word size."""

    code = -12


class InvalidError(Error, ValueError):
    """A bad argument."""

    code = -13


class NoSpaceError(Error, OSError):
    """/dev/shm has no room."""

    code = -14


class DeadFullError(Error):
    """Only dead letters stand in the way of this send: drain them."""

    code = -15


class NamespaceError(Error):
    """The channel is in use from another PID namespace (see Config.containers) or clock."""

    code = -16


class ForkedError(Error, RuntimeError):
    """The reader or writer belongs to the parent process."""

    code = -17


class SystemCallError(Error, OSError):
    """A system call or an allocation failed; `errno` tells how."""

    code = -18


_CLASSES = {kind.code: kind for kind in Error.__subclasses__()}
_ERRNOS: dict[type[Error], int] = {
    TimedOutError: errno.ETIMEDOUT,
    BusyError: errno.EBUSY,
    ExistsError: errno.EEXIST,
    NotFoundError: errno.ENOENT,
    AccessError: errno.EACCES,
    NoSpaceError: errno.ENOSPC,
}

for _kind in Error, *_CLASSES.values():
    _kind.__module__ = "shmq"  # as tracebacks and pickles should name it


def from_code(code: int, sentence: str, error_number: int) -> Error:
    kind = _CLASSES[code]
    if issubclass(kind, OSError):
        return kind(_ERRNOS.get(kind, error_number), sentence)
    return kind(sentence)
