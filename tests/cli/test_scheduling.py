"""Delays, priorities, times to live and the retry delay, through the tools."""
import time

import pytest


def test_higher_priorities_go_first_and_equal_ones_in_order(run, stat, name):
    run("shmq-send", name, "--create", "plain")
    run("shmq-send", name, "--priority", 1, input="low1\nlow2\n")
    run("shmq-send", name, "--priority", 255, "high", "--complete")
    assert [m["priority"] for m in stat(name, "--messages")["messages"]] == [0, 1, 1, 255]
    assert run("shmq-recv", name).stdout.split() == [b"high", b"low1", b"low2", b"plain"]


def test_a_delayed_message_waits_and_is_no_backlog(run, stat, name):
    run("shmq-send", name, "--create", "--capacity", 1, "--delay", "1h", "a", "b", "c")
    began = time.monotonic()
    run("shmq-send", name, "--delay", "200ms", "soon")
    assert run("shmq-recv", name, "--count", 1).stdout == b"soon\n"
    assert time.monotonic() - began >= 0.2
    run("shmq-stat", name, "--check", "--max-age", "100ms")
    run("shmq-send", name, "--timeout", 0, "ready")
    assert dict(queued=4, delayed=3, delayed_held=3).items() <= stat(name).items()
    text = run("shmq-stat", name, "--messages").stdout
    assert b"3 not yet due" in text and b"DUE IN" in text and b"59m5" in text
    metrics = run("shmq-stat", name, "--prometheus").stdout.decode()
    assert f'shmq_delayed_messages{{channel="{name}"}} 3\n' in metrics


def test_a_message_past_its_ttl_is_counted_and_not_delivered(run, stat, wait_for, name):
    run("shmq-send", name, "--create", "--ttl", "1h", "fresh")
    run("shmq-send", name, "--ttl", "1ms", "stale")
    run("shmq-send", name, "lasting", "--complete")
    wait_for(lambda: not any(m["ttl_seconds"] for m in stat(name, "--messages")["messages"][1:]))
    first, *_, last = stat(name, "--messages")["messages"]
    assert 3500 < first["ttl_seconds"] <= 3600 and last["ttl_seconds"] is None
    assert run("shmq-recv", name).stdout == b"fresh\nlasting\n"
    assert dict(sent=3, acked=2, outlived=1).items() <= stat(name).items()
    assert b"past their ttl 1" in run("shmq-stat", name).stdout
    assert f'outlived_total{{channel="{name}"}} 1' in run(
        "shmq-stat", name, "--prometheus").stdout.decode()


@pytest.mark.parametrize("more", [(), ("--priority", 1)])
def test_a_tag_has_64_bits(run, stat, name, more):
    run("shmq-send", name, "--create", "--tag", 2**64 - 1, *more, input="a\nb\n")
    assert [m["tag"] for m in stat(name, "--messages")["messages"]] == [str(2**64 - 1)] * 2


def test_the_retry_delay_holds_back_a_crashed_readers_message(run, stat, crash, name):
    run("shmq-send", name, "--create", "--retry-delay", "1h..2h", "a")
    crash(name, "lease", 1)
    run("shmq-recv", name, "--timeout", "50ms", code=3)
    status = stat(name, "--messages")
    assert (status["retry_delay_seconds"], status["retry_delay_max_seconds"]) == (3600, 7200)
    assert status["messages"][0]["delay_seconds"] > 3500
    assert b"doubling up to 2h" in run("shmq-stat", name).stdout
    run("shmq-create", name, "--if-missing", "--retry-delay", "60m..120m")
    assert b"retry-delay" in run("shmq-create", name, "--if-missing", "--retry-delay", "1h",
                                 code=1).stderr


@pytest.mark.parametrize("settings, size, cause", [
    (("--max-delayed", 2), 1, "max-delayed of 2"),
    (("--memory", "4k"), 1000, "their share of its memory"),
])
def test_the_bounds_on_delayed_messages_are_named(
        run, spawn, stat, wait_for, name, settings, size, cause):
    run("shmq-create", name, *settings)
    sending = ("shmq-send", name, "--delay", "1h", *["x" * size] * 3)
    assert b"2 were sent" in run(*sending, "--timeout", "10ms", code=3).stderr
    spawn(*sending)
    wait_for(lambda: any(cause in problem["text"] for problem in stat(name)["problems"]))


@pytest.mark.parametrize("line, says", [
    ("send --priority 256", "0 to 255"),
    ("send --ttl 0", "--ttl"),
    ("send --ttl 1s --delay 2s", "longer than --delay"),
    ("send --tag -1", "below 2^64"),
    ("send --tag 18446744073709551616", "below 2^64"),
    ("create --retry-delay 2s..1s", "rising range"),
    ("create --retry-delay 0..1s", "rising range"),
    ("create --retry-delay 1s..", "rising range"),
    ("create --max-delayed 0", "--max-delayed"),
])
def test_values_that_make_no_sense_are_refused(run, name, line, says):
    assert says in run("shmq", *line.split(), name, code=2).stderr.decode()


@pytest.mark.parametrize("option", ["--delay=1s", "--priority=1", "--ttl=1s", "--producer=p"])
def test_format_1_refuses_and_says_how_to_upgrade(run, stat, name, option):
    refused = run("shmq-send", name, "--create", "--segment-format", 1, option, "a", code=1)
    assert b"format 1" in refused.stderr and b"shmq-restore" in refused.stderr
    assert stat(name)["sent"] == 0
