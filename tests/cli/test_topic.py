"""shmq-topic, and topics as shmq-stat and shmq-rm see them."""
import json
import os
import re
import signal
import struct

import pytest


@pytest.fixture
def subscribe(run, name, new_name):
    def new_subscription(*options):
        channel = new_name()
        run("shmq-topic", "subscribe", name, channel, "--create", *options)
        return channel

    return new_subscription


def test_every_subscriber_gets_every_byte_and_then_the_end(run, spawn, name, subscribe):
    data = b"".join(b"%d \xff\r\n" % n for n in range(3000)) + b"\nlast"
    readers = [spawn("shmq-recv", subscribe("--capacity", 16)) for _ in range(3)]
    said = run("shmq-topic", "publish", name, "--complete", input=data).stderr
    assert b"3002 published: 9006 delivered, 0 dropped, 0 disconnected" in said
    for reader in readers:
        assert reader.communicate(timeout=60)[0] == data + b"\n"
        assert reader.returncode == 0
    assert b"completed" in run("shmq-topic", "publish", name, "late", code=1).stderr


def test_drop_costs_only_the_slow_subscriber(run, stat, name, subscribe):
    fast, slow = (subscribe("--capacity", 1, "--slow", "drop") for _ in range(2))
    run("shmq-topic", "publish", name, "1")
    assert run("shmq-recv", fast, "--count", 1).stdout == b"1\n"
    totals = json.loads(run("shmq-topic", "publish", name, "2", "--json").stdout)
    assert totals == dict(published=1, delivered=1, dropped=1, disconnected=0, pending=0)
    assert [(s["channel"], s["dropped"]) for s in stat(name)["subscriptions"]] == [
        (fast, 0), (slow, 1)]
    run("shmq-topic", "complete", name)
    assert (run("shmq-recv", fast).stdout, run("shmq-recv", slow).stdout) == (b"2\n", b"1\n")


def test_a_disconnected_subscriber_learns_why(run, name, subscribe):
    channel = subscribe("--capacity", 1, "--slow", "disconnect")
    assert b"1 disconnected" in run("shmq-topic", "publish", name, "1", "2", "3").stderr
    result = run("shmq-recv", channel, code=1)
    assert result.stdout == b"1\n" and b"too slow" in result.stderr


def test_a_blocked_publisher_is_shown_and_ends_by_timeout_or_signal(
        run, spawn, wait_for, name, subscribe):
    channel = subscribe("--capacity", 1)
    said = run("shmq-topic", "publish", name, "1", "2", "--timeout", "20ms", code=3).stderr.decode()
    assert channel in said and "event 2 did not reach 1 subscription" in said
    publisher = spawn("shmq-topic", "publish", name, "2")
    wait_for(lambda: b"holds a publisher up" in run("shmq-stat", name).stdout)
    publisher.terminate()
    assert publisher.wait(60) == 128 + signal.SIGTERM


def test_an_idle_publisher_lets_go_of_a_channel_and_sees_the_removal(
        run, spawn, stat, wait_for, name, subscribe):
    channel = subscribe()
    publisher = spawn("shmq-topic", "publish", name, bufsize=0)
    publisher.stdin.write(b"1\n")
    run("shmq-recv", channel, "--count", 1)
    run("shmq-topic", "unsubscribe", name, channel)
    wait_for(lambda: not stat(channel)["participants"])
    assert stat(channel)["state"] == "open"
    assert b"--force" in run("shmq-topic", "rm", name, code=1).stderr
    run("shmq-topic", "rm", name, "--force")
    assert publisher.wait(60) == 1


def test_a_file_is_one_event(run, name, subscribe, tmp_path):
    channel = subscribe()
    (tmp_path / "event").write_bytes(b"a\nb")
    run("shmq-topic", "publish", name, "--file", tmp_path / "event", "--complete")
    assert run("shmq-recv", channel, "-0").stdout == b"a\nb\0"


def test_a_file_that_is_missing_creates_no_topic(run, name, tmp_path):
    said = run("shmq-topic", "publish", name, "--create", "--file", tmp_path / "no", code=1).stderr
    assert b"cannot read" in said
    run("shmq-stat", "--kind", "topic", name, code=1)


def test_an_event_that_times_out_is_not_published_again(run, stat, name, subscribe):
    roomy = subscribe()
    subscribe("--capacity", 1)
    run("shmq-topic", "publish", name, "--timeout", "20ms", input="1\n2\n3\n", code=3)
    assert stat(roomy)["sent"] == 2


def test_an_empty_file_is_an_event_too(run, name, subscribe):
    channel = subscribe()
    run("shmq-topic", "publish", name, "--file", "-", "--complete")
    assert run("shmq-recv", channel, "-0").stdout == b"\0"


@pytest.mark.parametrize("options, start", [
    ((), b""), (("--file", "-"), b""), (("--format", "len32"), struct.pack("<I", 1 << 29))])
def test_an_unfinished_record_is_refused_at_the_least_blocking_size(
        spawn, name, subscribe, options, start):
    subscribe("--max-size", "100", "--slow", "drop")
    subscribe("--max-size", "1M")
    strictest = subscribe("--max-size", "8k")
    publisher = spawn("shmq-topic", "publish", name, *options, bufsize=0)
    publisher.stdin.write(start + b"x" * 8193)
    assert publisher.wait(60) == 1
    said = publisher.stderr.read().decode()
    assert f'over 8192 bytes, the max-size of subscription "{strictest}"' in said


@pytest.mark.parametrize("framing", ["line", "len32"])
def test_a_record_that_nobody_can_take_is_dropped_and_the_rest_go_on(run, name, subscribe, framing):
    def framed(*records):
        return b"".join(r + b"\n" if framing == "line" else struct.pack("<I", len(r)) + r
                        for r in records)

    small, large = (subscribe("--max-size", size, "--slow", "drop") for size in ["100", "300k"])
    fits, too_big = b"f" * (300 << 10), b"t" * (3 << 20)
    said = run("shmq-topic", "publish", name, "--format", framing, "--complete",
               input=framed(b"a", too_big, fits, too_big, b"z")).stderr
    assert b"5 published: 5 delivered, 5 dropped" in said
    assert run("shmq-recv", small, "--format", framing).stdout == framed(b"a", b"z")
    assert run("shmq-recv", large, "--format", framing).stdout == framed(b"a", fits, b"z")


def test_an_endless_line_that_nobody_can_take_is_not_kept(spawn, name, subscribe):
    subscribe("--slow", "drop")
    with open("/dev/zero", "rb") as zeros:
        publisher = spawn("shmq-topic", "publish", name, stdin=zeros)
    assert b"over 1G" in publisher.stderr.read()
    _, status, usage = os.wait4(publisher.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1
    assert usage.ru_maxrss < 256 << 10


def test_stat_shows_a_topic_in_every_view(run, stat, name, subscribe):
    channel = subscribe("--slow", "drop")
    run("shmq-topic", "publish", name, "1")
    run("shmq-topic", "complete", name, "--error", "broke\x1b[2J")
    shown = stat(name)
    assert (shown["kind"], shown["state"], shown["published"]) == ("topic", "failed", 1)
    assert shown in json.loads(run("shmq-stat", "--json").stdout)
    detail = run("shmq-stat", name).stdout.decode()
    assert channel in detail and "broke" in detail and "\x1b" not in detail
    rows = [line.split() for line in run("shmq-stat").stdout.decode().splitlines()]
    assert [name, "failed", "1", "1", "0", "0"] in rows
    metric = f'shmq_topic_published_total{{topic="{name}"}} 1\n'
    assert metric in run("shmq-stat", name, "--prometheus").stdout.decode()


def test_one_name_may_be_of_every_kind(run, stat, name):
    run("shmq-create", name)
    run("shmq-topic", "create", name, "--mode", "0640")
    run("shmq-limit", name, "--slots", 1, "--", "true")
    run("shmq-topic", "create", name, code=1)
    run("shmq-topic", "create", name, "--if-missing")
    assert stat(name, "--kind", "topic")["mode"] == "0640"
    run("shmq-rm", "--kind", "topic", name)
    run("shmq-stat", "--kind", "topic", name, code=1)
    for kind in ["channel", "limiter"]:
        assert stat(name)["kind"] == kind
        run("shmq-rm", name)
    assert b"no such" in run("shmq-rm", name, code=1).stderr


def test_subscribe_takes_every_setting_that_the_help_lists(run, stat, name, subscribe):
    listed = run("shmq-topic", "--help").stdout.decode().split("Settings for a new channel")[1]
    settings = re.findall(r"^ +(--[a-z-]+)( [^ ]+)?", listed.split("\n\n")[0], re.MULTILINE)
    values = {"--full": "wait", "--mode": "0600", "--group": os.getgid(), "--lease": "1s",
              "--retry-delay": "1s", "--segment-format": 1}
    assert len(settings) > 10
    for option, takes_value in settings:
        given = [option, values.get(option, 64)] if takes_value else [option]
        refusal = run("shmq-topic", "subscribe", name, name, *given, code=2).stderr
        assert b"needs --create" in refusal
    status = stat(subscribe("--retry-delay", "2s", "--max-delayed", 7))
    assert (status["retry_delay_seconds"], status["max_delayed"]) == (2, 7)


def test_rm_takes_several_topics_and_goes_on_after_a_missing_one(run, own_directory):
    for topic in "ab":
        run("shmq-topic", "create", topic)
    assert b"lists the topics" in run("shmq-topic", "rm", "a", "missing", "b", code=1).stderr
    assert list(own_directory.iterdir()) == []


def test_a_damaged_topic_is_named_and_can_be_removed(run, name):
    with open(f"/dev/shm/shmq-topic.{name}", "wb") as file:
        file.write(b"junk" * 100)
    for command in [["stat", name], ["stat", name, "--json"], ["topic", "publish", name, "1"]]:
        assert b"not a shmq topic" in run("shmq", *command, code=1).stderr
    assert name in run("shmq-stat").stdout.decode()
    run("shmq-rm", name, code=1)
    run("shmq-rm", name, "--force")


@pytest.mark.parametrize("line, code, says", [
    ("frob NAME", 2, 'unknown action "frob"'),
    ("publish", 2, "too few"),
    ("subscribe NAME", 2, "TOPIC CHANNEL"),
    ("create NAME extra", 2, '"extra"'),
    ("create a/b", 2, "a name is"),
    ("create NAME --slow drop", 2, "--slow is no option of create"),
    ("subscribe NAME NAME --slow never", 2, "block|drop|disconnect"),
    ("subscribe NAME NAME --capacity 1", 2, "needs --create"),
    ("publish NAME a --file b", 2, "cannot be used together"),
    ("publish NAME a", 1, "no such topic"),
    ("publish NAME a --wait=10ms", 3, "did not appear"),
])
def test_refusals_name_their_cause(run, name, line, code, says):
    assert says in run("shmq-topic", *line.replace("NAME", name).split(), code=code).stderr.decode()
