"""Stream format 1, as generate.sh first wrote it, opens whole. Never change the fixtures."""
import json
import pathlib
import platform

import pytest
from test_fixtures import assert_covers, own, records, shmq, stat

FIXTURES = pathlib.Path(__file__).with_name("stream-1")
STATUSES = json.loads((FIXTURES / "stat.json").read_text())
MIXED_SIZES = {**dict.fromkeys(range(1, 21), 300), 21: 0, 22: 64, 23: 65, 24: 1000, 25: 10, 26: 2}


@pytest.fixture(autouse=True)
def restored():
    if platform.machine() != "x86_64":
        pytest.skip("the fixtures hold x86-64's mutexes")
    copies = {pathlib.Path(f"/dev/shm/shmq-stream.{own(file.suffix[1:])}"): file
              for file in FIXTURES.glob("shmq*")}
    for copy, file in copies.items():
        copy.touch(0o600)
        copy.write_bytes(file.read_bytes())
    yield
    for copy in copies:
        copy.unlink()


def receive(name, *options, code=0):
    return shmq("stream", "recv", own(name), "--format=len32", "--timeout=10", *options, code=code)


def without_ages(value):
    """And without the subscriptions' names, which this run's copies keep as they are."""
    if isinstance(value, list):
        return [without_ages(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without_ages(item) for key, item in value.items()
            if not key.endswith("_seconds") and key != "name"}


@pytest.mark.parametrize("then", STATUSES, ids=lambda status: status["name"])
def test_stat_says_what_it_said_then(then):
    now = stat(then["name"])
    assert_covers(now, without_ages(then), then["name"])
    assert [s["name"] for s in now["subscriptions"]] == [s["name"] for s in then["subscriptions"]]


def test_each_subscription_resumes_where_it_was():
    oldest = stat("mixed")["oldest_id"]
    assert 1 < oldest < 21
    shmq("stream", "send", own("mixed"), "--timeout=10", "--complete", input=bytes([26, 27]))
    oldest = stat("mixed")["oldest_id"]

    block = receive("mixed", "block")
    assert block.stdout == records(MIXED_SIZES, *range(21, 27))
    assert b"resuming" in block.stderr
    skip = receive("mixed", "skip")
    assert skip.stdout == records(MIXED_SIZES, *range(oldest, 27))
    assert b"missed %d messages" % (oldest - 1) in skip.stderr
    assert receive("mixed", "latest").stdout == records(MIXED_SIZES, 26)


def test_the_dead_hold_no_room():
    shmq("stream", "seek", own("mixed"), "block", "next")
    for _ in range(4):
        shmq("stream", "send", own("mixed"), *["x" * 1000] * 3, "--timeout=10")
        assert receive("mixed", "block", "--count=3").stdout.count(b"x") == 3000


@pytest.mark.parametrize("name", ["mutex-held", "token-held", "single"])
def test_the_next_writer_goes_on_after_one_that_died_in_a_send(name):
    shmq("stream", "send", own(name), "\x03\x04", "--timeout=10", "--complete")
    assert receive(name, "block").stdout == records({1: 10, 2: 200, 3: 2}, 1, 2, 3)


def test_ended_streams_give_their_ends():
    assert receive("completed", "block").stdout == records({1: 10}, 1)
    result = receive("failed", "block", code=1)
    assert result.stdout == records({1: 10}, 1) and b"out of input" in result.stderr
    result = receive("aborted", "block", code=1)
    assert result.stdout == b"" and b"called off" in result.stderr
