"""Beside a peer that is stopped in a lock, a tool waits as long as it was told to."""
import mmap
import signal
import struct
import subprocess
import time

import pytest

LONGER_THAN_PATIENCE = 2.5  # seconds; a call that takes no timeout gives a lock one
LIMITER_LOCK = 128  # its offset


@pytest.fixture
def stall_channel(run, hold, name):
    """Returns what ends the stall."""
    run("shmq-send", name, "--create", "queued")
    return lambda: hold(name, "lock", "-").kill


@pytest.fixture
def stall_topic(run, stall_channel, name):
    run("shmq-topic", "subscribe", name, name, "--create")
    return stall_channel


@pytest.fixture
def stall_limiter(spawn, name):
    """A --containers lock is its holder's serial number, and the first to attach draws 1."""
    def stall():
        holder = spawn("shmq-limit", name, "--slots", 2, "--containers", "--",
                       "sh", "-c", "echo; exec cat")
        holder.stdout.readline()
        with open(f"/dev/shm/shmq-limit.{name}", "r+b") as file:
            with mmap.mmap(file.fileno(), 0) as memory:
                struct.pack_into("=Q", memory, LIMITER_LOCK, 1)
        return holder.stdin.close

    return stall


TOOLS = {
    "send": ("stall_channel", "shmq-send NAME OPTIONS a"),
    "recv": ("stall_channel", "shmq-recv NAME OPTIONS --count 1"),
    "complete": ("stall_channel", "shmq-complete NAME OPTIONS --wait"),
    "publish": ("stall_topic", "shmq-topic publish NAME OPTIONS a"),
    "limit": ("stall_limiter", "shmq-limit NAME OPTIONS -- true"),
}


@pytest.fixture(params=TOOLS)
def stalled(request, name):
    """A tool's command line for any options, and what ends the stall that it will meet."""
    staller, line = TOOLS[request.param]
    release = request.getfixturevalue(staller)()
    return lambda options: line.replace("NAME", name).replace("OPTIONS", options).split(), release


def test_a_short_timeout_is_not_stretched_to_a_second(run, wait_for, stalled):
    command, _ = stalled

    def is_quick():
        began = time.monotonic()
        run(*command("--timeout 50ms"), code=3)
        return 0.05 <= time.monotonic() - began < 0.9

    wait_for(is_quick)  # on a loaded machine any one run may be slow


def test_a_long_timeout_is_not_cut_to_a_second(run, stalled):
    command, _ = stalled
    began = time.monotonic()
    run(*command("--timeout 1.3s"), code=3)
    assert time.monotonic() - began >= 1.3


def assert_keeps_waiting(*children):
    with pytest.raises(subprocess.TimeoutExpired):
        children[0].wait(LONGER_THAN_PATIENCE)
    assert [child.poll() for child in children] == [None] * len(children)


def test_it_goes_on_once_the_lock_is_free_and_a_signal_ends_the_wait(run, spawn, name, stalled):
    command, release = stalled
    waiter, quitter = spawn(*command("")), spawn(*command("--timeout 1m"))
    assert_keeps_waiting(waiter, quitter)
    quitter.terminate()
    assert quitter.wait(60) == 128 + signal.SIGTERM
    release()
    if "shmq-complete" in command(""):
        run("shmq-recv", name)
    assert waiter.wait(60) == 0


def test_a_sender_that_is_already_attached_keeps_its_timeout_to_complete(
        run, spawn, stat, wait_for, name, stall_channel):
    def is_quick():
        sender = spawn("shmq-send", name, "--complete", "--timeout", "200ms")
        wait_for(lambda: any(each["pid"] == sender.pid for each in stat(name)["participants"]))
        release = stall_channel()
        began = time.monotonic()
        sender.stdin.close()
        assert sender.wait(60) == 3
        took = time.monotonic() - began
        release()
        return took < 0.9

    wait_for(is_quick)  # on a loaded machine any one run may be slow


def test_a_sender_that_is_already_attached_outlasts_it_to_complete(
        run, spawn, stat, wait_for, name, stall_channel):
    sender = spawn("shmq-send", name, "--complete")
    wait_for(lambda: stat(name)["participants"])
    release = stall_channel()
    sender.stdin.close()
    assert_keeps_waiting(sender)
    release()
    assert sender.wait(60) == 0
    assert run("shmq-recv", name).stdout == b"queued\n"
