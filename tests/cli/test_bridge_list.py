"""shmq-bridge --list: the order, what is pending and when, restarts, and the end."""
import os
import signal
import struct

import pytest
from bridging import LIST_ACL, end_stream, finish, lines, next_report, numbers, pull, push


def pull_list(redis, name, *options):
    return ("shmq-bridge", "pull", redis.url, "s", name, "--list", "--create", *options)


def lengths(redis):
    return tuple(redis.pipeline([("LLEN", "s"), ("XLEN", "s:pending")]))


def test_any_client_pops_what_was_pushed_oldest_first(run, redis, name):
    payloads = [b"", b"a\0b\n%s", os.urandom(70000), *numbers(900)]
    run("shmq-send", name, "--create", "--complete", "--format", "len32",
        input=b"".join(struct.pack("<I", len(payload)) + payload for payload in payloads))
    run(*push(name, redis, "--list"))
    assert redis("RPOP", "s", 1000) == payloads
    assert redis("KEYS", "*") == [b"s:pushers"]


def test_what_any_client_pushed_is_pulled_oldest_first(run, spawn, redis, name):
    payloads = [b"same", b"same", b"", b"\0\xff", *numbers(3000)]
    redis("LPUSH", "s", *payloads)
    end_stream(redis)
    puller = spawn(*pull_list(redis, name))
    assert run("shmq-recv", name, "--wait").stdout == lines(payloads)
    assert (finish(puller), lengths(redis)) == ("", (0, 0))


def test_an_item_is_pending_until_its_worker_acks_it(run, spawn, redis, name, hold, wait_for):
    redis("LPUSH", "s", "same", "same", "same", "last")
    run("shmq-create", name, "--capacity", 2)
    spawn(*pull_list(redis, name))
    wait_for(lambda: lengths(redis) == (2, 2))
    worker = hold(name, "lease", 1)
    run("shmq-recv", name, "--count", 3)
    wait_for(lambda: lengths(redis) == (0, 1))
    worker.kill()
    assert run("shmq-recv", name, "--count", 1).stdout == b"same\n"
    wait_for(lambda: lengths(redis) == (0, 0))


def test_an_idle_puller_waits_in_redis_and_keeps_the_order(run, spawn, redis, name, wait_for):
    spawn(*pull_list(redis, name))
    redis.wait_for_calls(b"blmove", 2)
    assert redis.calls(b"xreadgroup") <= redis.calls(b"blmove") + 2
    wait_for(lambda: b"blocked_clients:1" in redis("INFO", "clients"))
    redis("LPUSH", "s", "a", "b", "c")
    assert run("shmq-recv", name, "--count", 3).stdout == b"a\nb\nc\n"


def test_a_restart_repeats_nothing(run, spawn, redis, name, stat, wait_for):
    redis("LPUSH", "s", "same", "same", "other")
    run("shmq-create", name)
    first = spawn(*pull_list(redis, name))
    wait_for(lambda: stat(name)["sent"] == 3)
    redis.wait_for_calls(b"hvals", 1)
    first.kill()
    first.wait()
    run("shmq-recv", name, "--count", 1)
    end_stream(redis)
    second = spawn(*pull_list(redis, name))
    assert run("shmq-recv", name).stdout == b"same\nother\n"
    assert (finish(second), lengths(redis)) == ("", (0, 0))


def test_a_dead_pullers_items_are_taken_back(run, spawn, redis, new_name, wait_for):
    redis("LPUSH", "s", *numbers(100))
    end_stream(redis)
    lost, survivor = new_name(), new_name()
    first = spawn(*pull_list(redis, lost, "--capacity", 60, "--claim-after", "200ms"))
    wait_for(lambda: lengths(redis) == (40, 60))
    first.kill()
    second = spawn(*pull_list(redis, survivor, "--claim-after", "200ms"))
    assert sorted(run("shmq-recv", survivor, "--wait").stdout.split()) == sorted(numbers(100))
    assert (finish(second), lengths(redis)) == ("", (0, 0))


def test_items_that_a_dead_puller_moved_and_never_read_come_first(run, spawn, redis, name):
    redis.add("s:pending", ["moved"])
    redis("LPUSH", "s", "next")
    end_stream(redis)
    puller = spawn(*pull_list(redis, name))
    assert run("shmq-recv", name, "--wait").stdout == b"moved\nnext\n"
    assert (finish(puller), lengths(redis)) == ("", (0, 0))


def test_the_backlog_holds_the_pusher_up_and_the_end_crosses(run, spawn, redis, new_name):
    redis("ACL", "SETUSER", "alice", "on", ">secret", *LIST_ACL)
    redis.url = f"unix://alice:secret@{redis.path}"
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", "--complete", input=lines(numbers(100)))
    pusher = spawn(*push(source, redis, "--list", "--max-backlog", 10))
    assert "--max-backlog 10" in next_report(pusher)
    assert redis("LLEN", "s") == 10
    puller = spawn(*pull_list(redis, sink))
    assert run("shmq-recv", sink, "--wait").stdout == lines(numbers(100))
    assert finish(pusher) + finish(puller) == ""


@pytest.mark.parametrize("forbidden", ["-ltrim", "-xadd"])
def test_a_forbidden_move_leaves_the_list_as_it_was(run, redis, name, forbidden):
    redis("ACL", "SETUSER", "alice", "on", ">secret", *LIST_ACL, forbidden)
    redis.url = f"unix://alice:secret@{redis.path}"
    redis("LPUSH", "s", "a")
    run(*pull_list(redis, name), code=1)
    assert lengths(redis) == (1, 0)


def test_a_full_redis_still_has_its_list_emptied(run, spawn, redis, name, wait_for):
    redis("LPUSH", "s", *numbers(50))
    redis("CONFIG", "SET", "maxmemory", 1)
    puller = spawn(*pull_list(redis, name))
    assert run("shmq-recv", name, "--wait", "--count", 50).stdout == lines(numbers(50))
    wait_for(lambda: lengths(redis) == (0, 0))
    redis.wait_for_calls(b"xreadgroup", 3)
    puller.terminate()
    assert finish(puller, 128 + signal.SIGTERM) == ""


def test_a_stream_is_not_taken_for_a_list_nor_a_list_for_a_stream(run, redis, name):
    run("shmq-send", name, "--create", "a")
    for make, options, says in [(("XADD", "s", "*", "a", "b"), ["--list"], b"a stream, not a list"),
                                (("LPUSH", "s", "a"), [], b"a list, not a stream")]:
        redis.pipeline([("FLUSHALL",), make])
        for command in (push(name, redis, *options), pull(redis, name, *options)):
            assert says in run(*command, code=1).stderr
