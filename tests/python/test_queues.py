"""Queue and JoinableQueue. test_cpython.py has the standard library's own tests of them."""
import copyreg
import multiprocessing
import os
import pickle
import signal
import threading
from queue import Empty, Full

import numpy
import pytest
import shmq
from shmq._queues import HELD_ITEMS, SHARED_ITEMS

SMALL_MEMORY = 1 << 16


def take(queue, count):
    return [queue.get(timeout=60) for _ in range(count)]


def put_all(queue, items):
    for item in items:
        queue.put(item)


def spilled_bytes(queue):
    return os.fstat(queue._conduit._spill._file.fd).st_blocks * 512


@pytest.mark.parametrize("memory", [None, SMALL_MEMORY], ids=["in the channel", "spilled"])
def test_any_picklable_object_goes_through(memory):
    queue = shmq.Queue(memory=memory)
    shared = [1]
    items = [None, b"", "é" * 100_000, {"a": (shared, shared)}, bytearray(os.urandom(300_000)),
             list(range(100_000)), [str(n) for n in range(5000)], 1j, "after a large memo"]
    put_all(queue, items)
    got = take(queue, len(items))
    assert got == items and got[3]["a"][0] is got[3]["a"][1]
    assert spilled_bytes(queue) <= 4096


@pytest.mark.parametrize("memory", [None, SMALL_MEMORY], ids=["in the channel", "spilled"])
def test_an_array_belongs_to_its_receiver(memory):
    queue = shmq.Queue(memory=memory)
    grid = numpy.arange(60_000.0).reshape(200, 300)
    arrays = [grid, grid.T, grid[::2, ::3], numpy.zeros(0), numpy.arange(3, dtype="u1")]
    expected = [array.copy() for array in arrays]
    queue.put(arrays)
    grid[:] = -1
    got = queue.get()
    for _ in range(40):  # until the channel's memory has all been used again
        queue.put(grid)
        queue.get()
    queue.close()
    for array, wanted in zip(got, expected, strict=True):
        assert numpy.array_equal(array, wanted) and array.flags.writeable and array.flags.aligned


def test_an_array_is_copied_once_out_and_never_on_its_way_in():
    import tracemalloc
    queue, array = shmq.Queue(), numpy.ones(1 << 20, "u1")
    tracemalloc.start()
    try:
        queue.put(array)
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 4
        queue.get()
        assert array.nbytes < tracemalloc.get_traced_memory()[1] < array.nbytes * 1.25
    finally:
        tracemalloc.stop()


class Registered:
    def __reduce__(self):
        raise pickle.PicklingError("only by its registered reducer")


def test_reducers_are_heeded_and_a_failure_to_pickle_loses_nothing(monkeypatch):
    queue = shmq.Queue(2)
    with pytest.raises(pickle.PicklingError):
        queue.put([bytes(100_000), Registered()])
    monkeypatch.setitem(copyreg.dispatch_table, Registered, lambda _: (str, ("reduced",)))
    ours, theirs = multiprocessing.Pipe()
    put_all(queue, [Registered(), theirs])
    theirs.close()
    assert queue.get() == "reduced"
    queue.get().send("hello")
    assert ours.recv() == "hello" and queue.empty()


class Spoilt:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize("kind", [shmq.Queue, shmq.JoinableQueue])
def test_an_item_that_cannot_be_unpickled_raises_once(kind):
    queue = kind()
    put_all(queue, [Spoilt(), 2])
    with pytest.raises(ValueError, match="not a number"):
        queue.get()
    assert queue.get() == 2 and queue.empty()
    assert shmq.stat(queue.name).leased == (kind is shmq.JoinableQueue)


def test_maxsize_counts_items_whatever_their_size():
    queue = shmq.Queue(5, memory=SMALL_MEMORY)
    for number in range(5):
        queue.put_nowait(bytes([number]) * 50_000)
    for timeout in 0, -1, 0.01:
        with pytest.raises(Full):
            queue.put(bytes(50_000), timeout=timeout)
    assert queue.full() and [item[0] for item in take(queue, 5)] == list(range(5))
    with pytest.raises(Empty):
        queue.get(timeout=-1)
    assert spilled_bytes(queue) <= 4096


@pytest.mark.parametrize("maxsize", [0, SHARED_ITEMS + 500])
def test_more_items_than_the_channel_holds_keep_their_order(maxsize):
    queue, count = shmq.Queue(maxsize), SHARED_ITEMS + 500
    last = numpy.zeros(4)
    for number in range(count - 1):
        queue.put_nowait(number)
    queue.put_nowait(last)
    last += 1
    assert queue.qsize() == count and queue.full() == bool(maxsize)
    if maxsize:
        with pytest.raises(Full):
            queue.put(0, timeout=0.01)
    assert [queue.get_nowait() for _ in range(count - 1)] == list(range(count - 1))
    assert not queue.get_nowait().any()


def test_a_child_waits_at_exit_for_its_items_and_join_waits_for_them(start_process, wait_for):
    queue, count = shmq.JoinableQueue(), SHARED_ITEMS + 100
    child = start_process(put_all, queue, range(count))
    wait_for(lambda: shmq.stat(queue.name).reserved)
    child.join(0.05)
    assert child.is_alive()
    os.kill(child.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    joiner = start_process(queue.join)
    for number in range(SHARED_ITEMS):
        assert queue.get() == number
        queue.task_done()
    joiner.join(0.1)
    assert joiner.is_alive()
    os.kill(child.pid, signal.SIGCONT)
    assert take(queue, 100) == list(range(SHARED_ITEMS, count))
    for _ in range(100):
        queue.task_done()
    for process in child, joiner:
        process.join(60)
        assert process.exitcode == 0


def test_cancel_join_thread_lets_a_child_go(start_process):
    queue = shmq.Queue()
    child = start_process(lambda: (put_all(queue, range(SHARED_ITEMS + 1)),
                                   queue.cancel_join_thread()))
    child.join(60)
    assert (child.exitcode, queue.qsize()) == (0, SHARED_ITEMS)


def test_threads_share_a_queue(in_thread):
    queue = shmq.JoinableQueue(3)

    def work():
        got = []
        while (item := queue.get(timeout=60)) is not None:
            got.append(item)
            queue.task_done()
        return got

    workers = [in_thread(work) for _ in range(4)]
    for putter in [in_thread(put_all, queue, range(n, 900, 3)) for n in range(3)]:
        putter.result(60)
    queue.join()
    put_all(queue, [None] * 4)
    assert sorted(sum((worker.result(60) for worker in workers), [])) == list(range(900))


def test_what_a_killed_process_had_not_finished_comes_again(start_process):
    queue = shmq.JoinableQueue(memory=SMALL_MEMORY)
    items = ["done", "small", bytes(100_000)]
    put_all(queue, items)
    start_process(lambda: (take(queue, 3), queue.task_done(),
                           signal.raise_signal(signal.SIGKILL))).join(60)
    assert take(queue, 2) == items[1:]
    queue.task_done()
    queue.task_done()
    queue.join()
    with pytest.raises(ValueError, match="too many times"):
        queue.task_done()


def test_a_closed_queue_can_still_be_joined(start_process, in_thread):
    queue, go = shmq.JoinableQueue(), multiprocessing.get_context("fork").Event()
    put_all(queue, [1, 2])
    child = start_process(lambda: (go.wait(), queue.get(), queue.task_done()))
    queue.get()
    queue.close()
    queue.task_done()
    joining = in_thread(queue.join)
    assert queue.qsize() == 1 and not joining.done()
    go.set()
    joining.result(60)
    child.join(60)
    queue.join()
    assert queue.empty()


def test_a_sentinel_is_not_delivered_again_after_an_orderly_exit(start_process):
    queue = shmq.JoinableQueue()
    queue.put(None)
    start_process(queue.get).join(60)
    queue.join()
    assert shmq.stat(queue.name).acked == 1


def test_a_process_may_owe_more_task_dones_than_it_can_hold(in_thread):
    queue, count = shmq.JoinableQueue(), HELD_ITEMS + 10
    put_all(queue, range(count))
    take(queue, count)
    assert shmq.stat(queue.name).leased == HELD_ITEMS
    joining = in_thread(queue.join)
    for _ in range(count - 1):
        queue.task_done()
    assert shmq.stat(queue.name).leased == 1 and not joining.done()
    queue.task_done()
    joining.result(60)


def test_unfinished_items_of_many_processes_do_not_stop_the_queue(start_process):
    queue, count = shmq.JoinableQueue(100), 10 * HELD_ITEMS
    workers = [start_process(take, queue, count) for _ in range(11)]
    for number in range(count):
        queue.put(number, timeout=30)
    assert all(worker.is_alive() for worker in workers)
    assert 0 < shmq.stat(queue.name).acked < count


RELAY = """
    import multiprocessing, sys, shmq

    def relay(source, sink):
        sink.put(source.get())

    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        source, sink = shmq.JoinableQueue(memory=1 << 16), shmq.Queue()
        source.put("x" * 100_000)
        context.Process(target=relay, args=(source, sink)).start()
        del source  # perhaps before the child has it
        shmq.Queue().close()
        print(len(sink.get()))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_gets_a_queue_and_the_last_user_removes_it(program, own_directory, method):
    assert program(RELAY, method).communicate(timeout=60) == (b"100000\n", b"")
    assert os.listdir(own_directory) == []


def test_closing_or_dropping_a_queue_removes_it():
    closed, dropped = shmq.Queue(), shmq.JoinableQueue()
    names = {closed.name, dropped.name}
    dropped.put(1)
    dropped.get()
    assert names <= set(shmq.channels())
    closed.close()
    del dropped
    assert not names & set(shmq.channels())


def test_the_next_queue_removes_one_whose_users_were_killed(program, own_directory):
    script = "import shmq; queue = shmq.Queue(); print(queue.name, flush=True); input()"
    victim, living = program(script), program(script)
    names = [child.stdout.readline().strip().decode() for child in (victim, living)]
    victim.kill()
    victim.wait()
    latest = program(script).stdout.readline().strip().decode()
    assert set(os.listdir(own_directory)) == {f"shmq.{names[1]}", f"shmq.{latest}"}


def test_a_queue_is_passed_only_by_inheritance():
    with pytest.raises(RuntimeError, match="through inheritance"):
        pickle.dumps(shmq.Queue())


def test_a_child_may_be_forked_while_a_thread_opens_a_queue(start_process, in_thread):
    queue, opening, forked = shmq.Queue(), threading.Event(), threading.Event()

    class SlowClaim:
        def __bool__(self):
            opening.set()
            return forked.wait(60)

    other = shmq.Queue()
    claim, other._conduit._claim = other._conduit._claim, SlowClaim()  # its first put asks this
    putting = in_thread(other.put, 1)
    assert opening.wait(60)
    start_process(queue.put, "from the child")
    forked.set()
    putting.result(60)
    other._conduit._claim = claim
    assert queue.get(timeout=30) == "from the child"


def test_daemon_threads_that_use_queues_end_silently(program, own_directory):
    child = program("""
        import atexit, threading
        atexit.register(lambda: [thread.join(30) for thread in threads])  # it runs after ours
        import shmq

        def repeat(*calls):
            while True:
                for call in calls:
                    call()

        empty, full, busy = shmq.Queue(), shmq.Queue(1), shmq.JoinableQueue()
        work = [empty.get], [lambda: full.put(1)], [
            lambda: busy.put(1), busy.qsize, busy.get, busy.task_done]
        threads = [threading.Thread(target=repeat, args=calls, daemon=True) for calls in work]
        for thread in threads:
            thread.start()
        for queue in empty, full:
            while not any(each.waiting for each in shmq.stat(queue.name).participants):
                pass
    """)
    assert child.communicate(timeout=120) == (b"", b"")
    assert os.listdir(own_directory) == []


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_childs_thread_may_use_a_queue_after_its_target_returns(program, method):
    child = program("""
        import multiprocessing, sys, threading, shmq

        def answer(queue):
            threading.main_thread().join()
            queue.put("late")

        def start(queue):
            threading.Thread(target=answer, args=[queue]).start()

        if __name__ == "__main__":
            queue = shmq.Queue()
            process = multiprocessing.get_context(sys.argv[1]).Process(target=start, args=[queue])
            process.start()
            process.join()
            print(queue.get_nowait())
    """, method)
    assert child.communicate(timeout=60) == (b"late\n", b"")
