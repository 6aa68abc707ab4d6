"""An executor's worker processes: starting them, noticing their ends, and stopping them."""
import os
import signal
import weakref
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from ._worker import Workplace, work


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
            process.start()
        self._workers[number] = Worker(process, ours)
        self.processes[process.pid] = process

    def ended(self) -> list[int]:
        """The numbers of those that have exited."""
        workers = self._workers.copy()
        # A sentinel alone would miss a worker whose own children have it open.
        return [n for n, worker in workers.items() if worker.process.exitcode is not None]

    def kill(self, number: int) -> None:
        self._workers[number].process.kill()

    def await_end(self, number: int, timeout: float) -> None:
        if worker := self._workers.get(number):
            worker.process.join(timeout)

    def bury(self, number: int) -> int:
        """Wait for one to exit, forget it, and return its exit code."""
        process, lifeline = self._workers[number]
        while process.exitcode is None:  # which can lag, if another thread has reaped it
            process.join()
        del self._workers[number], self.processes[process.pid]
        lifeline.close()
        return process.exitcode

    def bury_all(self, kill: bool) -> None:
        for number in list(self._workers) if kill else []:
            self.kill(number)
        for number in list(self._workers):
            self.bury(number)


def describe_end(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    try:
        return f"was killed by {signal.Signals(-exit_code).name}"
    except ValueError:
        return f"was killed by signal {-exit_code}"


# A forked child that kept a lifeline open would keep its worker alive.
_lifelines: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _after_fork() -> None:
    for lifeline in list(_lifelines):
        lifeline.close()


os.register_at_fork(after_in_child=_after_fork)
