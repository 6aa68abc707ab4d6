"""Calls."""
import asyncio
import math
import signal
import time

import pytest
import shmq
from shmq import aio, call


@pytest.fixture
def server(name):
    with call.Server(name, create=shmq.Config()) as handle:
        yield handle


@pytest.fixture
def client(name, server):
    with call.Client(name, max_calls=4, max_reply_size=1000) as handle:
        yield handle


def test_threads_share_a_client_and_a_server(name, client, server, in_thread):
    def serve():
        for request in server:
            request.reply(request.data * 2)

    def ask(word):
        return all(client.call(b"%d %d" % (word, n), 60) == b"%d %d" % (word, n) * 2
                   for n in range(100))

    servers = [in_thread(serve) for _ in range(2)]
    assert all(asking.result(60) for asking in [in_thread(ask, word) for word in range(6)])
    shmq.complete(name)
    assert [serving.result(60) for serving in servers] == [None, None]


def test_how_a_block_ends_is_how_the_call_does(client, server, in_thread):
    result = in_thread(client.call, b"")
    with pytest.raises(KeyboardInterrupt), server.recv(60):
        raise KeyboardInterrupt
    with pytest.raises(KeyError), server.recv(60) as request:
        assert (request.deliveries, request.is_call, request.deadline) == (2, True, math.inf)
        request.renew()
        raise KeyError("no such user")
    with pytest.raises(shmq.FailedError, match="KeyError: 'no such user'"):
        result.result(60)
    with pytest.raises(shmq.StaleError):
        request.reply(b"late")

    result = in_thread(client.call, b"")
    with server.recv(60):
        pass
    assert "gave no reply" in str(result.exception(60))

    result = in_thread(client.call, b"")
    with pytest.raises(shmq.TooBigError), server.recv(60) as request:
        request.reply(bytes(1001))
    assert isinstance(result.exception(60), shmq.TooBigError)


def test_a_call_that_timed_out_is_not_started(name, client, server):
    with pytest.raises(shmq.TimedOutError, match=name):
        client.call(b"", 0.01)
    with pytest.raises(shmq.TimedOutError):
        server.recv(0)


def test_a_request_outlives_its_server(client, server, python, in_thread):
    child = python("request = shmq.call.Server(name).recv(); print(flush=True); input()")
    result = in_thread(client.call, b"ping", 60)
    child.stdout.readline()
    child.kill()
    request = server.recv(60)
    assert 0 < request.deadline - time.monotonic() <= 60
    request.reply(b"pong")
    assert result.result(60) == b"pong"


def test_ctrl_c_gives_a_call_up(server, python):
    child = python("""
        client = shmq.call.Client(name)
        try:
            client.call(b"")
        except KeyboardInterrupt:
            print(flush=True)
            input()
    """)
    request = server.recv(60)
    assert request.wanted()
    child.send_signal(signal.SIGINT)
    child.stdout.readline()
    assert not request.wanted()


def test_closing_a_client_ends_every_call(client, server, in_thread):
    results = [in_thread(client.call, b"") for _ in range(6)]
    for _ in range(4):
        server.recv(60)
    client.close()
    assert all(isinstance(result.exception(60), shmq.CanceledError) for result in results)


def test_asyncio_gets_replies_out_of_order_and_may_cancel(name):
    async def main():
        async with aio.Server(name, create=shmq.Config()) as server, \
                aio.Client(name, max_calls=3) as client:
            calls = [asyncio.create_task(client.call(b"%d" % n)) for n in range(4)]
            first, second, third = [await server.recv() for _ in range(3)]
            await third.reply(b"three")
            assert await calls[2] == b"three" and not calls[0].done()
            calls[0].cancel()
            await asyncio.wait([calls[0]])
            assert not first.wanted()
            second.fail("no")
            with pytest.raises(shmq.FailedError, match="no"):
                await calls[1]
            with pytest.raises(shmq.TimedOutError):
                await client.call(b"", 0.01)
            assert (await anext(server)).data == b"3"
            client.close()
            with pytest.raises(shmq.CanceledError):
                await calls[3]

    asyncio.run(asyncio.wait_for(main(), 60))
