"""ProcessPoolExecutor. test_cpython.py has the standard library's own tests of it."""
import asyncio
import concurrent.futures
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy
import pytest
import shmq

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def executor():
    made = []

    def make(workers=2, **options):
        made.append(shmq.ProcessPoolExecutor(workers, FORK, **options))
        return made[-1]

    yield make
    for each in made:
        each.shutdown(cancel_futures=True)


@pytest.fixture
def gate(tmp_path):
    """A file that a task can wait for. Ask for it after `executor`, to have it opened first."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def await_file(path):
    while not path.exists():
        time.sleep(0.002)


def die(number, log=None, times=1000):
    if log:
        with open(log, "a") as file:
            file.write("x")
    if not log or len(log.read_text()) <= times:
        signal.raise_signal(number)
    return "survived"


def test_a_task_is_tried_again_when_its_worker_dies(executor, tmp_path):
    future = executor().submit(die, signal.SIGKILL, tmp_path / "log", 2)
    assert future.result(60) == "survived" and (tmp_path / "log").read_text() == "xxx"


@pytest.mark.parametrize("stream, call", [("stdin", "read(1)"), ("stdout", "write(bytes(99999))")])
def test_a_worker_may_be_forked_while_a_thread_reads_or_prints(python, stream, call):
    child = python(f"""
        import io, multiprocessing, os, sys, threading

        class Stuck(io.RawIOBase):
            readable = writable = lambda self: True

            def write(self, data):
                inside.set()
                leave.wait()
                return len(data)

            readinto = write

        def enter_stream():  # after multiprocessing has flushed the streams
            threading.Thread(target=lambda: sys.{stream}.buffer.{call}).start()
            inside.wait()

        inside, leave = threading.Event(), threading.Event()
        buffered = io.BufferedReader if "{stream}" == "stdin" else io.BufferedWriter
        sys.{stream} = sys.__{stream}__ = io.TextIOWrapper(buffered(Stuck()))
        os.register_at_fork(before=enter_stream, after_in_parent=leave.set)
        with shmq.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            sys.exit(pool.submit(abs, -7).result())
    """)
    assert child.wait(60) == 7


def test_a_task_that_keeps_killing_workers_fails_alone(executor, tmp_path, wait_for):
    pool = executor(max_attempts=2)
    before = pool.map(abs, range(100))
    poison = pool.submit(die, signal.SIGTERM, tmp_path / "log")
    exiting = pool.submit(os._exit, 7)
    after = pool.map(abs, range(100))
    with pytest.raises(shmq.WorkerDiedError, match="killed by SIGTERM, at attempt 2 of 2") as error:
        poison.result(60)
    assert error.value.exit_code == -signal.SIGTERM
    assert "exited with code 7" in str(exiting.exception(60))
    assert list(before) == list(after) == list(range(100))
    wait_for(lambda: len(pool._processes) == 2)
    pool.shutdown()
    assert (tmp_path / "log").read_text() == "xx"


def test_a_task_may_run_only_so_long(executor):
    pool = executor(1, task_timeout=0.2)
    start = time.monotonic()
    stuck, next_one = pool.submit(time.sleep, 600), pool.submit(abs, -1)
    assert isinstance(stuck.exception(60), shmq.TaskTimeoutError)
    assert time.monotonic() - start >= 0.2 and next_one.result(60) == 1


def test_a_task_can_be_cancelled_until_it_starts(executor, gate, tmp_path, wait_for):
    pool = executor(1)
    first = pool.submit(await_file, gate)
    wait_for(first.running)
    rest = [pool.submit(Path.touch, tmp_path / f"ran-{n}") for n in range(1100)]  # past the board
    assert not first.cancel() and not any(future.running() for future in rest)
    assert all(future.cancel() for future in rest[1:-1])
    gate.touch()
    assert not concurrent.futures.wait([first, *rest], 60).not_done
    assert {path.name for path in tmp_path.glob("ran-*")} == {"ran-0", "ran-1099"}


def test_tasks_and_results_may_exceed_the_memory(executor):
    arrays = [numpy.full(size, n, "u1") for n, size in enumerate([20 << 20] + [3 << 20] * 12)]
    for array, result in zip(arrays, executor().map(numpy.negative, arrays), strict=True):
        assert numpy.array_equal(-array, result)


def raise_unpicklable():
    raise ValueError(threading.Lock())


def test_an_exception_keeps_its_remote_traceback(executor):
    pool = executor()
    error = pool.submit(Path.read_text, Path("/nonexistent")).exception(60)
    assert isinstance(error, FileNotFoundError) and "in read_text" in str(error.__cause__)
    error = pool.submit(raise_unpicklable).exception(60)
    assert isinstance(error, TypeError) and "in raise_unpicklable" in str(error.__cause__)


class Spoilt:
    def __reduce__(self):
        return int, ("not a number",)


def test_what_cannot_be_pickled_or_unpickled_fails_alone(executor):
    pool = executor()
    assert isinstance(pool.submit(id, threading.Lock()).exception(60), TypeError)
    for future in pool.submit(id, Spoilt()), pool.submit(Spoilt):
        with pytest.raises(BrokenProcessPool, match="not a number"):
            future.result(60)
    assert pool.submit(abs, -1).result(60) == 1


@pytest.mark.parametrize("initializer, argument, reason", [
    (int, "x", "initializer raised ValueError"),
    (os._exit, 3, "exited with code 3 before"),
    (die, signal.SIGKILL, "killed by SIGKILL before"),
])
def test_workers_that_cannot_start_break_the_pool(executor, initializer, argument, reason):
    pool = executor(1, initializer=initializer, initargs=(argument,))
    with pytest.raises(BrokenProcessPool, match=reason):
        pool.submit(abs, 1).result(60)
    with pytest.raises(BrokenProcessPool, match=reason):
        pool.submit(abs, 1)


def test_threads_callbacks_and_asyncio_may_submit(executor, in_thread):
    pool, chained = executor(), concurrent.futures.Future()
    maps = [in_thread(lambda: list(pool.map(abs, range(1500)))) for _ in range(3)]
    pool.submit(abs, -1).add_done_callback(lambda _: chained.set_result(pool.submit(abs, -2)))

    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, abs, -3)

    assert (chained.result(60).result(60), asyncio.run(main())) == (2, 3)
    assert all(each.result(60) == list(range(1500)) for each in maps)


def test_a_forked_child_is_refused(executor, start_process):
    pool = executor()
    pool.submit(abs, 1).result(60)

    def submit():
        with pytest.raises(RuntimeError, match="forked child"):
            pool.submit(abs, 1)
        pool.shutdown()

    child = start_process(submit)
    child.join(60)
    assert child.exitcode == 0 and pool.submit(abs, -1).result(60) == 1


def test_deaths_are_noticed_where_sigchld_is_ignored(python):
    child = python("""
        import os, signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        with shmq.ProcessPoolExecutor(1, max_attempts=1) as pool:
            print(pool.submit(os._exit, 3).exception().exit_code, pool.submit(abs, -1).result())
    """)
    assert child.communicate(timeout=60)[0] == b"255 1\n"


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "SystemExit"])
def test_a_signal_at_any_point_of_submit_is_raised_and_hangs_nothing(python, error):
    child = python(f"""
        import itertools, sys

        def interrupt(frame, event, argument):  # at the points where a signal's handler can run
            if event in ("call", "c_return") and next(events) == point:
                raise {error}

        for point in itertools.count():
            with shmq.ProcessPoolExecutor(1) as pool:
                pool.submit(abs, 0).result()
                events = itertools.count()
                try:
                    sys.setprofile(interrupt)
                    future = pool.submit(abs, -1)
                    sys.setprofile(None)
                    break
                except {error}:
                    pass
        print(point > 20, future.result())
    """)
    assert child.communicate(timeout=120) == (b"True 1\n", b"")


STUCK = """
    import multiprocessing, os, signal, sys, time, shmq

    def stuck(deaf, seconds):
        if deaf:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(seconds)

    if __name__ == "__main__":
        method, deaf, tasks = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
        with shmq.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            results = pool.map(stuck, [deaf] * tasks, [600, 600] + [5] * tasks)
            os.write(1, b"0\\n")
            list(results)
"""


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_gone(pid):
    return state_of(pid) == "Z"


def pids_from(child, count):
    return [pid for _ in range(count + 1) if (pid := int(child.stdout.readline()))]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_no_worker_outlives_its_parent(program, wait_for, method):
    child = program(STUCK, method, 1, 2)
    workers = pids_from(child, 2)
    child.kill()
    wait_for(lambda: all(map(is_gone, workers)))


@pytest.mark.parametrize("tasks", [1, 50], ids=["a worker is idle", "tasks are waiting"])
def test_ctrl_c_ends_the_program(program, own_directory, wait_for, tasks):
    child = program(STUCK, "fork", 0, tasks)
    workers = pids_from(child, min(tasks, 2))
    wait_for(lambda: state_of(child.pid) == "S")
    os.killpg(child.pid, signal.SIGINT)
    assert child.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
    assert all(map(is_gone, workers)) and os.listdir(own_directory) == []
