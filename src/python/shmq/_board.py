"""Who has each of an executor's tasks, in memory that the parent and its workers share.

Many tasks wait in the channel, for speed, yet each can be cancelled until a worker starts it. So a
task has a word here, holding its ticket and its state, and the first to change the word wins. The
word also tells which task a dead worker had.

    OFFERED -> WITHDRAWN            the parent, to cancel it
    OFFERED -> running(worker)      that worker, before it unpickles the task
    running -> replying(worker)     that worker, before it sends the result
    running -> EXPIRED              the parent, before it kills the worker
    running, replying -> OFFERED    the parent, once that worker is dead
    any -> 0                        the parent, when it has the outcome
"""
from ._native import compare_exchange
from ._shared_file import SharedFile

SLOTS = 1024  # a ticket's word is number ticket % SLOTS

OFFERED, WITHDRAWN, EXPIRED = 1, 2, 3
_FIRST_WORKER_STATE = 4
_STATE_BITS = 16
MOST_WORKERS = 4000  # a channel has 4096 handles


def running(worker: int) -> int:
    return _FIRST_WORKER_STATE + 2 * worker


def replying(worker: int) -> int:
    return running(worker) + 1


def worker_in(state: int) -> int:
    """Negative if the state is no worker's."""
    return (state - _FIRST_WORKER_STATE) // 2


class Board:
    def __init__(self, file: SharedFile | None = None) -> None:
        self._file = file or SharedFile(8 * (SLOTS + MOST_WORKERS))
        self._words = memoryview(self._file.head).cast("Q")
        self.started = self._words[SLOTS:]  # by worker: whether it got past its initializer

    def __reduce__(self) -> tuple[type["Board"], tuple[SharedFile]]:
        return Board, (self._file,)

    def offer(self, ticket: int) -> None:
        self._words[ticket % SLOTS] = ticket << _STATE_BITS | OFFERED

    def clear(self, ticket: int) -> None:
        self._words[ticket % SLOTS] = 0

    def state(self, ticket: int) -> int:
        """0 once the parent has the outcome."""
        word = self._words[ticket % SLOTS]
        return word - (ticket << _STATE_BITS) if word >> _STATE_BITS == ticket else 0

    def move(self, ticket: int, old: int, new: int) -> bool:
        base = ticket << _STATE_BITS
        return compare_exchange(self._words, ticket % SLOTS, base | old, base | new) == base | old
