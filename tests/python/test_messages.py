"""Sending, receiving and settling."""
import array
import time

import pytest
import shmq


def take_all(reader):
    messages = reader.recv_batch(1000, timeout=0)
    payloads = [bytes(message) for message in messages]
    reader.ack_batch(messages)
    return payloads


@pytest.mark.parametrize("size", [0, 1, 128, 129, 70_000, 1 << 20])
def test_a_message_arrives_whole(ends, size):
    writer, reader = ends()
    payload = (bytes(range(251)) * (size // 251 + 1))[:size]
    writer.send(payload, tag=2**64 - 1)
    message = reader.recv()
    assert message.data == payload and bytes(message) == payload and message.data.readonly
    assert (message.id, message.tag, message.size, message.deliveries) == (1, 2**64 - 1, size, 1)
    assert 0 <= time.monotonic() - message.sent_at < 60


def test_any_contiguous_buffer_can_be_sent_and_nothing_else(ends):
    writer, reader = ends()
    for payload in bytearray(b"ab"), memoryview(b"xaby")[1:3], array.array("B", b"ab"):
        writer.send(payload)
    for payload in "text", 5, None, memoryview(b"abcd")[::2]:
        with pytest.raises((TypeError, BufferError)):
            writer.send(payload)
        with pytest.raises((TypeError, BufferError)):
            writer.send_batch([b"first", payload])
    assert take_all(reader) == [b"ab"] * 3


def test_iteration_stops_at_the_normal_end_and_acks_nothing(ends, name):
    writer, reader = ends()
    writer.send_batch(bytes([n]) for n in range(3))
    writer.complete()
    assert [bytes(message) for message in reader] == [b"\0", b"\1", b"\2"]
    with pytest.raises(shmq.ClosedError):
        reader.recv()
    reader.close()
    assert (shmq.stat(name).queued, shmq.stat(name).acked) == (3, 0)


def test_iteration_raises_at_a_failed_end(ends):
    writer, reader = ends()
    writer.send(b"a")
    writer.complete("disk on fire")
    next(reader).ack()
    with pytest.raises(shmq.FailedError, match="disk on fire"):
        list(reader)


def test_a_block_that_ends_well_acks(ends, name):
    writer, reader = ends()
    writer.send(b"a")
    with reader.recv() as message:
        assert not message.settled
    assert message.settled and shmq.stat(name).acked == 1


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("error, state, reason", [
    (KeyError("k"), "dead", "KeyError: 'k'"),
    (OSError("\udcff"), "dead", "OSError: \\udcff"),
    (Unprintable(), "dead", ""),
    (KeyboardInterrupt(), "queued", ""),
    (SystemExit(0), "queued", ""),
    (GeneratorExit(), "queued", ""),
])
def test_a_block_that_raises_never_acks(ends, name, error, state, reason):
    writer, reader = ends(max_deliveries=1)
    writer.send(b"a")
    with pytest.raises(type(error)), reader.recv():
        raise error
    [left] = shmq.stat(name, messages=True).messages
    assert left.state == state and left.reason.startswith(reason)


def test_a_blocks_exception_is_not_hidden_by_a_failure_to_nack(ends):
    writer, reader = ends()
    writer.send(b"a")
    with pytest.raises(KeyError), reader.recv():
        reader.close()
        raise KeyError


def test_settling_inside_a_block_stands(ends, name):
    writer, reader = ends()
    writer.send(b"a")
    with reader.recv() as message:
        message.dead_letter("hopeless")
    [left] = shmq.stat(name, messages=True).messages
    assert (left.state, left.reason) == ("dead", "hopeless")


def test_nack_and_release_bring_a_message_back(ends, name):
    writer, reader = ends()
    writer.send(b"a")
    reader.recv().release()
    reader.recv(0).nack()
    message = reader.recv(0)
    assert message.deliveries == 3
    message.nack("later", delay=3600)
    [left] = shmq.stat(name, messages=True).messages
    assert left.reason == "later" and 3500 < left.delay < 3601
    with pytest.raises(shmq.TimedOutError):
        reader.recv(0)


@pytest.mark.parametrize("verb", ["ack", "nack", "dead_letter", "release", "renew", "__bytes__"])
def test_a_settled_message_is_stale(ends, verb):
    writer, reader = ends()
    writer.send(b"a")
    message = reader.recv()
    message.ack()
    with pytest.raises(shmq.StaleError, match="already settled"):
        getattr(message, verb)()


def test_a_lease_that_was_taken_back_is_stale_but_readable(ends, name):
    writer, reader = ends()
    writer.send(b"a")
    message = reader.recv()
    assert shmq.drain(name, requeue=True, id=message.id).revoked == 1
    with pytest.raises(shmq.StaleError):
        message.renew()
    with pytest.raises(shmq.StaleError, match="taken back"), message:
        assert message.data == b"a"
    assert message.settled and reader.recv(0).deliveries == 2


def test_renewing_and_annotating_settle_nothing(ends, name):
    writer, reader = ends(lease=3600)
    writer.send(b"a")
    message = reader.recv()
    view = message.data
    message.renew()
    message.annotate("résumé")
    [held] = shmq.stat(name, messages=True).messages
    assert (held.state, held.reason, view) == ("leased", "résumé", b"a")


def test_a_batch_that_fails_says_how_much_went(ends):
    writer, reader = ends(capacity=2, max_size=4)
    with pytest.raises(shmq.TimedOutError) as failure:
        writer.send_batch([b"a", b"b", b"c"], timeout=0.25)
    assert failure.value.sent == 2 and take_all(reader) == [b"a", b"b"]
    with pytest.raises(shmq.TooBigError) as failure:
        writer.send_batch([b"a", b"too big"])
    assert failure.value.sent == 1 and take_all(reader) == [b"a"]


def test_a_batch_ack_goes_on_past_a_stale_message(ends, name):
    writer, reader = ends()
    writer.send_batch([b"a", b"b", b"c"], tag=7)
    batch = reader.recv_batch(2**62)
    assert [message.tag for message in batch] == [7] * 3
    with pytest.raises(TypeError):
        reader.ack_batch([*batch, b"a"])
    with shmq.Reader(name) as other, pytest.raises(shmq.InvalidError):
        other.ack_batch(batch)
    assert shmq.stat(name).acked == 0
    batch[0].ack()
    with pytest.raises(shmq.StaleError):
        reader.ack_batch(batch)
    assert shmq.stat(name).acked == 3


def test_a_wait_that_only_its_own_leases_hold_up_gives_up(ends, name, python):
    writer, reader = ends(max_deliveries=1)
    writer.send_batch([b"a", b"b"])
    python("import os; batch = shmq.Reader(name).recv_batch(2); os._exit(0)").wait(60)
    held = reader.recv(60)
    with pytest.raises(shmq.TimedOutError, match="tried alone"):
        reader.recv()
    held.ack()
    assert reader.recv().id != held.id


def test_a_reservation_is_filled_in_place(ends):
    writer, reader = ends()
    with writer.reserve(3, tag=9) as reservation:
        reservation.data[:] = b"abc"
    assert reservation.settled
    with reader.recv(0) as message:
        assert (message.data, message.tag) == (b"abc", 9)
    with writer.reserve(1000) as reservation:
        reservation.data[:2] = b"de"
        with pytest.raises(shmq.InvalidError):
            reservation.commit(1001)
        reservation.commit(2)
    assert take_all(reader) == [b"de"]
    with pytest.raises(shmq.StaleError):
        reservation.commit()


def test_a_reservation_that_is_not_committed_is_given_back(ends, name):
    writer, _ = ends()
    with pytest.raises(KeyError), writer.reserve(10):
        raise KeyError
    canceled = writer.reserve(10)
    canceled.cancel()
    writer.reserve(10)
    assert (shmq.stat(name).reserved, shmq.stat(name).sent) == (0, 0)


def test_a_commit_that_times_out_can_be_repeated(ends):
    writer, reader = ends(capacity=1)
    writer.send(b"a")
    reservation = writer.reserve(2)
    reservation.data[:] = b"bc"
    with pytest.raises(shmq.TimedOutError):
        reservation.commit(1, timeout=0)
    assert take_all(reader) == [b"a"] and reservation.data == b"bc"
    reservation.commit()
    assert take_all(reader) == [b"bc"]


@pytest.mark.parametrize("timeout", [-1, float("nan"), "1"])
def test_a_bad_timeout_is_refused(ends, timeout):
    writer, reader = ends()
    with pytest.raises((shmq.InvalidError, TypeError)):
        writer.send(b"a", timeout)
    with pytest.raises(shmq.TimedOutError):
        reader.recv(0)


@pytest.mark.parametrize("number", [-1, 2**64])
def test_a_number_out_of_range_is_refused(ends, number):
    writer, _ = ends()
    with pytest.raises(shmq.InvalidError):
        writer.send(b"a", tag=number)
    with pytest.raises(shmq.InvalidError):
        writer.reserve(number)
