"""Saved files of version 1 (generate_saved.sh) restore whole. Never change the fixtures."""
import itertools
import json
import pathlib
import struct

import pytest

FIXTURES = pathlib.Path(__file__).with_name("saved-1")


@pytest.fixture
def restore(run, name, new):
    def restore_and_describe(file, *options):
        run(new / "shmq-restore", name, input=(FIXTURES / file).read_bytes())
        return json.loads(run(new / "shmq-stat", name, "--json", *options).stdout)

    return restore_and_describe


def has(record, **fields):
    return {key: record[key] for key in fields} == fields


def columns(records, *keys):
    return [tuple(record[key] for key in keys) for record in records]


def test_a_channel(restore, run, name, new):
    status = restore("channel", "--messages")
    assert has(status, capacity=9, max_size=4096, memory=65536, spare_slots=6, max_delayed=3,
               max_participants=5, max_deliveries=7, lease_seconds=7200, retry_delay_seconds=1,
               retry_delay_max_seconds=60, writers_expected=99, mode="0600", error="disk full",
               sent=10, acked=1, drained=1, writers_finished=9, forwards_remembered=1)
    assert columns(status["producers"], "name", "sequence") == [("importer", 1)]
    dead, released, empty, _, urgent, later, *_ = status["messages"]
    assert has(dead, id=3, state="dead", reason="no good", deliveries=1, attempts=1)
    assert has(released, id=4, state="queued", deliveries=1, attempts=0)
    assert has(empty, size=0, tag=str(2**64 - 1))
    assert urgent["priority"] == 9 and 7000 < urgent["ttl_seconds"] < 7200
    assert 3400 < later["delay_seconds"] < 3600
    assert run(new / "shmq-recv", name, "--count", 6).stdout.decode().splitlines() == [
        "urgent", "released", "", " ".join(map(str, range(1, 100))), "imported", "forwarded"]


def test_a_stream(restore, run, name, new):
    status = restore("stream")
    assert has(status, capacity=4, max_size=1024, memory=4096, single_writer=True,
               max_subscriptions=3, max_participants=5, sent=6, oldest_id=3)
    assert columns(status["subscriptions"], "name", "slow", "position", "missed") == [
        ("archive", "block", 5, 0), ("screen", "skip", 4, 2)]
    assert run(new / "shmq-stream", "recv", name, "screen").stdout == b"4\n5\n6\n"


def test_the_blocks_are_as_the_manual_says():
    file = (FIXTURES / "stream").read_bytes()
    length, = struct.unpack_from("<I", file, 12)
    summed = file[12:16 + length] + bytes(-length % 4)

    def checksum(data):
        series, sums = struct.unpack(f"<{len(data) // 4}I", data), []
        for _ in range(4):
            series = list(itertools.accumulate(series))
            sums.append(series[-1] % 2**64)
        return struct.pack("<4Q", *sums)

    assert file == (b"shmqsave\1\0\0\0" + file[12:16 + length] + checksum(summed) +
                    bytes(4) + checksum(summed + bytes(4)))
