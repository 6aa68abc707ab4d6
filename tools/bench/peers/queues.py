"""Stream between two Python processes, and print the messages a second. cases/python.c runs it.

usage: queues.py shmq|multiprocessing NAME SIZE DEPTH SECONDS
It prints nothing if /dev/shm has no room.
"""
import ctypes
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import shmq

if TYPE_CHECKING:
    from multiprocessing.queues import Queue

Send = Callable[[bytes], None]
Received = Iterator[bytes | memoryview]

FORK = multiprocessing.get_context("fork")


def channel_messages(name: str) -> Iterator[memoryview]:
    with shmq.Reader(name) as reader:
        for message in reader:
            with message:
                yield message.data


def queue_messages(queue: "Queue[bytes]") -> Iterator[bytes]:
    while True:
        yield queue.get()


class Stream:
    """Laps of one more payload than the queue holds, so that a stale or missing one shows."""

    def __init__(self, size: int, depth: int) -> None:
        self.lap = [os.urandom(size) for _ in range(depth + 1)]
        self.enough = FORK.RawValue(ctypes.c_bool, False)
        self.laps_sent = FORK.RawValue(ctypes.c_uint64, 0)

    def write(self, send: Send) -> None:
        while not self.enough.value:
            for payload in self.lap:
                send(payload)
            self.laps_sent.value += 1
        send(b"")

    def check_lap(self, received: Received) -> bool:
        """False at the end. startswith() is a memcmp() for bytes and views alike; == is not."""
        for expected, got in zip(self.lap, received):
            if len(got) != len(expected) or not expected.startswith(got):
                if got or expected is not self.lap[0]:
                    sys.exit("a message came with wrong bytes")
                return False
        return True

    def check_for(self, received: Received, seconds: float, least_laps: int) -> tuple[int, float]:
        start, laps = time.monotonic(), 0
        while laps < least_laps or time.monotonic() < start + seconds:
            laps += self.check_lap(received)
        return laps, time.monotonic() - start

    def read(self, received: Received, seconds: float) -> float:
        warm_laps, _ = self.check_for(received, seconds / 8, 2)
        laps, elapsed = self.check_for(received, seconds, 2)
        self.enough.value = True
        last_laps = sum(iter(lambda: self.check_lap(received), False))
        if warm_laps + laps + last_laps != self.laps_sent.value:
            sys.exit("messages were lost or repeated")
        return laps * len(self.lap) / elapsed


def main(kind: str, name: str, size: int, depth: int, seconds: float) -> None:
    stream = Stream(size, depth)
    received: Received
    if kind == "shmq":
        try:
            shmq.create(name, shmq.Config(capacity=depth, max_size=size, memory=depth * size))
        except shmq.NoSpaceError:
            return
        received = channel_messages(name)
        writer = FORK.Process(target=lambda: stream.write(shmq.Writer(name).send), daemon=True)
    else:
        queue: "Queue[bytes]" = FORK.Queue(depth)
        received = queue_messages(queue)
        writer = FORK.Process(target=lambda: stream.write(queue.put), daemon=True)

    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    writer.start()
    os.sched_setaffinity(0, cores[-1:])
    print(stream.read(received, seconds))
    writer.join()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
