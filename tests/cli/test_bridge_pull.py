"""shmq-bridge pull: when entries are read and acked, restarts, claims and the dead stream."""
import glob
import os
import signal
import socket

import pytest
from bridging import end_stream, finish, lines, next_report, numbers, pull


@pytest.fixture
def puller(spawn, redis, name, stat, run, wait_for):
    """Starts a puller, and returns it once its channel has been sent `sent` messages."""

    def start(sent, *options, channel=name):
        run("shmq-create", channel, "--if-missing")
        child = spawn(*pull(redis, channel, *options))
        wait_for(lambda: stat(channel)["sent"] == sent)
        return child

    return start


def total_pending(redis):
    return sum(redis.pending("s", "g").values())


def ledgers(name):
    return glob.glob(f"/dev/shm/shmq-bridge.{name}.*")


def test_an_entry_is_acked_only_after_its_worker_has(run, redis, name, puller, hold, wait_for):
    ids = redis.add("s", numbers(3))
    puller(3)
    worker = hold(name, "lease", 1)
    assert run("shmq-recv", name, "--count", 1).stdout == b"1\n"
    wait_for(lambda: total_pending(redis) == 2)
    worker.kill()
    redis.wait_for_calls(b"eval", 2)
    assert [entry[0] for entry in redis("XPENDING", "s", "g", "-", "+", 9)] == [ids[0], ids[2]]
    assert list(redis.pending("s", "g")) == [f"{socket.gethostname()}:{name}"]
    assert sorted(run("shmq-recv", name, "--count", 2).stdout.split()) == [b"0", b"2"]
    wait_for(lambda: total_pending(redis) == 0)


def test_it_reads_only_what_there_is_room_for(run, redis, name, puller, stat, wait_for):
    redis.add("s", numbers(100))
    run("shmq-send", name, "--create", "--capacity", 10, "local", "local")
    puller(10)
    redis.wait_for_calls(b"eval", 2)
    assert total_pending(redis) == 8
    run("shmq-recv", name, "--count", 5)
    wait_for(lambda: stat(name)["queued"] == 10)
    redis.wait_for_calls(b"eval", 2)
    assert total_pending(redis) == 10


def test_memory_counts_as_room_too(run, redis, name, puller):
    payloads = [bytes([letter]) * 65536 for letter in b"abcdefghijklmnopqrst"]
    redis.add("s", payloads)
    end_stream(redis)
    run("shmq-create", name, "--memory", "256k")
    child = puller(4)
    redis.wait_for_calls(b"eval", 2)
    assert total_pending(redis) == 4
    assert run("shmq-recv", name).stdout == lines(payloads)
    finish(child)


@pytest.mark.parametrize("ballast", [("attachment", b"x" * (256 << 10)), ("", "") * 2000],
                         ids=["one large", "many small"])
def test_fields_other_than_the_payload_count_towards_the_size_of_a_read(
        run, spawn, redis, name, ballast):
    redis.pipeline(("XADD", "s", "*", "data", number, *ballast) for number in numbers(80))
    end_stream(redis)
    child = spawn(*pull(redis, name, "--create"))
    assert run("shmq-recv", name, "--wait").stdout == lines(numbers(80))
    finish(child)
    assert redis.calls(b"xreadgroup") >= 16


def test_a_large_message_in_a_slow_worker_does_not_hold_up_small_ones(
        run, redis, name, puller, hold):
    redis.add("s", [b"x" * 200_000])
    run("shmq-create", name, "--memory", "256k", "--max-size", "256k")
    puller(1)
    hold(name, "lease", 1)
    redis.add("s", numbers(3))
    assert run("shmq-recv", name, "--count", 3).stdout == lines(numbers(3))


def test_a_restart_repeats_nothing_and_learns_what_it_missed(
        run, redis, name, puller, hold, stat, wait_for):
    redis.add("s", ["acked", "dead", "drained"])
    first = puller(3)
    redis.wait_for_calls(b"eval", 1)
    first.kill()
    first.wait()
    run("shmq-recv", name, "--count", 1)
    hold(name, "dead-letter", "no good").communicate()
    run("shmq-drain", name, "--from-crashed")

    redis.add("s", ["queued"])
    second = puller(4)
    wait_for(lambda: total_pending(redis) == 1)
    redis.wait_for_calls(b"eval", 1)
    second.kill()
    second.wait()
    end_stream(redis)
    third = puller(4)
    assert run("shmq-recv", name).stdout == b"queued\n"
    finish(third)
    assert [(entry["data"], entry["reason"]) for entry in redis.entries("s:dead")] == [
        (b"dead", b"no good"), (b"drained", b"it was drained from the channel")]
    assert (total_pending(redis), stat(name)["dead"], ledgers(name)) == (0, 0, [])


def test_a_message_that_may_have_been_drained_is_delivered_again(
        run, redis, name, puller, dead_letter):
    redis.add("s", ["doubtful"])
    run("shmq-create", name, "--capacity", 1, "--spare-slots", 1)
    first = puller(1)
    redis.wait_for_calls(b"eval", 1)
    first.kill()
    first.wait()
    run("shmq-drain", name, "--all")
    for _ in range(2):  # one in each slot, which wipes out the record of that drain
        dead_letter(name, "later")
    run("shmq-drain", name, "--purge-dead")
    puller(4)
    assert run("shmq-recv", name, "--count", 1).stdout == b"doubtful\n"
    assert redis("XLEN", "s:dead") == 0


def test_after_a_reboot_its_own_pending_entries_come_first(run, spawn, redis, name, puller):
    redis.add("s", numbers(5))
    first = puller(5)
    first.kill()
    first.wait()
    run("shmq-rm", name, "--force")
    redis.add("s", numbers(5, first=5))
    end_stream(redis)
    second = spawn(*pull(redis, name, "--create", "--capacity", 2))
    assert run("shmq-recv", name, "--wait").stdout == lines(numbers(10))
    finish(second)


def test_a_puller_that_never_returns_has_its_work_finished_by_another(
        run, redis, new_name, puller):
    redis.add("s", numbers(1000))
    end_stream(redis)
    lost, survivor = new_name(), new_name()
    run("shmq-create", lost, "--capacity", 700)
    puller(700, "--claim-after", "500ms", channel=lost).kill()
    run("shmq-create", survivor, "--capacity", 16)
    child = puller(16, "--claim-after", "500ms", channel=survivor)
    assert sorted(run("shmq-recv", survivor).stdout.split()) == sorted(numbers(1000))
    finish(child)
    assert total_pending(redis) == 0


def test_a_live_puller_keeps_its_entries_however_slow_its_workers(redis, new_name, puller, stat):
    redis.add("s", numbers(3))
    slow, idle = new_name(), new_name()
    puller(3, "--claim-after", "2s", "--consumer", "slow", channel=slow)
    puller(0, "--claim-after", "2s", channel=idle)
    redis.wait_for_calls(b"xclaim", 6)
    assert (redis.pending("s", "g"), stat(idle)["sent"]) == ({"slow": 3}, 0)


def test_claiming_follows_the_cursor_past_entries_that_are_fresh(run, redis, name, puller):
    ids = redis.add("s", numbers(2000))
    redis("XGROUP", "CREATE", "s", "g", 0)
    redis("XREADGROUP", "GROUP", "g", "other", "STREAMS", "s", ">")
    redis("XCLAIM", "s", "g", "other", 0, ids[-1], "IDLE", 7200000, "JUSTID")
    puller(1, "--claim-after", "1h")
    assert run("shmq-recv", name, "--count", 1).stdout == b"1999\n"


def test_what_cannot_be_delivered_goes_to_the_dead_stream(run, redis, name, puller):
    redis("XADD", "s", "1-1", "body", "x" * 101, "colour", "red")
    redis("XADD", "s", "1-2", "data", "in the wrong field")
    redis("XADD", "s", "1-3", "colour", "blue", "body", "fine")
    end_stream(redis)
    run("shmq-create", name, "--max-size", 100)
    child = puller(1, "--field", "body", "--consumer", "me")
    assert run("shmq-recv", name).stdout == b"fine\n"
    assert finish(child).count("s:dead") == 1
    large, fieldless = redis.entries("s:dead")
    assert b"101 bytes" in large.pop("reason") and b'no field "body"' in fieldless["reason"]
    assert large == dict(body=b"x" * 101, colour=b"red", entry=b"1-1", group=b"g", consumer=b"me")
    assert total_pending(redis) == 0


def test_only_its_own_dead_letters_are_moved(run, redis, name, puller, dead_letter, hold, stat,
                                             wait_for):
    run("shmq-create", name)
    dead_letter(name, "local", "not the bridge's")
    redis.add("s", ["poison"])
    puller(2)
    hold(name, "dead-letter", "cannot parse").communicate()
    wait_for(lambda: total_pending(redis) == 0)
    assert [entry["reason"] for entry in redis.entries("s:dead")] == [b"cannot parse"]
    assert stat(name)["dead"] == 1
    assert run("shmq-drain", name, "--purge-dead", "--print").stdout == b"local\n"


@pytest.mark.parametrize("holder", ["me", "another"])
def test_a_deleted_pending_entry_is_recorded_and_cleared(run, redis, name, puller, holder):
    ids = redis.add("s", ["deleted", "kept"])
    redis("XGROUP", "CREATE", "s", "g", 0)
    redis("XREADGROUP", "GROUP", "g", holder, "STREAMS", "s", ">")
    redis("XDEL", "s", ids[0])
    end_stream(redis)
    child = puller(1, "--consumer", "me", "--claim-after", "100ms")
    assert run("shmq-recv", name).stdout == b"kept\n"
    finish(child)
    [dead] = redis.entries("s:dead")
    assert dead["entry"] == ids[0] and b"deleted" in dead["reason"]
    assert total_pending(redis) == 0


def test_a_dead_letter_stays_if_the_stream_has_lost_its_entry(
        redis, name, puller, hold, stat, wait_for):
    ids = redis.add("s", ["the only copy"])
    puller(1)
    redis("XDEL", "s", ids[0])
    hold(name, "dead-letter", "no good").communicate()
    wait_for(lambda: redis("XLEN", "s:dead"))
    redis.wait_for_calls(b"eval", 1)
    assert stat(name)["dead"] == 1


@pytest.mark.parametrize("command", [("XGROUP", "DESTROY", "s", "g"), ("DEL", "s")])
def test_a_group_that_vanishes_is_made_again(run, redis, name, puller, command, wait_for):
    puller(0)
    wait_for(lambda: redis.calls(b"xreadgroup") > 1)
    redis(*command)
    redis.add("s", ["after"])
    assert run("shmq-recv", name, "--count", 1).stdout == b"after\n"


def test_sigterm_reads_no_more_and_waits_for_the_workers(run, redis, name, puller):
    redis.add("s", numbers(10))
    run("shmq-create", name, "--capacity", 4)
    child = puller(4, "--grace", "1m")
    child.terminate()
    assert run("shmq-recv", name, "--count", 4).stdout == lines(numbers(4))
    assert finish(child, 128 + signal.SIGTERM) == ""
    assert (total_pending(redis), ledgers(name)) == (0, [])
    assert len(redis("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">")[0][1]) == 6


def test_what_outlasts_the_grace_period_stays_pending(redis, name, puller, stat):
    redis.add("s", numbers(2))
    child = puller(2, "--grace", "50ms")
    child.terminate()
    assert "stay pending" in finish(child, 128 + signal.SIGTERM)
    assert (total_pending(redis), stat(name)["state"]) == (2, "open")


def test_an_abort_ends_it_and_acks_nothing(run, redis, name, puller):
    redis.add("s", numbers(2))
    child = puller(2)
    run("shmq-complete", name, "--abort", "--error", "out of disk")
    assert "out of disk" in finish(child, 1)
    assert (total_pending(redis), ledgers(name)) == (2, [])


def test_a_new_channel_of_the_same_name_does_not_hide_a_removal(run, redis, name, puller):
    redis.add("s", numbers(2))
    child = puller(2)
    child.send_signal(signal.SIGSTOP)
    run("shmq-rm", "--force", name)
    run("shmq-create", name)
    child.send_signal(signal.SIGCONT)
    assert "aborted" in finish(child, 1)
    assert total_pending(redis) == 2


@pytest.mark.parametrize("history", ["none", "it restarted", "a worker died with them all"])
def test_it_lets_go_of_a_channel_that_no_worker_can_reach(redis, name, puller, crash, history):
    redis.add("s", numbers(2))
    child = puller(2)
    if history == "it restarted":
        redis.wait_for_calls(b"eval", 1)
        child.kill()
        child.wait()
        child = puller(2)
        redis.wait_for_calls(b"eval", 3)
    elif history != "none":
        crash(name, "lease", 2)
    os.unlink(f"/dev/shm/shmq.{name}")
    assert "unlinked" in finish(child, 1)
    assert (total_pending(redis), ledgers(name)) == (2, [])


def test_it_goes_on_for_a_worker_that_is_attached_to_an_unlinked_channel(
        redis, name, puller, hold):
    redis.add("s", numbers(2))
    child = puller(2)
    hold(name, "lease", 1)
    os.unlink(f"/dev/shm/shmq.{name}")
    redis.wait_for_calls(b"eval", 20)  # past its first check on the workers
    assert child.poll() is None


def test_the_next_puller_clears_away_the_ledgers_of_removed_channels(run, redis, new_name, puller):
    removed, kept, running, new = (new_name() for _ in range(4))
    redis.add("s", ["x"])
    *killed, stopped = (puller(1, "--group", name, channel=name)
                        for name in (removed, kept, running))
    stopped.send_signal(signal.SIGSTOP)
    for child in killed:
        child.kill()
        child.wait()
    run("shmq-rm", "--force", removed, running)
    puller(1, channel=new)
    assert [len(ledgers(name)) for name in (removed, kept, running)] == [0, 1, 1]


def test_a_channel_completed_too_soon_is_an_error(run, redis, name, puller):
    redis.add("s", numbers(5))
    run("shmq-create", name, "--capacity", 2)
    child = puller(2)
    run("shmq-complete", name)
    assert run("shmq-recv", name).stdout == lines(numbers(2))
    assert "completed" in next_report(child)
    finish(child, 1)
    assert total_pending(redis) == 0


def test_the_same_puller_cannot_run_twice(run, redis, name, puller):
    redis.add("s", ["x"])
    puller(1)
    assert b"running already" in run(*pull(redis, name), code=1).stderr
