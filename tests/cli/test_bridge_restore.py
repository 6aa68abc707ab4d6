"""Bridges whose channels are saved and restored, which keeps a channel's name and identity."""
import os
import signal
import struct
from pathlib import Path

import pytest
from bridging import end_stream, finish, lines, next_report, numbers, pull, push


@pytest.fixture(params=[(), ("--list",)], ids=["stream", "list"])
def kind(request):
    return request.param


@pytest.fixture
def add(redis, kind):
    return lambda payloads: redis("LPUSH", "s", *payloads) if kind else redis.add("s", payloads)


@pytest.fixture
def pending(redis, kind):
    return lambda: redis("XLEN", "s:pending") if kind else sum(redis.pending("s", "g").values())


@pytest.fixture
def resize(run, name, wait_for):
    """The bridge, if given, is held meanwhile, so that it never sees the name without a channel."""

    def is_stopped(child):
        return os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOHANG)

    def save_and_restore(*settings, bridge=None):
        saved = None
        while saved is None or saved.returncode != 0:  # it was stopped in one of the locks
            if bridge:
                bridge.send_signal(signal.SIGCONT)
                bridge.send_signal(signal.SIGSTOP)
                wait_for(lambda: is_stopped(bridge))
            saved = run("shmq-save", name, "--remove", code=None)
            assert saved.returncode == 0 or b"lock" in saved.stderr, saved.stderr
        run("shmq-restore", name, *settings, input=saved.stdout)

    return save_and_restore


def stop(puller):
    puller.terminate()
    finish(puller, 128 + signal.SIGTERM)


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_older_copy_lacks_is_delivered_again(run, spawn, redis, name, kind, add, pending,
                                                     stat, wait_for, version):
    run("shmq-create", name, "--segment-format", version)
    older = run("shmq-save", name).stdout
    add(numbers(3))
    first = spawn(*pull(redis, name, "--grace", "10ms", *kind))
    wait_for(lambda: stat(name)["sent"] == 3)
    stop(first)
    run("shmq-rm", "--force", name)
    run("shmq-restore", name, "--segment-format", version, input=older)
    run("shmq-send", name, "local")  # with the id and the slot that an entry had
    end_stream(redis)
    second = spawn(*pull(redis, name, *kind))
    assert run("shmq-recv", name).stdout == b"local\n" + lines(numbers(3))
    assert (finish(second), pending(), redis("XLEN", "s:dead")) == ("", 0, 0)


@pytest.mark.parametrize("capacity, spare", [(1000, 1000), (4, 4)], ids=["larger", "smaller"])
def test_a_resize_acks_no_unfinished_entry(run, spawn, redis, name, kind, add, pending, resize,
                                           stat, wait_for, capacity, spare):
    run("shmq-create", name, "--capacity", 100, "--spare-slots", 1)
    run("shmq-send", name, input=lines(numbers(50)))
    add([b"a", b"b"])
    first = spawn(*pull(redis, name, "--grace", "10ms", *kind))
    wait_for(lambda: stat(name)["sent"] == 52)
    stop(first)
    run("shmq-recv", name, "--count", 50)
    resize("--capacity", capacity, "--spare-slots", spare)
    second = spawn(*pull(redis, name, *kind))
    wait_for(lambda: stat(name)["sent"] == 54 or pending() < 2 or second.poll() is not None)
    assert (pending(), second.poll()) == (2, None)
    end_stream(redis)
    assert run("shmq-recv", name).stdout == b"a\nb\na\nb\n"
    assert (finish(second), pending()) == ("", 0)


@pytest.mark.parametrize("count", [0, 2])
def test_a_live_puller_makes_way_for_the_next(run, spawn, redis, name, kind, add, pending, resize,
                                              stat, wait_for, count):
    run("shmq-create", name)
    first = spawn(*pull(redis, name, *kind))
    for payload in numbers(count):
        add([payload])
    wait_for(lambda: stat(name)["sent"] == count)
    redis.wait_for_calls(b"hvals", 1)
    resize(bridge=first)
    end_stream(redis)
    first.send_signal(signal.SIGCONT)
    assert "closed to be saved" in finish(first, 1)
    assert pending() == count
    second = spawn(*pull(redis, name, *kind))
    assert run("shmq-recv", name).stdout == lines(numbers(count)) * 2
    finish(second)
    assert pending() == 0


def test_a_puller_sees_that_a_copy_has_replaced_its_channel(run, spawn, redis, name, kind, add,
                                                            pending, stat, wait_for):
    run("shmq-create", name)
    older = run("shmq-save", name).stdout
    add(numbers(2))
    puller = spawn(*pull(redis, name, *kind))
    wait_for(lambda: stat(name)["sent"] == 2)
    puller.send_signal(signal.SIGSTOP)
    os.unlink(f"/dev/shm/shmq.{name}")
    run("shmq-restore", name, input=older)
    puller.send_signal(signal.SIGCONT)
    assert "unlinked" in finish(puller, 1)
    assert pending() == 2


def test_a_resize_of_a_pushers_channel_does_not_reach_the_workers(
        run, spawn, redis, name, new_name, kind, resize, stat, wait_for):
    sink = new_name()
    run("shmq-send", name, "--create", "before")
    first = spawn(*push(name, redis, *kind))
    puller = spawn(*pull(redis, sink, "--create", *kind))
    wait_for(lambda: stat(name)["acked"] == 1)
    resize("--capacity", 5000)
    assert "closed to be saved" in finish(first, 1)
    assert redis("HVALS", "s:pushers") == [b"open"]
    run("shmq-send", name, "--complete", "after")
    run(*push(name, redis, *kind))
    assert run("shmq-recv", sink, "--wait").stdout == b"before\nafter\n"
    assert finish(puller) == ""


@pytest.mark.parametrize("is_completed", [False, True])
def test_a_pusher_with_a_full_backlog_leaves_the_end_to_the_next(
        run, spawn, redis, name, kind, resize, is_completed):
    run("shmq-send", name, "--create", input=lines(numbers(9)))
    first = spawn(*push(name, redis, "--max-backlog", 5, *kind))
    assert "--max-backlog 5" in next_report(first)
    if is_completed:
        run("shmq-complete", name)
    resize(bridge=first)
    first.send_signal(signal.SIGCONT)
    assert "closed to be saved" in finish(first, 1)
    assert redis("HVALS", "s:pushers") == [b"open"]
    run("shmq-complete", name)
    run(*push(name, redis, *kind))
    assert redis("HVALS", "s:pushers") == [b"done"]
    assert redis("LLEN" if kind else "XLEN", "s") == 9


def test_an_error_that_quotes_a_save_still_crosses(run, redis, name):
    error = 'cannot receive from "input": it was aborted: it was closed to be saved and removed'
    run("shmq-create", name)
    run("shmq-complete", name, "--error", error)
    run(*push(name, redis), code=1)
    assert redis("HVALS", "s:pushers") == [b"failed: " + error.encode()]


def test_the_ledger_of_a_channel_of_format_1_is_as_release_0_1_left_it(
        run, spawn, redis, name, stat, wait_for):
    run("shmq-create", name, "--segment-format", 1)
    redis.add("s", ["x"])
    first = spawn(*pull(redis, name, "--grace", "10ms"))
    wait_for(lambda: stat(name)["sent"] == 1)
    stop(first)
    ledger, = Path("/dev/shm").glob(f"shmq-bridge.{name}.*")
    content = ledger.read_bytes()
    assert struct.unpack_from("<Q", content) == (1,)
    assert {line[-1] for line in struct.iter_unpack("<4Q2I", content[16:])} == {0}
    run("shmq-recv", name, "--count", 1)
    end_stream(redis)
    run(*pull(redis, name))
    assert (stat(name)["sent"], redis.pending("s", "g")) == (1, {})
