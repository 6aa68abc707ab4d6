"""Looking at whole messages, and mending one dead letter."""
import json
import os
import pathlib

import pytest

BINARY = bytes(range(256)) * 40


@pytest.fixture
def mixed(run, name, dead_letter, hold):
    """Messages 1 and 2 are dead, 3 is leased and 4 is queued."""
    run("shmq-create", name)
    dead_letter(name, "first")
    dead_letter(name, "second")
    run("shmq-send", name, "held", "x" * 5000)
    hold(name, "lease", 1)


def test_it_prints_whole_payloads_and_changes_no_byte(run, name, mixed):
    segment = pathlib.Path(os.environ.get("SHMQ_DIR", "/dev/shm"), f"shmq.{name}")
    before = segment.read_bytes()
    assert run("shmq-peek", name).stdout == b"first\nsecond\nheld\n" + b"x" * 5000 + b"\n"
    assert segment.read_bytes() == before


@pytest.mark.parametrize("options, expected", [
    (["--dead"], b"first\nsecond\n"),
    (["--id", 3], b"held\n"),
    (["--count", 1, "-0"], b"first\0"),
])
def test_options_narrow_it(run, name, mixed, options, expected):
    assert run("shmq-peek", name, *options).stdout == expected


def test_a_message_that_is_not_there_is_an_error(run, name, mixed):
    assert b"no dead letter with id 3" in run("shmq-peek", name, "--dead", "--id", 3, code=1).stderr


def test_json_is_exact_for_any_bytes(run, name, mixed):
    record = len(BINARY).to_bytes(4, "little") + BINARY
    run("shmq-send", name, "--format", "len32", input=record)
    found = [json.loads(line) for line in run("shmq-peek", name, "--json").stdout.splitlines()]
    assert [m["state"] for m in found] == ["dead", "dead", "leased", "queued", "queued"]
    assert (found[0]["text"], "hex" in found[0]) == ("first", False)
    assert bytes.fromhex(found[4]["hex"]) == BINARY


def test_json_gives_a_tag_as_a_string_as_stat_does(run, name):
    run("shmq-send", name, "--create", "--tag", 2**64 - 1, "a")
    assert json.loads(run("shmq-peek", name, "--json").stdout)["tag"] == str(2**64 - 1)


def test_killed_midway_it_has_cost_nothing(run, spawn, name, stat):
    run("shmq-send", name, "--create", input=(b"x" * 4000 + b"\n") * 200)
    peeker = spawn("shmq-peek", name)
    peeker.stdout.read(1)
    peeker.kill()
    peeker.wait()
    assert (stat(name)["queued"], stat(name)["crashes"]) == (200, 0)


def test_one_dead_letter_is_requeued_or_purged_by_id(run, name, mixed, stat):
    run("shmq-drain", name, "--requeue-dead", "--id", 2)
    assert run("shmq-peek", name, "--dead").stdout == b"first\n"
    assert b"not a dead letter" in run("shmq-drain", name, "--purge-dead", "--id", 2, code=1).stderr
    assert run("shmq-drain", name, "--purge-dead", "--id", 1, "--print").stdout == b"first\n"
    assert (stat(name)["dead"], stat(name)["queued"], stat(name)["drained"]) == (0, 2, 1)


def test_stat_shows_how_long_messages_took(run, name, stat):
    run("shmq-send", name, "--create", "a")
    run("shmq-recv", name, "--count", 1)
    for histogram in stat(name)["queue_time"], stat(name)["ack_time"]:
        assert histogram["count"] == 1
        assert histogram["sum_seconds"] <= histogram["buckets"][0]["up_to_seconds"]
    assert b"in queue  half within" in run("shmq-stat", name).stdout
    metrics = run("shmq-stat", name, "--prometheus").stdout.decode()
    assert f'shmq_ack_time_seconds_bucket{{channel="{name}",le="+Inf"}} 1\n' in metrics
