"""concurrent.futures' ProcessPoolExecutor, on channels."""
import itertools
import multiprocessing
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from multiprocessing.context import BaseContext
from typing import Any, ParamSpec, TypeVar

from . import _board
from ._conduit import Conduit
from ._pool import Pool
from ._records import Config
from ._task import Task
from ._worker import Workplace

P = ParamSpec("P")
T = TypeVar("T")


class ProcessPoolExecutor(Executor):
    """As the standard one, but a worker that dies is replaced, and its task is tried again.

    A task whose worker dies max_attempts times fails alone, with WorkerDiedError. One that runs for
    over task_timeout seconds has its worker killed, and fails with TaskTimeoutError.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        *,
        max_tasks_per_child: int | None = None,
        max_attempts: int = 3,
        task_timeout: float | None = None,
    ) -> None:
        if max_workers is None:
            max_workers = len(os.sched_getaffinity(0))
        if not 0 < max_workers <= _board.MOST_WORKERS:
            raise ValueError(f"max_workers must be greater than 0, and <= {_board.MOST_WORKERS}")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if task_timeout is not None and not task_timeout > 0:
            raise ValueError("task_timeout must be greater than 0")
        _check_gevent()
        _check_count("max_attempts", max_attempts)
        if max_tasks_per_child is not None:
            _check_count("max_tasks_per_child", max_tasks_per_child)
            mp_context = mp_context or multiprocessing.get_context("spawn")
            if mp_context.get_start_method() == "fork":
                raise ValueError("max_tasks_per_child is incompatible with the 'fork' start method")

        config = Config(capacity=_board.SLOTS, spare_slots=max_workers + 128,
                        max_participants=max_workers + 64)
        place = Workplace(
            tasks=Conduit("tasks", config), replies=Conduit("replies", config),
            board=_board.Board(), initializer=initializer, initargs=initargs,
            max_tasks=max_tasks_per_child,
        )
        self._pid = _pid
        # Other packages read these three of the standard executor.
        self._max_workers = max_workers
        self._mp_context = mp_context or multiprocessing.get_context()
        self._pool = Pool(self._mp_context, place, max_workers, max_attempts, task_timeout)
        self._processes = self._pool.crew.processes
        _pools.add(self._pool)

    def __del__(self) -> None:
        if hasattr(self, "_pool"):
            self.shutdown(wait=False)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if _exiting or self._pid != _pid:
            raise RuntimeError("cannot schedule new futures " + (
                "after interpreter shutdown" if _exiting else "in a forked child"))
        task = Task()
        task.call = fn, args, kwargs
        self._pool.submit(task)
        return task

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None,
            chunksize: int = 1, **options: Any) -> Iterator[T]:
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, **options)
        calls = zip(*iterables)
        chunks = iter(lambda: list(itertools.islice(calls, chunksize)), [])
        return _flatten(super().map(partial(_call_each, fn), chunks, timeout=timeout, **options))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._pid != _pid:
            return
        self._pool.close(cancel_futures)
        if wait and self._pool.manager:
            self._pool.manager.join()


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an integer")
    if value < 1:
        raise ValueError(f"{name} must be >= 1")


def _check_gevent() -> None:
    """A worker that a greenlet forked would run the program's other greenlets too."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and any(map(monkey.is_module_patched, ["threading", "os"])):
        raise RuntimeError("the executor needs real threads and forks: with gevent, use "
                           "monkey.patch_all(thread=False, os=False, signal=False)")


def _call_each(function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
    return [function(*args) for args in calls]


def _flatten(chunks: Iterator[list[T]]) -> Iterator[T]:
    """It keeps no reference to what it has given."""
    for chunk in chunks:
        chunk.reverse()
        while chunk:
            yield chunk.pop()


# ---- Forks and exits

_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()  # a manager keeps its own alive
_exiting = False
_pid = os.getpid()


def _at_exit() -> None:
    """Let the managers end, which the interpreter is about to wait for."""
    global _exiting
    _exiting = True
    for pool in list(_pools):
        pool.close()
    for pool in list(_pools):
        if pool.manager:
            pool.manager.join()


def _after_fork() -> None:
    global _exiting, _pid
    _exiting, _pid = False, os.getpid()
    _pools.clear()


os.register_at_fork(after_in_child=_after_fork)
getattr(threading, "_register_atexit")(_at_exit)  # atexit's functions come after the threads' ends
