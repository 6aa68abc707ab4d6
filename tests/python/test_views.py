"""Whatever becomes of a message or its handle, a view of its bytes stays safe to use."""
import gc
import hashlib
import os
import sys
import threading
import weakref
from pathlib import Path

import numpy
import pytest
import shmq

DIRECTORY = shmq._native.directory()
SIZE = 100_000
DERIVED = {
    "slice": lambda view: view[:],
    "cast": lambda view: view.cast("b"),
    "frombuffer": lambda view: numpy.frombuffer(view, numpy.uint8),
    "ndarray": lambda view: numpy.ndarray(len(view), numpy.uint8, view),  # keeps no export
    "exporter": lambda view: memoryview(view.obj),
}
every_derived = pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED.keys())


def mappings(name):
    inode = os.stat(f"{DIRECTORY}/shmq.{name}").st_ino
    lines = Path("/proc/self/maps").read_text().splitlines()
    return sum(f" {inode} " in line and DIRECTORY in line for line in lines)


def test_a_view_is_of_the_channels_own_bytes(ends, name):
    writer, reader = ends()
    writer.send(b"needle" * 100)
    view = reader.recv().data
    with open(f"{DIRECTORY}/shmq.{name}", "r+b") as segment:
        os.pwrite(segment.fileno(), b"NEEDLE", segment.read().index(b"needle" * 100))
    assert view[:12] == b"NEEDLEneedle"


@pytest.mark.parametrize("end", ["ack", "nack", "release", "dead_letter", "close"])
def test_the_view_itself_raises_once_it_is_over(ends, end):
    writer, reader = ends()
    writer.send(b"a")
    message = reader.recv()
    view = message.data
    getattr(reader if end == "close" else message, end)()
    for use in lambda: view[0], lambda: message.data, lambda: bytes(message):
        with pytest.raises(ValueError):
            use()


def test_a_view_that_the_program_released_is_made_again(ends):
    writer, reader = ends()
    writer.send(b"a")
    message = reader.recv()
    message.data.release()
    assert message.data == b"a"


@every_derived
def test_a_derived_view_outlives_ack_close_and_collection(name, derive):
    with shmq.Writer(name, create=shmq.Config()) as writer:
        writer.send(b"x" * SIZE)
    reader = shmq.Reader(name)
    with reader.recv() as message:
        derived = derive(message.data)
        assert bytes(derived) == b"x" * SIZE
    assert len(bytes(derived)) == SIZE and shmq.stat(name).acked == 1
    reader.close()
    assert shmq.stat(name).participants == () and mappings(name) == 0
    del reader, message
    gc.collect()
    assert bytes(derived) == b"x" * SIZE


@every_derived
def test_a_view_keeps_its_reader_open_and_no_longer(name, derive):
    with shmq.Writer(name, create=shmq.Config()) as writer:
        writer.send(b"x" * SIZE)
    derived = derive(shmq.Reader(name).recv().data)
    gc.collect()
    assert bytes(derived) == b"x" * SIZE and shmq.stat(name).leased == 1
    del derived
    assert shmq.stat(name).queued == 1 and mappings(name) == 0


def test_another_thread_may_be_reading_through_ack_and_close(ends, in_thread):
    writer, reader = ends()
    writer.send(b"x" * (1 << 20))
    message = reader.recv()
    derived, started, done = message.data[:], threading.Event(), threading.Event()

    def hash_until_done():
        digests = set()
        while not done.is_set():
            digests.add(hashlib.sha1(derived).digest())
            started.set()
        return digests

    hashing = in_thread(hash_until_done)
    assert started.wait(60)
    message.ack()
    reader.close()
    done.set()
    assert hashing.result(60) == {hashlib.sha1(b"x" * (1 << 20)).digest()}


@pytest.mark.parametrize("size", [0, 5, SIZE])
def test_closing_leaves_a_dropped_messages_view_its_own_bytes(ends, name, size):
    writer, reader = ends(capacity=1, max_size=SIZE, memory=SIZE + 64)
    writer.send(b"x" * size)
    view = reader.recv().data
    reader.close()
    with shmq.Reader(name) as other:
        for _ in range(200):  # through every slot
            other.recv(0).ack()
            writer.send(b"y" * size, 0)
    assert view == b"x" * size


def test_a_forwarded_message_stays_whole_if_its_reader_closes(ends, new_name, in_thread, wait_for):
    writer, reader = ends()
    writer.send(b"hello")
    message, onward = reader.recv(), new_name()
    with shmq.Writer(onward, create=shmq.Config(capacity=1)) as out, shmq.Reader(onward) as end:
        out.send(b"first")
        sending = in_thread(out.send, message.data)
        wait_for(lambda: any(p.waiting == "capacity" for p in shmq.stat(onward).participants))
        reader.close()
        assert [bytes(end.recv(60)) for _ in range(2)] == [b"first", b"hello"]
        sending.result(60)


@every_derived
def test_a_commit_is_refused_while_the_bytes_can_be_written(ends, derive):
    writer, reader = ends()
    reservation = writer.reserve(SIZE)
    derived = derive(reservation.data)
    with pytest.raises(BufferError):
        reservation.commit()
    derived[0] = 7
    del derived
    reservation.commit()
    assert reader.recv(0).data[0] == 7


@every_derived
def test_a_canceled_reservation_is_kept_while_it_can_be_written(ends, name, derive):
    writer, _ = ends()
    with pytest.raises(KeyError), writer.reserve(SIZE) as reservation:
        derived = derive(reservation.data)
        raise KeyError
    assert shmq.stat(name).reserved == 1
    del derived
    assert shmq.stat(name).reserved == 0


@every_derived
def test_writing_after_the_writer_closed_reaches_no_message(ends, name, derive):
    writer, reader = ends(max_size=SIZE, memory=SIZE + 64)
    derived = derive(writer.reserve(SIZE).data)
    writer.close()
    with shmq.Writer(name) as other:
        other.send(b"x" * SIZE, timeout=0)
    derived[SIZE // 2] = 7
    assert reader.recv().data == b"x" * SIZE


def test_writing_while_the_writer_closes_reaches_no_message(ends, name, python, in_thread, waiting):
    _, reader = ends(max_size=4096, memory=4096)
    other = python("""
        import sys
        writer = shmq.Writer(name)
        for _ in sys.stdin:
            writer.send(b"x" * 4096)
    """)

    def scribble(derived, done):
        while not done.is_set():
            derived[:4] = b"EVIL"

    for _ in range(100):
        writer, done = shmq.Writer(name), threading.Event()
        scribbling = in_thread(scribble, writer.reserve(4096).data[:], done)
        try:
            other.stdin.write(b"\n")
            other.stdin.flush()
            waiting("memory")
            writer.close()
        finally:
            done.set()
        scribbling.result(60)
        with reader.recv(60) as message:
            assert message.data == b"x" * 4096


def test_a_reservation_may_be_dropped_while_another_thread_waits(ends, name, in_thread, waiting):
    writer, reader = ends(max_size=SIZE, memory=SIZE + 64)
    reservation = writer.reserve(SIZE)
    sending = in_thread(writer.send, bytes(SIZE))
    waiting("memory")
    del reservation
    sending.result(60)
    assert reader.recv(0).size == SIZE


def test_code_that_runs_as_a_view_dies_may_close_the_reader(ends):
    writer, reader = ends()
    writer.send_batch([b"a", b"b"])
    first, second = reader.recv_batch(2)
    watcher, view = weakref.ref(first.data, lambda _: reader.close()), second.data
    first.ack()
    assert watcher() is None and reader.closed
    with pytest.raises(ValueError):
        view[0]


def test_traffic_leaks_no_reference(ends, name):
    writer, reader = ends()
    payload = bytes(200)

    def exercise():
        writer.send(payload)
        writer.send_batch([payload])
        with writer.reserve(200) as reservation:
            reservation.data[:] = payload
        with pytest.raises(KeyError), reader.recv() as message:
            raise KeyError(message.data[:1])
        shmq.stat(name, messages=True)
        for _ in range(3):
            reader.ack_batch(reader.recv_batch(1))
        with pytest.raises(shmq.TimedOutError):
            reader.recv(0)

    def census():
        for _ in range(500):
            exercise()
        gc.collect()
        return [sys.getrefcount(x) for x in (writer, reader, payload)], sys.getallocatedblocks()

    references, blocks = census()
    references_later, blocks_later = census()
    assert references_later == references and blocks_later - blocks < 400
