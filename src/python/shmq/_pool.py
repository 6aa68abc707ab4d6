"""The parent's side of an executor: sending tasks, and a thread that takes replies and mends.

A task waits in the backlog until the board has a ticket for it and the channel has room. From then
it is in flight, and ends with one reply, unless its worker dies. The channel delivers a dead
worker's task again by itself; the board says whether it is to be run again.
"""
import threading
import time
from collections import deque
from concurrent.futures import process as standard
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from . import _board
from ._conduit import LABEL_SHIFT
from ._crew import Crew, describe_end
from ._errors import CanceledError, TimedOutError
from ._native import Message
from ._parcels import pack
from ._task import Task, TaskTimeoutError, WorkerDiedError
from ._worker import (
    BROKEN, INTERRUPTED, KIND_BITS, LAST, RAISED, RETURNED, SKIPPED, Workplace, take_traceback,
)

_CHECK_SECONDS = 0.05  # how often deaths and time limits are looked for
_LAST_WORDS_SECONDS = 5  # for a worker that has broken the pool to write out its log
_REPLIES_AT_ONCE = 64
_LARGE_REPLY_BYTES = 256 << 10
_FAILED_STARTS = 3  # in a row for each worker, by signals, before the pool is given up


def _with_traceback(error: BaseException, text: str) -> BaseException:
    error.__cause__ = getattr(standard, "_RemoteTraceback")(f'\n"""\n{text}"""')
    return error


class Pool:
    def __init__(self, context: Any, place: Workplace, max_workers: int, max_attempts: int,
                 task_timeout: float | None) -> None:
        self.crew = Crew(context, place)
        self.manager: threading.Thread | None = None
        self.broken: str | None = None
        self._place = place
        self._max_workers = max_workers
        self._max_attempts = max_attempts
        self._task_timeout = task_timeout
        self._failed_starts = 0
        self._check_at = 0.0
        self._closing = False

        # A collection can cancel futures or drop the executor at any point, hence an RLock. No
        # future is ended under it, since that runs the program's callbacks.
        self._lock = threading.RLock()
        self._backlog: deque[Task] = deque()
        self._in_flight: dict[int, Task] = {}  # by ticket
        self._tickets = list(range(_board.SLOTS, 2 * _board.SLOTS))  # one for each free word
        self._dispatching = False
        # Forking is safest before our thread exists. Other workers start as they are needed.
        self._wanted_workers = max_workers if context.get_start_method() == "fork" else 0
        self._unanswered = 0

    # ---- For any thread

    def submit(self, task: Task) -> None:
        with self._lock:
            if self.broken:
                raise BrokenProcessPool(self.broken)
            if self._closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._unanswered += 1
            if not self.manager or self._wanted_workers < self._max_workers:
                self._hire()
            self._backlog.append(task)
            if len(self._backlog) > 1:
                return  # a reply will make room
        self._dispatch()

    def _hire(self) -> None:
        self._wanted_workers = max(self._wanted_workers, min(self._unanswered, self._max_workers))
        try:
            self.crew.grow_to(self._wanted_workers)
        finally:
            if not self.manager:
                manager = threading.Thread(target=self._manage, name="shmq-executor")
                manager.start()
                self.manager = manager

    def close(self, cancel: bool = False) -> None:
        """Take no more tasks, and end once there are none."""
        with self._lock:
            self._closing = True
            tasks = [*self._in_flight.values(), *self._backlog] if cancel else []
            started = self.manager is not None
        # As in the standard executor, a task that has a worker to itself counts as started.
        for task in tasks[self._max_workers:]:
            task.cancel()
        if not started:
            self._close_channels()
            return
        try:
            self._place.replies.offer([b""], 0, SKIPPED)  # to wake the manager
        except CanceledError:
            pass  # it has ended

    # ---- Sending

    def _dispatch(self) -> None:
        """Move what fits from the backlog to the channel."""
        unsent: list[tuple[Task, BaseException | None]] = []
        with self._lock:
            if self._dispatching:
                return
            try:
                self._dispatching = True
                while self._backlog and self._send(self._backlog[0], unsent):
                    self._backlog.popleft()
            finally:
                self._dispatching = False
        for task, error in unsent:
            if error:
                task.fail(error)
            else:
                task.drop()

    def _send(self, task: Task, unsent: list[tuple[Task, BaseException | None]]) -> bool:
        """False if it must wait. If a signal's handler raises at any point, it can be repeated."""
        if not task.ticket:
            if task._withdrawn:
                unsent.append((task, None))
                return True
            if not self._tickets:
                return False
            try:
                task.parcel = pack(task.call)
            except Exception as error:
                unsent.append((task, _with_traceback(error, take_traceback(error))))
                return True
            task.post(self._place.board, self._tickets.pop())
        if parcel := task.parcel:
            self._in_flight[task.ticket] = task
            tasks = self._place.tasks
            # Wait for memory to come free, unless that could leave a worker idle.
            if not tasks.offer(parcel, 0, task.ticket) and (
                len(self._in_flight) > self._max_workers + 1
                or not tasks.send(parcel, 0, task.ticket)
            ):
                return False
            task.call = task.parcel = None
        return True

    # ---- The manager's thread

    def _manage(self) -> None:
        try:
            while not self.broken and not self._is_finished():
                self._take_replies(_CHECK_SECONDS)
                if (now := time.monotonic()) >= self._check_at:
                    self._check_at = now + _CHECK_SECONDS
                    self._check_workers()
                if self._backlog:
                    self._dispatch()
            if not self.broken:
                self._place.tasks.writer.complete()
        except BaseException as error:
            self.broken = f"the executor's own thread failed with {error!r}"
            raise
        finally:
            self._fail_the_rest()
            self.crew.bury_all(kill=bool(self.broken))
            self._close_channels()

    def _is_finished(self) -> bool:
        if not self._closing:
            return False
        with self._lock:
            return not self._backlog and not self._in_flight

    def _fail_the_rest(self) -> None:
        with self._lock:
            tasks = {*self._backlog, *self._in_flight.values()}
            self._backlog.clear()
            self._in_flight.clear()
        for task in tasks:
            task.fail(BrokenProcessPool(self.broken))

    def _close_channels(self) -> None:
        self._place.tasks.close()
        self._place.replies.close()

    def _take_replies(self, timeout: float) -> None:
        try:
            replies = self._place.replies.reader.recv_batch(_REPLIES_AT_ONCE, timeout)
        except TimedOutError:
            return
        for reply in replies:
            self._take_reply(reply)
            if reply.size >= _LARGE_REPLY_BYTES:
                time.sleep(0)  # so that its receiver can free it, and the next reuse the memory

    def _take_reply(self, reply: Message) -> None:
        label = reply.tag >> LABEL_SHIFT
        ticket, kind = label >> KIND_BITS, label & (LAST - 1)
        replies = self._place.replies
        if kind == BROKEN:
            self.crew.await_end(ticket, _LAST_WORDS_SECONDS)
            self.broken = self.broken or replies.load(reply)
        if kind == BROKEN or ticket not in self._in_flight:  # a repeat, or only a wake-up
            replies.ack(reply)
            return
        try:
            value = replies.load(reply)
            if kind in (RAISED, INTERRUPTED):
                value = _with_traceback(*value)
        except BaseException as error:
            kind, value = RAISED, _with_traceback(
                BrokenProcessPool(f"could not unpickle the result: {error!r}"),
                take_traceback(error))
        replies.ack(reply)
        retiring = _board.worker_in(self._place.board.state(ticket)) if label & LAST else -1
        task = self._land(ticket)
        if kind == RETURNED:
            task.set_result(value)
            task.board = None
        elif kind == SKIPPED:
            task.drop()
        else:
            task.fail(value)
        if retiring >= 0:
            self.crew.await_end(retiring, _CHECK_SECONDS)
            self._check_at = 0

    def _land(self, ticket: int) -> Task:
        """Take a task out of flight, and free its word of the board."""
        with self._lock:
            task = self._in_flight.pop(ticket)
            task.call = task.parcel = None  # if its sending was interrupted, that is not repeated
            self._place.board.clear(ticket)
            self._tickets.append(ticket + _board.SLOTS)
            self._unanswered -= 1
        return task

    # ---- Deaths and time limits

    def _check_workers(self) -> None:
        if self._task_timeout is not None:
            self._enforce_time_limit(self._task_timeout)
        if ended := self.crew.ended():
            # Whatever they sent before they ended is among the next SLOTS replies or so.
            for _ in range(2 * _board.SLOTS // _REPLIES_AT_ONCE):
                self._take_replies(0)
        for number in ended:
            with self._lock:
                started = self._place.board.started[number]
                exit_code = self.crew.bury(number)
                lost = self._take_back(number)
            self._judge_start(bool(started), exit_code)
            for task in lost:
                error = WorkerDiedError(
                    f"the task's worker {describe_end(exit_code)}, at attempt {task.deaths} of "
                    f"{self._max_attempts}"
                )
                error.exit_code = exit_code
                task.fail(error)
        if len(self.crew.processes) < self._wanted_workers:
            self._replace_workers()

    def _take_back(self, number: int) -> list[Task]:
        """Offer a dead worker's task again. Return it if it has had its attempts."""
        board, lost = self._place.board, []
        for ticket, task in list(self._in_flight.items()):
            if _board.worker_in(board.state(ticket)) == number:
                task.mark_running()
                task.deaths += 1
                task.seen_running_at = None
                if task.deaths < self._max_attempts:
                    board.offer(ticket)
                else:
                    lost.append(self._land(ticket))
        return lost

    def _judge_start(self, started: bool, exit_code: int) -> None:
        self._failed_starts = 0 if started else self._failed_starts + 1
        hopeless = exit_code >= 0 or self._failed_starts >= _FAILED_STARTS * self._max_workers
        if not started and hopeless and not self.broken:
            self.broken = f"a worker {describe_end(exit_code)} before it could take a task"

    def _replace_workers(self) -> None:
        with self._lock:
            if self.broken or self._is_finished():
                return
            try:
                self.crew.grow_to(self._wanted_workers)
            except OSError as error:  # the next check tries again
                if not self.crew.processes:
                    self.broken = f"cannot start a worker: {error}"

    def _enforce_time_limit(self, limit: float) -> None:
        board = self._place.board
        for ticket, task in self._in_flight.copy().items():
            number = _board.worker_in(board.state(ticket))
            if number < 0:
                continue
            now = time.monotonic()
            if task.seen_running_at is None:
                task.seen_running_at = now
            elif now - task.seen_running_at >= limit and board.move(
                ticket, _board.running(number), _board.EXPIRED
            ):
                self.crew.kill(number)
                self._land(ticket).fail(
                    TaskTimeoutError(f"the task ran for over {limit:g} s, so its worker was killed")
                )
