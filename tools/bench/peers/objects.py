"""Pass objects or tasks between Python processes, and print how many a second.

usage: objects.py PEER small|array|tasks SIZE DEPTH SECONDS
It prints what it lacks instead, if a module is not installed. cases/python.c runs it.
"""
import ctypes
import importlib
import multiprocessing
import operator
import os
import sys
import time
from collections.abc import Callable
from typing import Any

FORK = multiprocessing.get_context("fork")
WORKERS = 2


def rate_of(lap: Callable[[], int], seconds: float) -> float:
    """lap() does some work, and says how much."""

    def repeat(seconds: float) -> float:
        start, count = time.monotonic(), lap()
        while (elapsed := time.monotonic() - start) < seconds:
            count += lap()
        return count / elapsed

    repeat(seconds / 2)
    return repeat(seconds)


def check(same: object) -> None:
    if not same:
        sys.exit("an object came out changed, or out of order")


def pass_objects(queue: Any, items: list[Any], equal: Callable[[Any, Any], object],
                 seconds: float) -> float:
    """items has one more than the queue holds, so that a stale or a missing one shows."""
    enough = FORK.RawValue(ctypes.c_bool, False)

    def write() -> None:
        while not enough.value:
            for item in items:
                queue.put(item)
        queue.put(None)

    def read_lap() -> int:
        for item in items:
            check(equal(queue.get(), item))
        return len(items)

    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    writer = FORK.Process(target=write, daemon=True)
    writer.start()
    os.sched_setaffinity(0, cores[-1:])
    rate = rate_of(read_lap, seconds)
    enough.value = True
    while queue.get() is not None:
        pass
    writer.join()
    return rate


def run_tasks(executor: Any, payloads: list[bytes], seconds: float) -> float:
    """Each task gives back its argument."""

    def lap() -> int:
        for payload, result in zip(payloads, executor.map(bytes, payloads), strict=True):
            check(result == payload)
        return len(payloads)

    with executor:
        return rate_of(lap, seconds)


def measure(peer: str, kind: str, size: int, depth: int, seconds: float) -> float:
    module = importlib.import_module(peer.replace("-", "_"))
    if kind == "tasks":
        payloads = [os.urandom(size) for _ in range(depth)]
        return run_tasks(module.ProcessPoolExecutor(WORKERS), payloads, seconds)
    queue = module.Queue(depth * (size + 1024) if peer == "faster-fifo" else depth)
    if kind == "small":
        records = [{"id": n, "name": f"item {n}", "score": n / 7} for n in range(depth + 1)]
        return pass_objects(queue, records, operator.eq, seconds)
    numpy = importlib.import_module("numpy")
    arrays = [numpy.frombuffer(os.urandom(size), numpy.uint64).copy() for _ in range(depth + 1)]
    return pass_objects(queue, arrays, numpy.array_equal, seconds)


if __name__ == "__main__":
    try:
        print(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]),
                      float(sys.argv[5])))
    except ModuleNotFoundError as missing:
        print(f"needs the Python module {missing.name}")
