"""Handles that threads share, and other interpreters."""
import threading

import pytest
import shmq


@pytest.mark.parametrize("capacity, size", [(2, 8), (2, 70_000), (0, 8)])
def test_threads_share_a_full_writer_and_an_empty_reader(ends, in_thread, capacity, size):
    writer, reader = ends(capacity=capacity)

    def send(tag):
        for number in range(200):
            writer.send(number.to_bytes(size, "little"), tag=tag)

    def receive():
        got = []
        for _ in range(200):
            with reader.recv(60) as message:
                got.append((message.id, message.tag, int.from_bytes(message.data, "little")))
        return got

    sending = [in_thread(send, tag) for tag in range(4)]
    got = sorted(sum((r.result(60) for r in [in_thread(receive) for _ in range(4)]), []))
    for tag, future in enumerate(sending):
        future.result(60)
        assert [number for _, sender, number in got if sender == tag] == list(range(200))


def test_another_thread_settles_while_one_waits(ends, name, in_thread, waiting):
    writer, reader = ends()
    writer.send_batch([b"a", b"b"])
    first, second = reader.recv_batch(2)
    result = in_thread(reader.recv)
    waiting("message")
    first.annotate("busy")
    first.ack()
    with pytest.raises(shmq.TimedOutError, match=name):
        reader.recv(0)
    with pytest.raises(shmq.TimedOutError, match=name):
        reader.recv(0.01)
    assert not result.done()
    second.nack()
    assert result.result(60).data == b"b"


def test_a_pool_acks_for_its_reader_without_waiting_for_a_slice(ends, in_thread):
    """The writer needs each ack to go on: at a slice each, this would take 200 s."""
    writer, reader = ends(max_size=1024, memory=1024)
    sending = in_thread(lambda: [writer.send(bytes(1024)) for _ in range(2000)])
    receiving = in_thread(lambda: [in_thread(reader.recv().ack) for _ in range(2000)])
    assert [ack.result(60) for ack in receiving.result(60)] == [None] * 2000
    sending.result(60)


def test_one_kind_of_wait_does_not_hold_up_another(ends, in_thread, waiting):
    writer, reader = ends(capacity=1)
    writer.send(b"held")
    held = reader.recv()
    flushing = in_thread(writer.flush)
    waiting("acks")
    sending = in_thread(lambda: [writer.send(b"") for _ in range(100)])
    for _ in range(100):
        reader.recv(60).ack()
    sending.result(60)
    assert not flushing.done()
    held.ack()
    flushing.result(60)


def test_of_threads_that_ack_one_message_one_succeeds(ends, name, in_thread, waiting):
    writer, reader = ends()
    writer.send_batch([b""] * 50)
    messages = reader.recv_batch(50)
    in_thread(reader.recv)
    waiting("message")
    together = threading.Barrier(3)
    for message in messages:
        acks = [in_thread(lambda: (together.wait(), message.ack())) for _ in range(3)]
        errors = [type(ack.exception(60)) for ack in acks]
        assert errors.count(shmq.StaleError) == 2 and type(None) in errors
    assert shmq.stat(name).acked == 50


@pytest.mark.parametrize("verb", ["close", "cancel"])
def test_every_thread_in_line_hears_of_the_end(ends, in_thread, waiting, verb):
    _, reader = ends()
    results = [in_thread(reader.recv) for _ in range(6)]
    waiting("message")
    with pytest.raises(shmq.TimedOutError):
        reader.recv(0)
    getattr(reader, verb)()
    assert all(isinstance(result.exception(60), shmq.CanceledError) for result in results)


def test_ctrl_c_interrupts_a_thread_that_stands_in_line(ends, python):
    ends()
    child = python("""
        import signal, threading, time
        reader = shmq.Reader(name)
        threading.Thread(target=reader.recv, daemon=True).start()
        while not shmq.stat(name).participants[-1].waiting:
            time.sleep(0.001)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        reader.recv()
    """)
    assert child.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")


@pytest.mark.parametrize("first", ["", "import shmq"], ids=["alone", "after the main one"])
def test_a_second_interpreter_is_refused(program, first):
    pytest.importorskip("_testcapi")
    child = program(f"""
        import _testcapi
        {first}
        _testcapi.run_in_subinterp("import shmq")
        import shmq
        try:
            shmq.Reader("missing")
        except shmq.NotFoundError:
            print("caught")
    """)
    out, err = child.communicate(timeout=60)
    assert out == b"caught\n" and b"ImportError: shmq can be imported only in the main" in err
