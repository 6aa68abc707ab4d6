"""The life of an executor's worker."""
import fcntl
import logging
import os
import signal
import time
import traceback
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from . import _board
from ._conduit import LABEL_SHIFT, Conduit
from ._errors import ClosedError
from ._native import Message
from ._parcels import Parcel, pack

# A reply's label is its task's ticket, and below that one of these. BROKEN has no task, and
# gives its worker's number instead.
RETURNED, RAISED, INTERRUPTED, SKIPPED, BROKEN = range(5)
LAST = 8  # added if the worker now retires
KIND_BITS = 4

_VERDICT_SECONDS = 0.01
_INTERRUPTED_SECONDS = 0.2  # after Ctrl-C, for the parent to cancel what has not started


@dataclass(frozen=True, kw_only=True)
class Workplace:
    """What all the workers of one executor are given."""

    tasks: Conduit
    replies: Conduit
    board: _board.Board
    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    max_tasks: int | None


def work(place: Workplace, number: int, lifeline: Connection) -> None:
    try:
        _die_with_parent(lifeline)
        if _initialize(place, number):
            place.board.started[number] = True
            _serve(place, number)
    except KeyboardInterrupt:
        _break_pool(place, number, "a worker was interrupted between tasks")


def _die_with_parent(lifeline: Connection) -> None:
    """Have the kernel send SIGKILL when the pipe's other end closes, whatever we are doing then.

    PR_SET_PDEATHSIG would watch one thread, and under forkserver not even of the right process.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        signal.raise_signal(signal.SIGKILL)


def _initialize(place: Workplace, number: int) -> bool:
    try:
        if place.initializer:
            place.initializer(*place.initargs)
    except BaseException as error:
        logging.getLogger("concurrent.futures").critical("Exception in initializer:", exc_info=True)
        _break_pool(place, number, f"a worker's initializer raised {error!r}")
        return False
    return True


def _break_pool(place: Workplace, number: int, reason: str) -> None:
    place.replies.send(pack(reason), None, number << KIND_BITS | BROKEN)


def _serve(place: Workplace, number: int) -> None:
    tasks, replies, board = place.tasks, place.replies, place.board
    running, replying = _board.running(number), _board.replying(number)
    done = 0
    while done != place.max_tasks:
        try:
            message = tasks.reader.recv()
        except ClosedError:
            return
        ticket = message.tag >> LABEL_SHIFT
        if not board.move(ticket, _board.OFFERED, running):
            _pass_over(place, message, ticket)
            continue
        kind, parcel = _run(tasks, message)
        if not board.move(ticket, running, replying):
            signal.raise_signal(signal.SIGKILL)  # its time ran out, and the parent is about to
        done += 1
        label = ticket << KIND_BITS | kind | (LAST if done == place.max_tasks else 0)
        if not replies.offer(parcel, 0, label):
            replies.send(parcel, None, label)
        del parcel
        tasks.ack(message)
        if kind == INTERRUPTED:
            time.sleep(_INTERRUPTED_SECONDS)


def _pass_over(place: Workplace, message: Message, ticket: int) -> None:
    state = place.board.state(ticket)
    if state == _board.WITHDRAWN:
        place.replies.send(pack(None), None, ticket << KIND_BITS | SKIPPED)
    if state in (0, _board.WITHDRAWN):
        place.tasks.ack(message)
    else:  # a dead worker had it, and the parent has yet to say whether it gets another try
        message.nack(delay=_VERDICT_SECONDS)


def _run(tasks: Conduit, message: Message) -> tuple[int, Parcel]:
    try:
        function, args, kwargs = tasks.load(message)
    except KeyboardInterrupt as error:
        return _failure(error, error)
    except BaseException as error:
        return _failure(BrokenProcessPool(f"could not unpickle the task: {error!r}"), error)
    try:
        return RETURNED, pack(function(*args, **kwargs))
    except BaseException as error:
        return _failure(error, error)


def take_traceback(error: BaseException) -> str:
    """As text, so that the error no longer keeps its frames and all that they hold."""
    text = "".join(traceback.format_exception(error))
    error.__traceback__ = None
    return text


def _failure(error: BaseException, traced: BaseException) -> tuple[int, Parcel]:
    text = take_traceback(traced)
    try:
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else RAISED, pack((error, text))
    except BaseException as unpicklable:
        return RAISED, pack((unpicklable, text + take_traceback(unpicklable)))
