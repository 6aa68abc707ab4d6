"""Streams."""
import asyncio
import os
import signal

import numpy
import pytest
import shmq
from shmq import aio, stream


@pytest.fixture
def writer(name):
    with stream.Writer(name, create=stream.Config(capacity=8, max_size=1024)) as handle:
        yield handle


def texts(messages):
    return [bytes(message) for message in messages]


def test_every_subscription_reads_all_in_order(name, writer):
    stream.subscribe(name, "audit")
    with stream.Reader(name) as follower:
        writer.send(b"a", tag=7)
        writer.send_batch([b"b", b"c"])
        with writer.reserve(4) as reservation:
            reservation.data[:1] = b"d"
            reservation.commit(1)
        writer.complete()
        assert [(m.id, m.tag, bytes(m.data)) for m in follower] == [
            (1, 7, b"a"), (2, 0, b"b"), (3, 0, b"c"), (4, 0, b"d")]
    with stream.Reader(name, "audit") as reader:
        assert texts(reader.recv_batch(3)) == [b"a", b"b", b"c"]
    status = stream.stat(name)
    assert (status.sent, status.state, status.config) == (4, "draining", writer.config)
    assert [(s.name, s.slow, s.lag) for s in status.subscriptions] == [("audit", "block", 4)]


def test_an_ack_settles_all_before_it_and_takes_back_their_views(name, writer):
    with stream.Reader(name, "sub", start="next") as reader:
        writer.send_batch([b"a", b"b", b"c"])
        first, second, third = reader.recv_batch(3)
        view = first.data
        second.ack()
        assert (first.settled, second.settled, third.settled) == (True, True, False)
        for use in first.ack, first.__bytes__, view.tobytes:
            with pytest.raises(ValueError):
                use()
        with pytest.raises(KeyError), third:
            raise KeyError
        kept = numpy.frombuffer(third.data, "u1")
    assert kept.tobytes() == b"c"
    with stream.Reader(name, "sub") as reader, reader.recv() as again:
        assert (again.data, again.deliveries) == (b"c", 2)
    writer.flush(0)


@pytest.mark.parametrize("slow", ["skip", "latest"])
def test_a_reader_that_does_not_block_keeps_its_bytes_and_counts_its_gaps(name, writer, slow):
    with stream.Reader(name, slow=slow) as reader:
        writer.send(b"first")
        first = reader.recv()
        view = first.data
        for number in range(100):
            writer.send(b"%d" % number, timeout=0)
        writer.complete()
        rest = list(reader)
        assert (view, bytes(rest[-1])) == (b"first", b"99")
        assert rest[0].missed == rest[0].id - 2 == 100 - len(rest) and reader.missed == 0


def test_seeking(name, writer):
    writer.send_batch([b"a", b"b", b"c"])
    stream.subscribe(name, "sub", start="oldest")
    stream.seek(name, "sub", 3)
    with stream.Reader(name, "sub") as reader:
        last = reader.recv(0)
        reader.seek(2)
        assert last.settled and texts(reader.recv_batch(9)) == [b"b", b"c"]
        for position in 0, -1, "newest":
            with pytest.raises(shmq.InvalidError):
                reader.seek(position)
    stream.unsubscribe(name, "sub")
    with pytest.raises(shmq.NotFoundError):
        stream.Reader(name, "sub")
    with pytest.raises(shmq.InvalidError, match="slow is 'block', 'skip' or 'latest', not 'drop'"):
        stream.subscribe(name, "sub", slow="drop")


def test_a_standby_takes_over_from_a_killed_reader(name, writer, python, in_thread):
    child = python("""
        reader = shmq.stream.Reader(name, "sub", start="oldest")
        print(reader.recv().id, flush=True)
        input()
    """)
    writer.send(b"a")
    child.stdout.readline()
    with pytest.raises(shmq.BusyError):
        stream.Reader(name, "sub")
    with pytest.raises(shmq.TimedOutError):
        stream.Reader(name, "sub", wait=0.01)
    standby = in_thread(stream.Reader, name, "sub", wait=None)
    child.kill()
    with standby.result(60) as reader:
        assert reader.recv(0).deliveries == 2


def test_ctrl_c_loses_no_message_that_came_with_it(name, writer, python, wait_for):
    child = python("""
        reader = shmq.stream.Reader(name)
        try:
            reader.recv()
        except KeyboardInterrupt:
            print(bytes(reader.recv(0)).decode())
    """)
    wait_for(lambda: any(p.waiting for p in stream.stat(name).participants))
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    writer.send(b"a")
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGCONT)
    assert child.communicate(timeout=60) == (b"a\n", b"")


def test_a_failed_commit_ends_the_reservation(name, writer):
    reservation = writer.reserve(4)
    with pytest.raises(shmq.InvalidError):
        reservation.commit(5)
    assert not reservation.settled
    stream.abort(name, "enough")
    with pytest.raises(shmq.FailedError, match="enough"):
        reservation.commit()
    assert reservation.settled


def test_threads_share_both_ends(name, writer, in_thread):
    with stream.Reader(name) as reader:
        senders = [in_thread(lambda: [writer.send(b"x") for _ in range(200)]) for _ in range(3)]
        receiving = in_thread(lambda: [(m.id, m.ack())[0] for m in reader])
        for sender in senders:
            sender.result(60)
        stream.complete(name)
        assert receiving.result(60) == list(range(1, 601))


def test_lifecycle(name):
    with pytest.raises(TypeError, match="shmq.stream.Config"):
        stream.create(name, shmq.Config())
    stream.create(name, stream.Config(single_writer=True, mode=0o640))
    assert name in stream.streams() and name not in shmq.channels()
    with stream.Writer(name) as writer:
        assert (writer.config.single_writer, writer.config.mode) == (True, 0o640)
        with pytest.raises(shmq.BusyError):
            stream.remove(name)
    stream.unlink(name)
    assert name not in stream.streams()


def test_asyncio(name):
    async def produce(writer):
        await writer.send_batch(b"%d" % n for n in range(30))
        await writer.send(b"30")
        async with await writer.reserve(2) as reservation:
            reservation.data[:] = b"31"
        await writer.flush()
        writer.complete()

    async def consume(reader):
        return [(int(bytes(message)), message.ack())[0] async for message in reader]

    async def main():
        async with aio.StreamWriter(name, create=stream.Config(capacity=4)) as writer, \
                aio.StreamReader(name) as one, aio.StreamReader(name) as two:
            return await asyncio.gather(consume(one), consume(two), produce(writer))

    assert asyncio.run(asyncio.wait_for(main(), 60))[:2] == [list(range(32))] * 2
