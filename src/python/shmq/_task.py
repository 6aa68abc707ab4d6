"""A call that an executor is to make, which is also its future, and the ways in which it fails."""
import threading
from collections.abc import Callable
from concurrent.futures import Future, _base
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from . import _board
from ._parcels import Parcel


class WorkerDiedError(BrokenProcessPool):
    """This task's worker died at every attempt. The executor and its other tasks go on."""

    __module__ = "shmq"
    exit_code: int  # of the last: negative for a signal


class TaskTimeoutError(TimeoutError):
    """This task ran past the executor's task_timeout, and its worker was killed."""

    __module__ = "shmq"


class Task(Future[Any]):
    """Once it has a ticket, the board knows before the future does that it has started."""

    call: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None  # until it is packed
    parcel: Parcel | None = None  # from then until it is sent
    board: _board.Board | None = None  # while it has a ticket
    ticket = 0
    deaths = 0
    seen_running_at: float | None = None
    _withdrawn = False
    _state: str
    _condition: threading.Condition

    def post(self, board: _board.Board, ticket: int) -> None:
        """Give it a ticket. If Ctrl-C interrupts this, it has none, and is not left locked."""
        with getattr(self._condition, "_lock"):
            board.offer(ticket)
            if self._withdrawn:
                board.move(ticket, _board.OFFERED, _board.WITHDRAWN)
            self.board, self.ticket = board, ticket

    def mark_running(self) -> None:
        with self._condition:
            if self._state == _base.PENDING and not self._withdrawn:
                self._state = _base.RUNNING

    def running(self) -> bool:
        if (board := self.board) and board.state(self.ticket) != _board.OFFERED:
            self.mark_running()
        return super().running()

    def cancel(self) -> bool:
        if self._state == _base.FINISHED:  # as map() asks after every result
            return False
        with self._condition:
            if self._state == _base.PENDING and not self._withdrawn:
                board = self.board
                if board and not board.move(self.ticket, _board.OFFERED, _board.WITHDRAWN):
                    self._state = _base.RUNNING
                    return False
                self._withdrawn = True
        return super().cancel()

    def fail(self, error: BaseException) -> None:
        """End it with this error, unless it was cancelled."""
        self.mark_running()
        if self._withdrawn:
            self.drop()
        else:
            self.call = self.parcel = self.board = None
            self.set_exception(error)

    def drop(self) -> None:
        """End one that was cancelled, so that wait() and as_completed() hear of it."""
        self.call = self.parcel = self.board = None
        super().cancel()  # the thread that withdrew it may not have got so far
        self.set_running_or_notify_cancel()
