"""A name that damage has made invalid stays data in every view of shmq-stat."""
import json
import re

import pytest
from metrics import parse

NAME = b"overwritten"
DAMAGE = [b'a\x1b"\\\n\xff', b"a;date", b"--force"]


def overwrite_name(folder, prefix, damage):
    segment = folder / f"{prefix}.it"
    with open(segment, "r+b") as file:
        file.seek(segment.read_bytes().index(NAME))
        file.write(damage + b"\0")


def look(run, *view):
    result = run("shmq-stat", "it", *view, code=None)
    assert b"\x1b" not in result.stdout + result.stderr
    assert result.returncode == 0 or "--check" in view
    return result.stdout.decode()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_streams_subscription(run, own_directory, damage):
    run("shmq-stream", "subscribe", "it", NAME, "--create")
    run("shmq-stream", "subscribe", "it", "intact", "--slow", "skip")
    run("shmq-stream", "send", "it", "1")
    overwrite_name(own_directory, "shmq-stream", damage)
    advised = re.findall(r"shmq-stream (?:recv|unsubscribe) it (.*?) +#", look(run))
    assert len(advised) == 2 and all(re.fullmatch(r"[\w%][\w%-]*", word) for word in advised)
    assert {s["name"] for s in json.loads(look(run, "--json"))["subscriptions"]} == {
        advised[0], "intact"}
    assert [key for key in parse(look(run, "--prometheus")) if "lag_messages" in key] == [
        'shmq_stream_lag_messages{stream="it",subscription="intact",slow="skip"}']
    look(run, "--check", "--strict")


def test_a_topics_channel(run, own_directory):
    run("shmq-topic", "subscribe", "it", NAME, "--create")
    overwrite_name(own_directory, "shmq-topic", DAMAGE[0])
    assert "a\\033" in look(run)
    assert json.loads(look(run, "--json"))["subscriptions"][0]["channel"].startswith("a\x1b")
    assert parse(look(run, "--prometheus"))['shmq_topic_subscriptions{topic="it"}'] == "1"
