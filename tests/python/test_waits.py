"""Waits, threads, signals and forks."""
import contextlib
import os
import select
import signal
import threading
import time
from pathlib import Path

import pytest
import shmq

# With one message queued at capacity 1, and what each then waits for.
WRITERS_WAITS = [
    ("writer.send(b'b')", "capacity"),
    ("writer.send_batch([b'b'])", "capacity"),
    ("writer.reserve(1).commit()", "capacity"),
    ("writer.reserve(1000)", "memory"),
    ("writer.flush()", "acks"),
]
READERS_WAITS = [(call, "message") for call in ("reader.recv()", "reader.recv_batch(2)",
                                                "next(reader)")]
every_wait = pytest.mark.parametrize("call, what", WRITERS_WAITS + READERS_WAITS)


def process_state(child):
    return Path(f"/proc/{child.pid}/stat").read_text().split()[2]


@pytest.fixture
def stuck(ends):
    """A writer and a reader, of a channel on which this kind of wait does not end."""

    def make(what):
        writer, reader = ends(capacity=1, max_size=1000, memory=1024)
        if what != "message":
            writer.send(bytes(1000))
        return dict(writer=writer, reader=reader)

    return make


def assert_interrupted(child):
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")


@every_wait
def test_ctrl_c_interrupts_a_wait(stuck, python, waiting, call, what):
    stuck("message")
    fill = "writer.send(bytes(1000));" if what != "message" else ""
    child = python(f"writer, reader = shmq.Writer(name), shmq.Reader(name); {fill} {call}")
    waiting(what)
    assert_interrupted(child)


@pytest.mark.parametrize("call", ["shmq.wait(name)", "shmq.Reader(name + 'x', wait=None)"])
def test_ctrl_c_interrupts_a_wait_by_name(ends, python, wait_for, call):
    ends()
    child = python(f"print(flush=True); {call}")
    child.stdout.readline()
    wait_for(lambda: process_state(child) == "S")
    assert_interrupted(child)


def test_ctrl_c_interrupts_a_wait_for_a_reader_at_capacity_0(ends, name, python, waiting):
    ends(capacity=0)
    child = python("shmq.Writer(name).send(b'a')")
    waiting("reader")
    assert_interrupted(child)
    assert shmq.stat(name).sent == 0


def interrupt_along_with(child, wait_for, action):
    """Has a waiting child find both a SIGINT and what the action did."""
    child.send_signal(signal.SIGSTOP)
    wait_for(lambda: process_state(child) == "T")
    action()
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("call, what", READERS_WAITS)
def test_ctrl_c_strands_no_message_that_came_with_it(ends, python, waiting, wait_for, call, what):
    writer, _ = ends()
    child = python(f"""
        reader = shmq.Reader(name)
        try:
            message = {call}
        except KeyboardInterrupt:
            print(bytes(reader.recv(0)).decode())
    """)
    waiting(what)
    interrupt_along_with(child, wait_for, lambda: writer.send(b"a"))
    assert child.communicate(timeout=60) == (b"a\n", b"")


def test_ctrl_c_says_how_much_of_a_batch_went(ends, name, python, waiting, wait_for):
    _, reader = ends(capacity=1)
    child = python("""
        try:
            shmq.Writer(name).send_batch([b"a", b"b"])
        except KeyboardInterrupt as interrupt:
            print(interrupt.sent)
    """)
    waiting("capacity")
    interrupt_along_with(child, wait_for, reader.recv)
    assert child.communicate(timeout=60) == (b"%d\n" % shmq.stat(name).sent, b"")


def test_a_signal_handler_may_use_the_handle_and_the_wait_goes_on(ends, python, waiting):
    writer, _ = ends()
    writer.send(b"first")
    child = python("""
        import signal
        reader = shmq.Reader(name)
        held = reader.recv()
        signal.signal(signal.SIGUSR1, lambda *_: held.ack())
        print(bytes(reader.recv()).decode())
    """)
    waiting("message")
    child.send_signal(signal.SIGUSR1)
    writer.flush(60)
    writer.send(b"second")
    assert child.communicate(timeout=60) == (b"second\n", b"")


@every_wait
@pytest.mark.parametrize("verb", ["close", "cancel"])
def test_another_thread_can_end_a_wait(stuck, name, in_thread, waiting, call, what, verb):
    handles = stuck(what)
    result = in_thread(eval, call, handles)
    waiting(what)
    getattr(handles["reader" if what == "message" else "writer"], verb)()
    assert len(shmq.stat(name).participants) == (1 if verb == "close" else 2)
    assert isinstance(result.exception(60), shmq.CanceledError)


def test_a_canceled_reader_can_still_settle(ends, name):
    writer, reader = ends()
    writer.send_batch([b"a", b"b"])
    with reader.recv():
        reader.cancel()
    with pytest.raises(shmq.CanceledError):
        reader.recv()
    assert shmq.stat(name).acked == 1


def test_a_reservation_cannot_be_canceled_while_its_commit_waits(ends, in_thread, waiting):
    writer, reader = ends(capacity=1)
    writer.send(b"a")
    reservation = writer.reserve(2)
    committing = in_thread(reservation.commit)
    waiting("capacity")
    for call in reservation.cancel, reservation.commit, lambda: reservation.data:
        with pytest.raises(RuntimeError, match="being committed"):
            call()
    assert not reservation.settled
    assert [reader.recv(60).size for _ in range(2)] == [1, 2]
    committing.result(60)
    assert reservation.settled


def test_closing_amid_traffic_loses_nothing(name, in_thread):
    shmq.create(name, shmq.Config(capacity=4, max_deliveries=0))
    sent = acked = 0

    def repeat(step, going):
        count = 0
        with pytest.raises(shmq.CanceledError):
            while True:
                step()
                count += 1
                going.set()
        return count

    for _ in range(100):
        writer, reader, going = shmq.Writer(name), shmq.Reader(name), threading.Event()
        sending = in_thread(repeat, lambda: writer.send(bytes(70_000)), threading.Event())
        acking = in_thread(repeat, lambda: reader.recv().ack(), going)
        assert going.wait(60)
        closing = in_thread(reader.close)
        reader.close()
        writer.close()
        closing.result(60)
        sent, acked = sent + sending.result(60), acked + acking.result(60)
    status = shmq.stat(name)
    assert (status.sent, status.acked, status.queued) == (sent, acked, sent - acked)


def test_daemon_threads_may_be_waiting_at_exit(ends, python, waiting):
    ends()
    child = python("""
        import threading
        for call in shmq.Reader(name).recv, lambda: shmq.wait(name):
            threading.Thread(target=call, daemon=True).start()
        input()
    """)
    waiting("message")
    assert child.communicate(b"\n", timeout=60) == (b"", b"") and child.returncode == 0


def test_a_child_is_refused_and_leaves_its_parents_alone(ends, name, in_thread, waiting):
    writer, reader = ends(writers=1)
    writer.send(b"a")
    held, reservation = reader.recv(), writer.reserve(1)
    result = in_thread(reader.recv)
    waiting("message")
    if (pid := os.fork()) == 0:
        code = 1
        try:
            signal.alarm(60)
            for call in reader.recv, held.ack, lambda: held.data, writer.flush, reservation.commit:
                with pytest.raises(shmq.ForkedError):
                    call()
            reservation.cancel()
            reader.close()
            writer.close()
            with shmq.Reader(name):
                code = 0
        finally:
            os._exit(code)
    assert os.waitpid(pid, 0)[1] == 0
    reservation.commit()
    assert result.result(60).size == 1
    held.ack()


@pytest.mark.parametrize("timeout", [0, 0.01, 0.25])
def test_a_timeout_is_never_early(ends, name, timeout):
    _, reader = ends()
    for call in reader.recv, lambda seconds: shmq.wait(name, seconds):
        start = time.monotonic()
        with pytest.raises(TimeoutError, match=name):
            call(timeout)
        assert time.monotonic() - start >= timeout


def test_an_infinite_timeout_waits(ends, in_thread, waiting):
    writer, reader = ends(capacity=0)
    result = in_thread(reader.recv, float("inf"))
    waiting("message")
    writer.send(b"a")
    assert result.result(60).data == b"a"


def test_opening_can_wait_for_the_channel(name, in_thread):
    with pytest.raises(shmq.TimedOutError):
        shmq.Writer(name, wait=0.01)
    opening = in_thread(shmq.Reader, name, wait=None)
    shmq.create(name)
    with opening.result(60) as reader:
        assert reader.name == name


def test_a_reader_works_with_select(ends):
    writer, reader = ends()
    reader.fileno()
    with pytest.raises(shmq.TimedOutError):
        reader.recv(0)
    assert select.select([reader], [], [], 0)[0] == []
    writer.send(b"a")
    assert select.select([reader], [], [], 60)[0] == [reader]


def test_a_send_keeps_its_place_in_the_line_for_memory(ends, name, python, wait_for):
    def nothing_slips_in():
        end = time.monotonic() + 0.8  # several of the wait's slices
        while time.monotonic() < end:
            with contextlib.suppress(TimeoutError):
                writer.reserve(256, timeout=0).cancel()
                return False
        return True

    writer, _ = ends(max_size=4096, memory=4096)
    writer.send(bytes(256))
    with shmq.Writer(name) as impatient:
        with pytest.raises(TimeoutError):
            impatient.send(bytes(4096), timeout=0.01)
        writer.send(bytes(256), timeout=0)
    python("shmq.Writer(name).send(bytes(4096))")
    wait_for(nothing_slips_in)
