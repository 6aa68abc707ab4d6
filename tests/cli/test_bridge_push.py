"""shmq-bridge push: what reaches the stream, what is acked, back-pressure and trimming."""
import os
import signal
import struct

import pytest
from bridging import finish, lines, next_report, numbers, push


def read_group(redis, group, count):
    reply = redis("XREADGROUP", "GROUP", group, "c", "COUNT", count, "STREAMS", "s", ">")
    return [entry_id for entry_id, _ in reply[0][1]] if reply else []


def test_any_bytes_arrive_in_order_and_are_acked(run, redis, name, stat):
    payloads = [b"", bytes(range(256)), b"\r\n*1\r\n%s", b"x" * (1 << 20), *numbers(2000)]
    framed = b"".join(struct.pack("<I", len(payload)) + payload for payload in payloads)
    run("shmq-send", name, "--create", "--capacity", 4096, "--format", "len32", "--complete",
        input=framed)
    assert run("shmq", "bridge", *push(name, redis)[1:]).stderr == b""
    assert redis.payloads("s") == payloads
    assert stat(name)["acked"] == len(payloads)
    assert redis("HVALS", "s:pushers") == [b"done"]


def test_a_recreated_channel_has_new_origins(run, redis, name):
    for _ in range(2):
        run("shmq-send", name, "--create", "--complete", "same")
        run(*push(name, redis))
        run("shmq-rm", name)
    first, second = (entry["origin"] for entry in redis.entries("s"))
    assert first != second and first.endswith(b":1") and second.endswith(b":1")


def test_it_stops_at_the_backlog_and_trims_only_what_every_group_acked(
        run, spawn, redis, name, stat, wait_for):
    for group in ("fast", "slow"):
        redis("XGROUP", "CREATE", "s", group, 0, "MKSTREAM")
    run("shmq-send", name, "--create", input=lines(numbers(30)))
    pusher = spawn(*push(name, redis, "--max-backlog", 10))
    assert "--max-backlog 10" in next_report(pusher)
    assert (stat(name)["queued"], stat(name)["leased"]) == (20, 0)

    redis("XACK", "s", "fast", *read_group(redis, "fast", 10))
    slow = read_group(redis, "slow", 6)
    redis("XACK", "s", "slow", *slow[1:])
    redis.wait_for_calls(b"xtrim", 2)
    assert redis.payloads("s") == numbers(10)

    redis("XACK", "s", "slow", slow[0])
    wait_for(lambda: redis.payloads("s") == numbers(10, first=6))
    wait_for(lambda: stat(name)["acked"] == 16)
    assert stat(name)["queued"] == 14


def test_a_backlog_of_one_still_moves(run, spawn, redis, name, wait_for):
    redis("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    run("shmq-send", name, "--create", "--complete", input=lines(numbers(3)))
    pusher = spawn(*push(name, redis, "--max-backlog", 1))
    for _ in range(3):
        assert redis("XACK", "s", "g", *wait_for(lambda: read_group(redis, "g", 9))) == 1
    finish(pusher)


def test_a_full_backlog_does_not_hide_the_end(run, redis, name):
    run("shmq-send", name, "--create", "--complete", input=lines(numbers(5)))
    run(*push(name, redis, "--max-backlog", 5))
    assert redis("HVALS", "s:pushers") == [b"done"]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_full_backlog_does_not_hide_a_removal(run, spawn, redis, name, replaced):
    run("shmq-send", name, "--create", input=lines(numbers(9)))
    pusher = spawn(*push(name, redis, "--max-backlog", 5))
    assert "--max-backlog 5" in next_report(pusher)
    pusher.send_signal(signal.SIGSTOP)
    run("shmq-rm", "--force", name)
    if replaced:
        run("shmq-create", name)
    pusher.send_signal(signal.SIGCONT)
    assert "aborted" in finish(pusher, 1)
    assert redis("HVALS", "s:pushers")[0].startswith(b"failed: ")


def test_the_end_of_another_channel_of_its_name_does_not_lift_the_backlog(run, spawn, redis, name):
    run("shmq-send", name, "--create", input=lines(numbers(30)))
    pusher = spawn(*push(name, redis, "--max-backlog", 5))
    assert "--max-backlog 5" in next_report(pusher)
    os.unlink(f"/dev/shm/shmq.{name}")
    run("shmq-create", name)
    run("shmq-complete", name)
    redis.wait_for_calls(b"eval", 45)
    assert redis("XLEN", "s") <= 6


@pytest.mark.parametrize("options, left", [((), []), (("--no-trim",), [b"old"])])
def test_trimming_can_be_left_to_others(run, redis, name, options, left):
    redis.add("s", ["old"])
    redis("XGROUP", "CREATE", "s", "g", "$")
    run("shmq-send", name, "--create", "--complete", "new")
    run(*push(name, redis, *options))
    assert redis.payloads("s") == left + [b"new"]


@pytest.fixture
def held_up(run, spawn, redis, name, stat, wait_for):
    """Starts a pusher, and returns it once it waits for a paused Redis to confirm b"held"."""

    def start(*options):
        pusher = spawn(*push(name, redis, "--create", *options))
        wait_for(lambda: redis("HVALS", "s:pushers"))
        while True:
            redis("CLIENT", "PAUSE", 60000, "WRITE")
            run("shmq-send", name, "held")
            wait_for(lambda: b"blocked_clients:1" in redis("INFO", "clients"))
            if stat(name)["leased"]:
                return pusher
            # The pause caught it trimming instead.
            redis("CLIENT", "UNPAUSE")
            wait_for(lambda: stat(name)["acked"] == stat(name)["sent"])
            redis("XTRIM", "s", "MAXLEN", 0)

    return start


def test_a_message_is_kept_until_confirmed_and_its_repeat_has_the_same_origin(
        run, redis, name, held_up, wait_for):
    pusher = held_up()
    pusher.send_signal(signal.SIGSTOP)
    wait_for(lambda: ") T " in open(f"/proc/{pusher.pid}/stat").read())
    redis("CLIENT", "UNPAUSE")
    wait_for(lambda: redis("XLEN", "s") == 1)
    pusher.kill()
    run("shmq-complete", name)
    run(*push(name, redis))
    first, second = redis.entries("s")
    assert first == second and first["data"] == b"held" and first["origin"]


def test_a_slow_redis_does_not_cost_the_lease(redis, name, held_up, stat, wait_for):
    held_up("--lease", "1s")
    wait_for(lambda: stat(name)["oldest_lease_seconds"] > 1.5)
    redis("CLIENT", "UNPAUSE")
    wait_for(lambda: stat(name)["leased"] == 0)
    assert (stat(name)["redelivered"], redis.payloads("s")) == (0, [b"held"])


def test_sigterm_finishes_the_batch_and_leaves_the_stream_open(run, redis, name, held_up, stat):
    pusher = held_up()
    pusher.terminate()
    run("shmq-send", name, "later")
    redis("CLIENT", "UNPAUSE")
    assert finish(pusher, 128 + signal.SIGTERM) == ""
    assert (stat(name)["queued"], stat(name)["leased"]) == (1, 0)
    assert (redis.payloads("s"), redis("HVALS", "s:pushers")) == ([b"held"], [b"open"])


def test_sigterm_gives_a_silent_redis_only_the_grace_period(name, held_up, stat):
    pusher = held_up("--grace", "100ms")
    pusher.terminate()
    finish(pusher, 128 + signal.SIGTERM)
    assert (stat(name)["queued"], stat(name)["crashes"]) == (1, 0)


def test_it_tells_of_dead_letters_that_stay_behind(run, redis, name, dead_letter):
    run("shmq-create", name)
    dead_letter(name, "x")
    run("shmq-complete", name)
    assert b"1 dead letter," in run(*push(name, redis)).stderr


@pytest.fixture
def one_large_among_small(run, name):
    run("shmq-send", name, "--create", "--memory", "16M", "--max-size", "8M", "--complete",
        input=lines([*numbers(5), b"x" * (4 << 20), b"last"]))


def test_what_redis_calls_too_large_becomes_a_dead_letter(
        run, redis, name, one_large_among_small, stat):
    redis("CONFIG", "SET", "proto-max-bulk-len", "1mb")
    assert b"proto-max-bulk-len" in run(*push(name, redis)).stderr
    assert (redis.payloads("s"), stat(name)["dead"]) == ([*numbers(5), b"last"], 1)


def test_a_message_that_redis_hangs_up_on_does_not_repeat_the_others_for_ever(
        spawn, redis, name, one_large_among_small, stat, wait_for):
    redis("CONFIG", "SET", "client-query-buffer-limit", "1mb")
    pusher = spawn(*push(name, redis))
    wait_for(lambda: stat(name)["acked"] == 5)
    redis("CONFIG", "SET", "client-query-buffer-limit", "1gb")
    finish(pusher)
    assert stat(name)["acked"] == 7 and len(set(redis.payloads("s"))) == 7
