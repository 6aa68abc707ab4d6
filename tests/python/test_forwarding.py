"""Forwarding, producers, and the options of a send and of a handle."""
import asyncio
import time

import pytest
import shmq
from shmq import aio


@pytest.fixture
def output(new_name):
    with shmq.Writer(new_name(), create=shmq.Config(capacity=1)) as writer, \
            shmq.Reader(writer.name) as reader:
        yield writer, reader


def test_forwarding_sends_and_acks(ends, name, output):
    (source, reader), (writer, results) = ends(), output
    source.send_batch([b"a", b"b", b"c"])
    first, second, third = reader.recv_batch(3)
    view = first.data
    writer.forward(first, view, tag=3)
    for use in view.tobytes, lambda: writer.forward(first, b"again"):
        with pytest.raises(ValueError):
            use()
    with pytest.raises(shmq.TimedOutError):
        writer.forward(second, b"no room", timeout=0.01)
    with results.recv(0) as result:
        assert (result.data, result.tag, second.settled) == (b"a", 3, False)
    writer.forward_batch(third, [])
    writer.forward_batch(second, [b"x", b"y"])
    assert [bytes(m) for m in results.recv_batch(9)] == [b"x", b"y"]
    assert shmq.stat(name).acked == 3
    shmq.forget_forwards(writer.name)


def test_a_lost_lease_forwards_nothing(ends, name, output):
    (source, reader), (writer, _) = ends(), output
    source.send(b"a")
    message = reader.recv()
    shmq.drain(name, requeue=True, id=message.id)
    with pytest.raises(shmq.StaleError):
        writer.forward(message, b"late")
    assert message.settled and shmq.stat(writer.name).sent == 0


def test_a_result_built_in_place_is_forwarded(ends, name, output):
    (source, reader), (writer, results) = ends(), output
    source.send(b"a")
    writer.send(b"full")
    message = reader.recv()
    with writer.reserve(5000, tag=3) as reservation:
        part = reservation.data[:2]
        part[:] = b"ok"
        with pytest.raises(BufferError):
            reservation.forward(message)
        del part
        with pytest.raises(shmq.TimedOutError):
            reservation.forward(message, 2, timeout=0.01)
        assert (message.settled, len(reservation.data)) == (False, 5000)
        results.recv(0).ack()
        reservation.forward(message, 2)
        assert message.settled and reservation.settled
    with results.recv(0) as result:
        assert (result.data, result.tag) == (b"ok", 3)
    assert (shmq.stat(name).acked, shmq.stat(writer.name).sent) == (1, 2)


def test_a_reservation_that_cannot_be_forwarded_is_not_sent(ends, name, new_name, output):
    (source, reader), (writer, _) = ends(), output
    source.send(b"a")
    message = reader.recv()
    with shmq.stream.Writer(new_name(), create=shmq.stream.Config()) as stream_writer:
        with pytest.raises(shmq.InvalidError, match="only a channel's"):
            stream_writer.reserve(1).forward(message)
    shmq.drain(name, requeue=True, id=message.id)
    for reason in None, "already settled":
        with pytest.raises(shmq.StaleError, match=reason), writer.reserve(1) as reservation:
            reservation.forward(message)
    assert (shmq.stat(writer.name).sent, shmq.stat(writer.name).reserved) == (0, 0)


def test_asyncio_forwards_a_reservation(ends, name, output):
    async def main():
        async with aio.Writer(output[0].name) as writer, await writer.reserve(9) as reservation:
            reservation.data[:1] = b"A"
            forwarding = asyncio.create_task(reservation.forward(reader.recv(0), 1))
            await asyncio.sleep(0.01)
            assert not forwarding.done() and output[1].recv(0).data == b"full"
            await forwarding

    source, reader = ends()
    source.send(b"a")
    output[0].send(b"full")
    asyncio.run(asyncio.wait_for(main(), 60))
    assert output[1].recv(0).data == b"A" and shmq.stat(name).acked == 1


def test_a_pool_forwards_while_its_reader_waits(ends, name, output, in_thread):
    (source, reader), (writer, results) = ends(), output
    receiving = in_thread(lambda: [in_thread(writer.forward, m, bytes(m)) for m in reader])
    got = []
    for start in range(0, 200, 4):
        source.send_batch(b"%d" % n for n in range(start, start + 4))
        got += [(int(bytes(m)), m.ack())[0] for m in (results.recv(60) for _ in range(4))]
    source.flush(60)
    source.complete()
    assert [each.result(60) for each in receiving.result(60)] == [None] * 200
    assert sorted(got) == list(range(200))


def test_closing_the_reader_ends_a_forward(ends, output, in_thread, wait_for):
    (source, reader), (writer, _) = ends(), output
    source.send(b"a")
    writer.send(b"full")
    forwarding = in_thread(writer.forward, reader.recv(), b"b")
    wait_for(lambda: any(p.waiting for p in shmq.stat(writer.name).participants))
    reader.close()
    assert isinstance(forwarding.exception(60), shmq.CanceledError)
    with pytest.raises(shmq.TimedOutError):  # and not canceled
        writer.send(b"c", 0.001)


def test_a_producer_goes_on_from_where_it_was(ends, name):
    ends()
    with shmq.Writer(name, producer="importer") as writer:
        writer.send_batch([b"a", b"b"])
        with pytest.raises(shmq.BusyError):
            shmq.Writer(name, producer="importer")
    assert shmq.stat(name).producers == (shmq.Producer(name="importer", sequence=2, pid=0),)
    with shmq.Writer(name, producer="importer") as writer:
        assert writer.sequence == 2
    shmq.forget_producer(name, "importer")
    assert shmq.stat(name).producers == ()


def test_delay_priority_and_time_to_live(ends, name):
    writer, reader = ends()
    writer.send(b"brief", ttl=1e-9)
    writer.send(b"plain")
    writer.send(b"urgent", priority=200, ttl=600)
    writer.send(b"tomorrow", delay=86400)
    start = time.monotonic()
    with pytest.raises(shmq.InvalidError):
        writer.send(b"", ttl=0)
    with pytest.raises(shmq.InvalidError):
        writer.send(b"", priority=256)
    urgent = shmq.stat(name, messages=True).messages[2]
    assert urgent.priority == 200 and 0 < urgent.ttl < 601
    time.sleep(0.02)  # for the coarse clock to tick
    assert [bytes(reader.recv(0)) for _ in range(2)] == [b"urgent", b"plain"]
    writer.send(b"soon", delay=0.05)
    assert reader.recv(60).data == b"soon" and time.monotonic() - start >= 0.05
    assert (shmq.stat(name).outlived, shmq.stat(name).delayed) == (1, 1)


def test_a_release_uses_up_no_attempt_and_a_nack_waits(ends):
    writer, reader = ends(retry_delay=600, retry_delay_max=1200)
    writer.send(b"a")
    reader.recv().release()
    message = reader.recv(0)
    assert (message.deliveries, message.attempt) == (2, 1)
    message.nack()
    with pytest.raises(shmq.TimedOutError):
        reader.recv(0)
    assert reader.config.retry_delay_max == 1200


def test_trouble_and_spin(name):
    with shmq.Reader(name, create=shmq.Config(), spin="never") as reader:
        reader.set_trouble("no database")
        assert [p.trouble for p in shmq.stat(name).participants] == ["no database"]
        reader.set_trouble(None)
        assert [p.trouble for p in shmq.stat(name).participants] == [""]
    for kind in shmq.Reader, shmq.Writer, shmq.stream.Reader, shmq.stream.Writer:
        with pytest.raises(shmq.InvalidError, match="spin is 'adapt', 'never' or 'always'"):
            kind(name, spin="often")


def test_asyncio(name, output):
    async def main():
        async with aio.Writer(name, create=shmq.Config(), producer="p") as source, \
                aio.Reader(name) as reader, aio.Writer(output[0].name) as writer:
            await source.send(b"a")
            await source.send(b"b", priority=1)
            await writer.forward(await reader.recv(), b"B")
            waiting = asyncio.create_task(writer.forward_batch(await reader.recv(), iter([b"A"])))
            await asyncio.sleep(0.01)
            assert not waiting.done() and output[1].recv(0).data == b"B"
            await waiting
            return source.sequence, bytes(output[1].recv(0))

    assert asyncio.run(asyncio.wait_for(main(), 60)) == (2, b"A")
