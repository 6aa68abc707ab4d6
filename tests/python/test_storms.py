"""Queues and the executor under SIGKILL at random moments."""
import contextlib
import itertools
import mmap
import multiprocessing
import os
import random
import signal
import time

import shmq

KILLS = 20 if "asan" in os.environ.get("LD_PRELOAD", "") else 150  # ASan makes forks slow
PRODUCERS, CONSUMERS, MOST_ITEMS = 2, 3, 1 << 22


def payload(number):
    """In a slot, in the channel's memory, in parts, or too large for it."""
    return bytes([number % 251]) * [8, 8, 3000, 70_000, 8, 3000, 8, 300_000][number % 8]


def test_a_joinable_queue_loses_nothing_and_never_wedges(start_process, in_thread):
    queue = shmq.JoinableQueue(16, memory=1 << 18)
    put, done, torn = (mmap.mmap(-1, MOST_ITEMS) for _ in range(3))
    next_number = memoryview(mmap.mmap(-1, 8 * PRODUCERS)).cast("Q")

    def produce(own):
        for number in itertools.count(next_number[own] + own, PRODUCERS):
            next_number[own] = number - own + PRODUCERS
            queue.put((number, payload(number // PRODUCERS)))
            put[number] = 1

    def consume():
        while True:
            number, data = queue.get()
            (done if data == payload(number // PRODUCERS) else torn)[number] = 1
            queue.task_done()

    roles = [(produce, own) for own in range(PRODUCERS)] + [(consume,)] * CONSUMERS
    children = [start_process(*role) for role in roles]

    def kill(index):
        children[index].kill()
        children[index].join()
        assert children[index].exitcode == -signal.SIGKILL

    for _ in range(KILLS):
        time.sleep(random.uniform(0, 0.02))
        kill(index := random.randrange(len(roles)))
        children[index] = start_process(*roles[index])
    for index in range(PRODUCERS):
        kill(index)
    in_thread(queue.join).result(60)
    count = max(next_number) + PRODUCERS
    assert sum(put[:count]) > KILLS and torn.find(b"\1") < 0
    assert [number for number in range(count) if put[number] > done[number]] == []


def echo(number):
    return number, payload(number)


def test_the_executor_gives_every_result(in_thread):
    with shmq.ProcessPoolExecutor(3, multiprocessing.get_context("fork"),
                                  max_attempts=KILLS + 1) as pool:
        def storm():
            for _ in range(KILLS):
                time.sleep(random.uniform(0.02, 0.08))
                for worker in random.sample(workers := list(pool._processes.values()),
                                            min(len(workers), 1)):
                    with contextlib.suppress(ProcessLookupError):
                        worker.kill()

        pool.submit(abs, 0).result(60)
        killing, laps = in_thread(storm), 0
        while not killing.done():
            numbers = range(laps * 1500, (laps := laps + 1) * 1500)
            for number, result in zip(numbers, pool.map(echo, numbers, timeout=60), strict=True):
                assert result == echo(number)
        killing.result()
