"""Both halves of the bridge together: completion, origins and tags, and other Redis clients."""
import os
import subprocess

import pytest
from bridging import end_stream, finish, lines, numbers, pull, push


def tagger():
    return os.path.join(os.environ["SHMQ_BIN"], "tests/tagger")


def test_completion_crosses_to_every_puller_of_every_group(run, spawn, redis, new_name, wait_for):
    source, sinks = new_name(), [new_name() for _ in range(3)]
    pullers = [spawn(*pull(redis, sink, "--create", "--group", group))
               for sink, group in zip(sinks, ["shared", "shared", "own"])]
    wait_for(lambda: redis("EXISTS", "s") and len(redis("XINFO", "GROUPS", "s")) == 2)
    workers = [spawn("shmq-recv", sink, "--wait") for sink in sinks]
    pusher = spawn(*push(source, redis, "--create"))
    run("shmq-send", source, "--wait", "--complete", input=lines(numbers(5000)))
    assert [finish(bridge) for bridge in [pusher, *pullers]] == [""] * 4
    one, other, whole = (worker.communicate(timeout=60)[0] for worker in workers)
    assert whole == lines(numbers(5000))
    assert sorted((one + other).split()) == sorted(numbers(5000))


@pytest.mark.parametrize("how, crosses", [((), b"a\n"), (("--abort",), b"")])
def test_an_error_crosses_in_its_own_words(run, spawn, redis, new_name, how, crosses):
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", "a")
    run("shmq-complete", source, "--error", "disk 100%s full", *how)
    assert b"disk 100%s full" in run(*push(source, redis), code=1).stderr
    puller = spawn(*pull(redis, sink, "--create"))
    worker = run("shmq-recv", sink, "--wait", code=1)
    assert worker.stdout == crosses
    assert b"completed with an error: disk 100%s full\n" in worker.stderr
    assert "disk 100%s full" in finish(puller, 1)


def test_the_end_waits_for_every_pusher(run, spawn, redis, new_name, stat, wait_for):
    early, late, last, sink = (new_name() for _ in range(4))
    run("shmq-create", sink)
    puller = spawn(*pull(redis, sink, "--pushers", 2))

    def is_still_open():
        redis.wait_for_calls(b"hvals", 3)
        return stat(sink)["state"] == "open"

    run("shmq-send", early, "--create", "--complete", "early")
    run(*push(early, redis))
    assert is_still_open()
    spawn(*push(last, redis, "--create"))
    wait_for(lambda: redis("HLEN", "s:pushers") == 2)
    run("shmq-send", late, "--create", "--complete", "late")
    run(*push(late, redis))
    assert is_still_open()
    run("shmq-send", last, "--complete", "last")
    assert run("shmq-recv", sink).stdout == b"early\nlate\nlast\n"
    finish(puller)


def test_with_no_pushers_to_wait_for_it_never_ends(run, spawn, redis, name, stat):
    redis.add("s", ["x"])
    end_stream(redis)
    spawn(*pull(redis, name, "--create", "--pushers", 0))
    run("shmq-recv", name, "--wait", "--count", 1)
    redis.wait_for_calls(b"xreadgroup", 3)
    assert stat(name)["state"] == "open"


def test_the_end_reaches_a_worker_that_acks_only_then(run, spawn, redis, name, hold, stat,
                                                      wait_for):
    redis.add("s", numbers(2))
    run("shmq-create", name)
    puller = spawn(*pull(redis, name))
    worker = hold(name, "lease", 2)
    end_stream(redis)
    wait_for(lambda: stat(name)["state"] == "draining")
    puller.kill()
    puller = spawn(*pull(redis, name))
    worker.kill()
    assert run("shmq-recv", name).stdout == lines(numbers(2))
    assert finish(puller) == ""
    assert redis.pending("s", "g") == {}


def test_a_channel_that_counts_writers_is_not_completed_for_the_others(run, redis, name, stat):
    redis("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    end_stream(redis)
    run(*pull(redis, name, "--create", "--writers", 2))
    assert stat(name)["state"] == "open"
    run("shmq-send", name, "local")
    assert run("shmq-recv", name).stdout == b"local\n"


def test_the_end_of_a_deleted_stream_is_forgotten(spawn, redis, name, stat):
    end_stream(redis)
    spawn(*pull(redis, name, "--create"))
    redis.wait_for_calls(b"hvals", 2)
    assert stat(name)["state"] == "open"


def test_tags_cross(run, spawn, redis, new_name):
    source, sink, tags = new_name(), new_name(), [b"7", b"0", b"%d" % (2**64 - 1)]
    for channel in (source, sink):
        run("shmq-create", channel)
    run(tagger(), source, *tags)
    run("shmq-complete", source)
    run(*push(source, redis))
    spawn(*pull(redis, sink))
    assert run(tagger(), sink).stdout.split() == tags


@pytest.mark.parametrize("place", ["tag", "prefix"])
def test_workers_can_tell_a_repeat_by_its_origin(run, spawn, redis, new_name, place):
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", "--complete", "x", "x")
    run(*push(source, redis))
    origin = redis.entries("s")[0]["origin"]
    redis("XADD", "s", "*", "data", "x", "origin", origin)
    foreign = [redis("XADD", "s", "*", "data", "x", "origin", "Paris") for _ in range(2)]
    run("shmq-create", sink)
    spawn(*pull(redis, sink, "--origin", place))
    seen = run(tagger() if place == "tag" else "shmq-recv", sink).stdout.splitlines()
    assert len(seen) == 5 and len(set(seen)) == 4 and seen[0] == seen[2]
    if place == "prefix":
        assert seen[2:] == [word + b" x" for word in (origin, *foreign)]


def test_redis_cli_produces_and_consumes_on_the_same_stream(run, spawn, redis, new_name):
    def cli(*words):
        return run("redis-cli", "-s", redis.path, "--raw", *words).stdout.splitlines()

    source, sink = new_name(), new_name()
    cli("XGROUP", "CREATE", "s", "cli", 0, "MKSTREAM")
    cli("XADD", "s", "*", "data", "from redis-cli")
    run("shmq-send", source, "--create", "--complete", "from shmq")
    run(*push(source, redis))
    puller = spawn(*pull(redis, sink, "--create"))
    assert run("shmq-recv", sink, "--wait").stdout == b"from redis-cli\nfrom shmq\n"
    finish(puller)
    words = cli("XREADGROUP", "GROUP", "cli", "me", "STREAMS", "s", ">")
    assert [value for field, value in zip(words, words[1:]) if field == b"data"] == [
        b"from redis-cli", b"from shmq"]


def test_both_ends_outlast_a_peer_that_is_stopped_in_a_lock(run, spawn, hold, redis, new_name):
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", "a")
    run("shmq-create", sink)
    holders = [hold(name, "lock", "-") for name in (source, sink)]
    pusher, puller = spawn(*push(source, redis)), spawn(*pull(redis, sink))
    with pytest.raises(subprocess.TimeoutExpired):
        pusher.wait(2.5)  # a call that takes no timeout gives a lock one second
    for holder in holders:
        holder.kill()
    run("shmq-complete", source)
    assert run("shmq-recv", sink).stdout == b"a\n"
    finish(pusher)
    finish(puller)
