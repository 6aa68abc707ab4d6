"""An executor's worker processes: starting them, noticing their ends, and stopping them."""
import io
import os
import signal
import sys
import threading
import time
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from ._worker import Workplace, work

_POLL_SECONDS = 0.05
_UNKNOWN_EXIT_CODE = 255  # as under forkserver


class Worker(NamedTuple):
    process: BaseProcess
    lifeline: Connection  # it is killed when this closes


class Crew:
    def __init__(self, context: Any, place: Workplace) -> None:
        self.processes: dict[int | None, BaseProcess] = {}  # by pid
        self._workers: dict[int, Worker] = {}  # by number
        self._context = context
        self._place = place

    def grow_to(self, count: int) -> None:
        for number in range(count):
            if len(self._workers) < count and number not in self._workers:
                self._start(number)

    def _start(self, number: int) -> None:
        theirs, ours = Pipe(duplex=False)
        _lifelines.add(ours)
        self._place.board.started[number] = False
        with theirs:
            process = self._context.Process(target=work, args=(self._place, number, theirs))
            _this_thread.starts_worker = True
            try:
                process.start()
            finally:
                _this_thread.starts_worker = False
        self._workers[number] = Worker(process, ours)
        self.processes[process.pid] = process

    def ended(self) -> list[int]:
        """The numbers of those that have exited."""
        workers = self._workers.copy()
        return [n for n, worker in workers.items() if _exit_code(worker.process) is not None]

    def kill(self, number: int) -> None:
        process = self._workers[number].process
        if _exit_code(process) is None:
            process.kill()

    def await_end(self, number: int, timeout: float) -> None:
        if worker := self._workers.get(number):
            wait([worker.process.sentinel], timeout)

    def bury(self, number: int) -> int:
        """Wait for one to exit, forget it, and return its exit code."""
        process, lifeline = self._workers[number]
        while (exit_code := _exit_code(process)) is None:
            if wait([process.sentinel], _POLL_SECONDS):
                time.sleep(_POLL_SECONDS / 100)  # it is on its way out
        del self._workers[number], self.processes[process.pid]
        lifeline.close()
        return exit_code

    def bury_all(self, kill: bool) -> None:
        for number in list(self._workers) if kill else []:
            self.kill(number)
        for number in list(self._workers):
            self.bury(number)


def _exit_code(process: BaseProcess) -> int | None:
    """multiprocessing never learns it if SIGCHLD is ignored, or if other code reaps the children.

    A sentinel alone would miss a worker whose own children have it open.
    """
    if process.exitcode is not None or not wait([process.sentinel], 0):
        return process.exitcode
    try:
        end = os.waitid(os.P_PID, process.pid or 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return _UNKNOWN_EXIT_CODE if process.exitcode is None else process.exitcode
    if end is None or process.exitcode is not None:  # asking again reaps it, where that works
        return process.exitcode
    return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status


def describe_end(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    try:
        return f"was killed by {signal.Signals(-exit_code).name}"
    except ValueError:
        return f"was killed by signal {-exit_code}"


# ---- Forks

_this_thread = threading.local()
# A forked child that kept a lifeline open would keep its worker alive.
_lifelines: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _after_fork() -> None:
    for lifeline in list(_lifelines):
        lifeline.close()
    if vars(_this_thread).pop("starts_worker", False):
        _unlock_standard_streams()


def _unlock_standard_streams() -> None:
    """A worker may be forked while another thread reads or prints, and holds the stream's lock.

    Initializing a buffer again gives it a new lock, and drops the bytes that are the parent's.
    """
    for stream in sys.__stdin__, sys.__stdout__, sys.__stderr__:
        buffer: Any = getattr(stream, "buffer", None)
        if type(buffer) in (io.BufferedReader, io.BufferedWriter):
            with suppress(ValueError):  # it is closed or detached
                buffer.__init__(buffer.raw)


os.register_at_fork(after_in_child=_after_fork)
