"""shmq-save and shmq-restore: what they keep of a channel, and what a restore may change."""
import os

import pytest


@pytest.fixture
def move(run):
    """Saves, removes and restores under the same name."""

    def save_and_restore(name, *settings):
        saved = run("shmq-save", name, "--remove").stdout
        run("shmq-restore", name, *settings, input=saved)

    return save_and_restore


def lasting(value):
    """A status without the times that pass, and without the processes."""
    if isinstance(value, list):
        return [lasting(item) for item in value]
    if not isinstance(value, dict):
        return value
    passing = ("age_", "oldest_queued", "oldest_seconds", "newest_seconds", "lag_seconds", "delay_",
               "ttl_", "participants", "problems", "queue_time", "ack_time")
    return {key: lasting(item) for key, item in value.items() if not key.startswith(passing)}


def test_everything_is_kept(run, name, stat, dead_letter, move):
    run("shmq-create", name, "--capacity", 9, "--max-size", "64k", "--lease", "1h", "--mode",
        "0640", "--retry-delay", "1s..1m", "--max-deliveries", 7, "--single-reader")
    run("shmq-send", name, "acked")
    run("shmq-recv", name, "--count", 1)
    dead_letter(name, "poison", "it is no good")
    run("shmq-send", name, "--tag", 2**63, "tagged", "", "x" * 5000)
    run("shmq-send", name, "--priority", 9, "--ttl", "1h", "urgent")
    run("shmq-send", name, "--delay", "1h", "later")
    run("shmq-send", name, "--producer", "importer", input="p1\np2\n")
    before = stat(name, "--messages")
    move(name)
    assert lasting(stat(name, "--messages")) == lasting(before)

    run("shmq-send", name, "--producer", "importer", input="p1\np2\np3\n")
    assert run("shmq-recv", name, "--count", 7).stdout.split(b"\n") == [
        b"urgent", b"tagged", b"", b"x" * 5000, b"p1", b"p2", b"p3", b""]
    run("shmq-recv", name, "--timeout", 0, code=3)
    run("shmq-drain", name, "--requeue-dead")
    assert run("shmq-recv", name, "--count", 1).stdout == b"poison\n"


def test_a_save_changes_no_byte(run, name, hold):
    run("shmq-send", name, "--create", "a", "b")
    hold(name, "lease", 1)
    with open(f"/dev/shm/shmq.{name}", "rb") as segment:
        before = segment.read()
        run("shmq-save", name)
        segment.seek(0)
        assert segment.read() == before


@pytest.mark.parametrize("options", [[], ["--remove"]])
def test_a_lease_comes_back_as_a_redelivery(run, name, new_name, hold, stat, options):
    run("shmq-send", name, "--create", "a", "b")
    hold(name, "lease", 1)
    copy = new_name()
    run("shmq-restore", copy, input=run("shmq-save", name, *options).stdout)
    assert [(m["id"], m["state"], m["deliveries"]) for m in stat(copy, "--messages")["messages"]
            ] == [(1, "queued", 1), (2, "queued", 0)]
    assert run("shmq-recv", copy, "--count", 2).stdout == b"a\nb\n"


def test_what_crashed_processes_left_is_still_marked(run, troubled, new_name):
    copy = new_name()
    run("shmq-restore", copy, input=run("shmq-save", troubled).stdout)
    assert run("shmq-drain", copy, "--discard", "--print").stdout == b"a\n"


def test_a_save_repairs_after_a_death_in_a_lock(run, name, new_name, crash):
    run("shmq-send", name, "--create", "a")
    crash(name, "lock", "-")
    copy = new_name()
    run("shmq-restore", copy, input=run("shmq-save", name).stdout)
    assert run("shmq-recv", copy, "--count", 1).stdout == b"a\n"


@pytest.mark.parametrize("error, code", [([], 0), (["--error", "disk full"], 1)])
def test_completion_is_kept(run, name, move, error, code):
    run("shmq-send", name, "--create", "a")
    run("shmq-complete", name, *error)
    move(name)
    run("shmq-send", name, "b", code=1)
    result = run("shmq-recv", name, code=code)
    assert result.stdout == b"a\n" and (b"disk full" in result.stderr) == bool(error)


def test_the_record_of_a_forward_is_kept(run, name, new_name, hold, move, stat):
    output = new_name()
    run("shmq-send", name, "--create", "a")
    run("shmq-create", output)
    hold(name, "forward-and-keep", output)
    remembered = lasting(stat(output))
    move(output)
    assert lasting(stat(output)) == remembered


def test_settings_are_overridden(run, name, stat, move):
    run("shmq-send", name, "--create", "--capacity", 2, "--lease", "1m", "a", "b")
    move(name, "--capacity", 5000, "--max-size", "8M", "--containers")
    run("shmq-create", name, "--if-missing", "--capacity", 5000, "--max-size", "8M", "--memory",
        "32M", "--lease", "1m", "--containers")
    run("shmq-send", name, "c", "--timeout", 0)
    assert [m["id"] for m in stat(name, "--messages")["messages"]] == [1, 2, 3]


def test_ids_go_on_between_capacity_0_and_a_queue(run, name, stat, move, spawn):
    run("shmq-send", name, "--create", "a")
    run("shmq-recv", name, "--count", 1)
    move(name, "--capacity", 0)
    reader = spawn("shmq-recv", name, "--count", 1)
    run("shmq-send", name, "b")
    reader.wait()
    move(name, "--capacity", 1)
    run("shmq-send", name, "c")
    assert [m["id"] for m in stat(name, "--messages")["messages"]] == [3]


def test_format_1_is_upgraded_unless_it_is_asked_for(run, name, move, dead_letter):
    run("shmq-create", name, "--segment-format", 1)
    dead_letter(name, "poison")
    run("shmq-send", name, "a")
    move(name)
    run("shmq-create", name, "--if-missing", "--segment-format", 2)
    move(name, "--segment-format", 1)
    run("shmq-create", name, "--if-missing", "--segment-format", 1)
    assert run("shmq-drain", name, "--all", "--print").stdout == b"poison\na\n"


@pytest.mark.parametrize("settings, cause", [
    (["--capacity", 1], "capacity is 1"),
    (["--capacity", 0], "capacity is 0"),
    (["--max-size", 999], "max-size is 999"),
    (["--memory", 1500], "memory is 1500"),
    (["--max-delayed", 1], "max-delayed is 1"),
    (["--segment-format", 1], "format 1 cannot hold"),
])
def test_settings_that_cannot_hold_it_restore_nothing(run, name, new_name, settings, cause):
    run("shmq-send", name, "--create", "x" * 1000, "y" * 1000)
    run("shmq-send", name, "--delay", "1h", "a", "b")
    copy = new_name()
    result = run("shmq-restore", copy, *settings, input=run("shmq-save", name).stdout, code=1)
    assert cause.encode() in result.stderr
    assert not os.path.exists(f"/dev/shm/shmq.{copy}")


def test_a_name_that_is_taken_is_left_alone(run, name):
    run("shmq-send", name, "--create", "a")
    saved = run("shmq-save", name).stdout
    run("shmq-send", name, "b")
    assert b"already exists" in run("shmq-restore", name, input=saved, code=1).stderr
    assert run("shmq-recv", name, "--count", 2).stdout == b"a\nb\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_keeps_the_owner(run, name, move):
    run("shmq-create", name)
    os.chown(f"/dev/shm/shmq.{name}", 1234, 4321)
    move(name)
    status = os.stat(f"/dev/shm/shmq.{name}")
    assert (status.st_uid, status.st_gid) == (1234, 4321)


def test_a_stream_keeps_its_messages_and_subscriptions(run, stream, move):
    stream.do("subscribe", "archive", "--create", "--capacity", 8)
    stream.do("subscribe", "screen", "--slow", "skip")
    for first in range(1, 20, 4):
        stream.do("send", *range(first, first + 4))
        stream.do("recv", "archive", "--count", 3 if first == 17 else 4)
    stream.do("recv", "screen", "--count", 1)
    before = stream.status()
    move(stream.name)
    assert lasting(stream.status()) == lasting(before)
    stream.do("send", "21", "--complete")
    move(stream.name, "--memory", "8M")
    assert stream.do("recv", "archive").stdout == b"20\n21\n"


def test_a_smaller_stream_leaves_out_only_what_is_acked(run, stream, new_name):
    stream.do("subscribe", "archive", "--create")
    stream.do("send", *range(1, 10), "--complete")
    stream.do("recv", "archive", "--count", 6)
    saved, copy = run("shmq-save", stream.name).stdout, new_name()
    assert b"too little" in run("shmq-restore", copy, "--capacity", 2, input=saved, code=1).stderr
    run("shmq-restore", copy, "--lease", "1s", input=saved, code=2)
    run("shmq-restore", copy, "--capacity", 3, input=saved)
    assert run("shmq-stream", "recv", copy, "archive").stdout == b"7\n8\n9\n"
