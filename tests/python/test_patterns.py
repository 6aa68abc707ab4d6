"""Topics and limiters."""
import asyncio
import signal
import time

import pytest
import shmq
from shmq import aio, limit, topic

ONE = shmq.Config(capacity=1)


def received(channel, count):
    with shmq.Reader(channel) as reader:
        return [(bytes(m), m.ack())[0] for m in (reader.recv(60) for _ in range(count))]


def test_a_publish_reports_on_each_subscription(name, new_name):
    roomy, dropping, blocking = new_name(), new_name(), new_name()
    with topic.Topic(name, create=topic.Config()) as news:
        news.subscribe(roomy, create=shmq.Config(), lifetime="temporary")
        news.subscribe(dropping, create=ONE, slow="drop")
        news.subscribe(blocking, create=ONE)
        assert news.publish(b"a", tag=5) == topic.Report(delivered=3)
        with pytest.raises(shmq.TimedOutError) as error:
            news.publish(b"b", timeout=0.15)  # more than one slice
        assert error.value.report == topic.Report(delivered=1, dropped=1, pending=1)
        assert [m.tag for m in shmq.stat(roomy, messages=True).messages] == [5, 0]
        news.unsubscribe(blocking)
        status = topic.stat(name)
        assert (status.published, status.dropped) == (2, 1)
        assert {(s.channel, s.slow, s.lifetime) for s in status.subscriptions} == {
            (roomy, "block", "temporary"), (dropping, "drop", "durable")}
        news.complete("over")
        with pytest.raises(shmq.FailedError, match="over"):
            news.publish(b"c")
    assert roomy not in shmq.channels() and name in topic.topics()
    topic.remove(name)
    assert name not in topic.topics()


def test_threads_share_a_topic_and_each_event_arrives_once(name, new_name, in_thread):
    channels = new_name(), new_name()
    topic.create(name)
    with topic.Topic(name) as news:
        for channel in channels:
            news.subscribe(channel, create=ONE)
        readers = [in_thread(received, channel, 60) for channel in channels]
        for publisher in [in_thread(lambda n: [news.publish(b"%d" % n) for n in range(n, 60, 3)], n)
                          for n in range(3)]:
            publisher.result(60)
        for reader in readers:
            assert sorted(map(int, reader.result(60))) == list(range(60))


def test_asyncio_publishes_to_a_slow_subscriber(name, new_name):
    channel = new_name()

    async def main():
        async with aio.Topic(name, create=topic.Config()) as news:
            news.subscribe(channel, create=ONE)
            reading = asyncio.to_thread(received, channel, 10)
            got, *_ = await asyncio.gather(reading, *(news.publish(b"%d" % n) for n in range(11)))
            with pytest.raises(shmq.TimedOutError):
                await news.publish(b"full", 0.01)
            return got

    assert asyncio.run(main()) == [b"%d" % n for n in range(10)]


def test_threads_share_a_semaphore(name, in_thread):
    inside = []

    def enter():
        with gate.acquire():
            inside.append(1)
            time.sleep(0.001)
            most = len(inside)
            inside.pop()
        return most

    with limit.Limiter(name, create=limit.Config(slots=2)) as gate:
        assert max(each.result(60) for each in [in_thread(enter) for _ in range(40)]) <= 2
        permit = gate.acquire(2)
        for timeout in 0, 0.01:
            with pytest.raises(shmq.TimedOutError):
                gate.acquire(timeout=timeout)
        with pytest.raises(shmq.InvalidError):
            gate.acquire(3)
        in_thread(permit.release).result(60)
        permit.release()
        gate.acquire()
        assert (limit.stat(name).in_use, limit.stat(name).acquired) == (1, 43)
    assert limit.stat(name).participants == ()
    limit.remove(name)
    assert name not in limit.limiters()


def test_a_heavy_request_keeps_its_place_and_ctrl_c_ends_it(name, python, wait_for):
    with limit.Limiter(name, create=limit.Config(slots=2)) as gate, gate.acquire():
        child = python("""
            gate = shmq.limit.Limiter(name)
            try:
                gate.acquire(2)
            except KeyboardInterrupt:
                print(shmq.limit.stat(name).waiting)
        """)
        wait_for(lambda: limit.stat(name).waiting)
        with pytest.raises(shmq.TimedOutError):
            gate.acquire(timeout=0.3)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60) == (b"0\n", b"")


@pytest.mark.parametrize("verb", ["close", "cancel"])
def test_another_thread_ends_an_acquire(name, in_thread, wait_for, verb):
    limit.create(name, limit.Config(slots=1))
    with limit.Limiter(name) as holder, limit.Limiter(name) as gate, holder.acquire():
        result = in_thread(gate.acquire)
        wait_for(lambda: limit.stat(name).waiting)
        getattr(gate, verb)()
        assert isinstance(result.exception(60), shmq.CanceledError)
        with pytest.raises(shmq.CanceledError):
            gate.acquire()


def test_a_bucket_never_runs_fast(name):
    start = time.monotonic()
    with limit.Limiter(name, create=limit.Config(rate=200, burst=2)) as bucket:
        for _ in range(12):
            with bucket.acquire():
                pass
        assert time.monotonic() - start >= 0.05 and bucket.config.rate == 200


def test_a_cancelled_task_holds_no_slot(name):
    async def main():
        async with aio.Limiter(name, create=limit.Config(slots=1)) as gate:
            with await gate.acquire():
                first, second = (asyncio.create_task(gate.acquire()) for _ in range(2))
                while not limit.stat(name).waiting:
                    await asyncio.sleep(0.001)
                with pytest.raises(shmq.TimedOutError):
                    await gate.acquire(timeout=0.01)
                first.cancel()
            (await second).release()
            assert first.cancelled() and limit.stat(name).in_use == 0

    asyncio.run(asyncio.wait_for(main(), 60))
