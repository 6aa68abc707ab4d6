"""shmq.aio."""
import asyncio
import os
import random
import signal

import pytest
import shmq
from shmq import aio


@pytest.fixture
def play(name):
    """Runs scene(writer, reader) in an event loop, on a channel with these settings."""

    def run(scene, **settings):
        async def main():
            async with aio.Writer(name, create=shmq.Config(**settings)) as writer:
                async with aio.Reader(name) as reader:
                    await asyncio.wait_for(scene(writer, reader), 60)

        asyncio.run(main())

    return run


async def until_waiting(name, what):
    while not any(p.waiting == what for p in shmq.stat(name).participants):
        await asyncio.sleep(0.001)


async def collect(reader):
    payloads = []
    async for message in reader:
        with message:
            payloads.append(bytes(message))
    return payloads


def test_many_tasks_share_both_ends_and_keep_their_order(play):
    payloads = [b"%d" % n for n in range(500)]

    async def scene(writer, reader):
        readers = asyncio.gather(*(collect(reader) for _ in range(3)))
        await asyncio.gather(*map(writer.send, payloads))
        await writer.flush()
        writer.complete()
        shares = await readers
        assert all(share and share == sorted(share, key=int) for share in shares)
        assert sorted(sum(shares, []), key=int) == payloads

    play(scene, capacity=2)


def test_a_wait_sleeps_until_another_process_sends(play, name, python, monkeypatch):
    async def scene(writer, reader):
        loop = asyncio.get_running_loop()
        add_reader, watches = loop.add_reader, []
        monkeypatch.setattr(loop, "add_reader", lambda *a: watches.append(add_reader(*a)))
        receiving = asyncio.create_task(reader.recv_batch(10))
        await until_waiting(name, "message")
        python("shmq.Writer(name).send_batch([b'a', b'b'])")
        batch = await receiving
        assert batch[0].data == b"a" and 0 < len(watches) < 10
        reader.ack_batch(batch)

    play(scene)


def test_timeouts(play):
    async def scene(writer, reader):
        first = asyncio.create_task(reader.recv())
        await asyncio.sleep(0)
        for timeout in 0, 0.02:
            with pytest.raises(shmq.TimedOutError):
                await reader.recv(timeout)
        with pytest.raises(shmq.InvalidError):
            await reader.recv(-1)
        await writer.send(b"a")
        assert (await first).data == b"a"
        await writer.send(b"b", 0)
        with pytest.raises(shmq.TimedOutError, match="full"):
            await writer.send(b"c", 0.02)

    play(scene, capacity=1)


def test_a_cancelled_call_has_done_nothing(play, name):
    async def scene(writer, reader):
        chance = random.Random(1)
        sent, received, cancelled = [], [], 0
        for n in range(1000):
            calls = [writer.send(b"%d" % n), reader.recv()]
            send, receive = tasks = [asyncio.create_task(call) for call in calls]
            for task in chance.sample(tasks, 2):
                for _ in range(chance.randrange(3)):
                    await asyncio.sleep(0)
                task.cancel()
            await asyncio.wait(tasks)
            cancelled += send.cancelled() + receive.cancelled()
            if not send.cancelled():
                sent.append(b"%d" % n)
            if not receive.cancelled():
                with receive.result() as message:
                    received.append(bytes(message))
        writer.complete()
        assert cancelled and sent and received + await collect(reader) == sent
        assert shmq.stat(name).redelivered == 0

    play(scene, capacity=2)


def test_cancelling_a_task_releases_the_message_it_was_handling(play, name):
    async def scene(writer, reader):
        working = asyncio.Event()

        async def work():
            with await reader.recv():
                working.set()
                await asyncio.Future()

        await writer.send(b"a")
        task = asyncio.create_task(work())
        await working.wait()
        task.cancel()
        await asyncio.wait([task])
        assert (await reader.recv(0)).deliveries == 2

    play(scene, max_deliveries=1)


def test_a_batch_waits_for_room_and_says_how_much_went(play, name):
    payloads = [b"%d" % n for n in range(20)]

    async def scene(writer, reader):
        with pytest.raises(shmq.TimedOutError) as failure:
            await writer.send_batch(payloads, 0.02)
        assert failure.value.sent == 3
        collecting = asyncio.create_task(collect(reader))
        await writer.send_batch(iter(payloads[3:]))
        writer.complete()
        assert await collecting == payloads

    play(scene, capacity=3)


def test_a_commit_is_not_held_up_by_a_send_that_waits_for_its_memory(play, name):
    async def scene(writer, reader):
        async with await writer.reserve(1000) as reservation:
            reservation.data[:] = b"r" * 1000
            sending = asyncio.create_task(writer.send(b"s" * 1000))
            await until_waiting(name, "memory")
        with await reader.recv() as message:
            assert message.data == b"r" * 1000
        await sending

    play(scene, max_size=1000, memory=1024)


def test_a_send_is_not_held_up_by_a_later_flush(play, name):
    async def scene(writer, reader):
        await writer.send(b"a")
        sending = asyncio.create_task(writer.send(b"b"))
        await until_waiting(name, "capacity")
        flushing = asyncio.create_task(writer.flush())
        await until_waiting(name, "acks")
        first = await reader.recv()
        await sending
        reader.ack_batch([first, await reader.recv()])
        await flushing

    play(scene, capacity=1)


def test_an_exception_sends_no_reservation(play, name):
    async def scene(writer, reader):
        with pytest.raises(KeyError):
            async with await writer.reserve(10):
                raise KeyError
        assert (shmq.stat(name).sent, shmq.stat(name).reserved) == (0, 0)

    play(scene)


@pytest.mark.parametrize("verb", ["close", "cancel"])
def test_waiting_tasks_hear_of_a_close_or_a_cancel(play, name, verb):
    async def scene(writer, reader):
        results = asyncio.gather(reader.recv(), reader.recv(), return_exceptions=True)
        await until_waiting(name, "message")
        getattr(reader, verb)()
        assert [type(result) for result in await results] == [shmq.CanceledError] * 2

    play(scene)


def test_a_signal_handler_may_close_while_the_loop_sleeps(ends, python, waiting):
    ends()
    child = python("""
        import asyncio, signal
        from shmq import aio
        reader = aio.Reader(name)
        signal.signal(signal.SIGUSR1, lambda *_: reader.close())
        asyncio.run(reader.recv())
    """)
    waiting("message")
    child.send_signal(signal.SIGUSR1)
    assert b"CanceledError" in child.communicate(timeout=60)[1].splitlines()[-1]


def test_a_forked_child_is_refused_and_leaves_its_parent_watching(play, name):
    async def scene(writer, reader):
        receiving = asyncio.create_task(reader.recv())
        await until_waiting(name, "message")
        await asyncio.sleep(0.01)
        if (pid := os.fork()) == 0:
            code = 1
            try:
                signal.alarm(60)
                with pytest.raises(shmq.ForkedError):
                    reader.recv(0).send(None)
                reader.close()
                code = 0
            finally:
                os._exit(code)
        assert os.waitpid(pid, 0)[1] == 0
        await writer.send(b"a")
        assert (await receiving).data == b"a"

    play(scene)


def test_a_call_that_gave_up_no_longer_counts_as_waiting(play, name):
    async def scene(writer, reader):
        for call in reader.recv, lambda seconds=None: writer.send(b"a", seconds):
            with pytest.raises(shmq.TimedOutError):
                await call(0.02)
            assert not any(p.waiting for p in shmq.stat(name).participants)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(call(), 0.02)
            assert not any(p.waiting for p in shmq.stat(name).participants)

    play(scene, capacity=0)


def test_a_task_that_never_has_to_wait_lets_others_run(play):
    async def scene(writer, reader):
        other = asyncio.create_task(asyncio.sleep(0.01))
        for _ in range(1_000_000):
            if other.done():
                return
            await writer.send(b"a")
        pytest.fail("the other task never ran")

    play(scene, full="drop-oldest")
