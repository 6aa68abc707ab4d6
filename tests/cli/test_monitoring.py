"""shmq-stat --check, --prometheus and --watch."""
import fcntl
import os
import re
import signal
import struct
import termios

import pytest
from metrics import ALERTS, DOCS, needs_promtool, samples


def test_check_is_silent_up_to_its_limits(run, troubled):
    result = run("shmq-stat", troubled, "--check", "--max-queued=2", "--max-dead=1", "--max-age=1h")
    assert result.stdout + result.stderr == b""


@pytest.mark.parametrize("limit", ["--max-queued 1", "--max-dead 0", "--max-age 1ms"])
def test_check_names_the_limit_that_is_breached(run, troubled, stat, wait_for, limit):
    wait_for(lambda: stat(troubled)["oldest_queued_seconds"] > 0.001)
    assert limit.encode() in run("shmq-stat", troubled, "--check", *limit.split(), code=1).stderr


def test_check_fails_on_a_missing_or_failed_channel(run, name):
    run("shmq-stat", name, "--check", code=1)
    run("shmq-create", name)
    run("shmq-complete", name, "--error", "oops")
    assert b"oops" in run("shmq-stat", name, "--check", code=1).stderr


def test_min_readers_counts_only_readers_that_run(run, name, hold, wait_for):
    def breach(least):
        return run("shmq-stat", name, "--check", "--min-readers", least, code=None).stderr

    run("shmq-send", name, "--create", "a", "b")
    first, second = hold(name, "lease", 1), hold(name, "lease", 1)
    assert breach(2) == b"" and b"2 running readers, under --min-readers 3" in breach(3)
    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: b"1 running reader," in breach(2))
    for reader in (first, second):
        reader.kill()
        reader.wait()
    run("shmq-stat", name, "--check")
    run("shmq-stat", name, "--check", "--min-readers", 1, code=1)
    run("shmq-complete", name)
    run("shmq-recv", name)
    assert breach(1) == b""


def test_strict_allows_no_urgent_problem(run, troubled):
    errors = run("shmq-stat", troubled, "--check", "--strict", code=1).stderr
    assert all(words in errors for words in (b"crashed holding", b"dead letter", b"no reader"))
    run("shmq-drain", troubled, "--all")
    assert b"recent-crash" in run("shmq-stat", troubled, "--json").stdout
    run("shmq-stat", troubled, "--check", "--strict")
    run("shmq-complete", troubled, "--error", "oops")
    assert run("shmq-stat", troubled, "--check", "--strict", code=1).stderr.count(b"oops") == 1


def test_strict_and_min_readers_cover_streams(run, spawn, name, wait_for):
    def code(*limits):
        return run("shmq-stat", name, "--check", *limits, code=None).returncode

    run("shmq-stream", "subscribe", name, "a", "--create")
    run("shmq-stream", "send", name, "x")
    assert (code(), code("--strict"), code("--min-readers", 1)) == (0, 1, 1)
    spawn("shmq-stream", "recv", name, "a")
    wait_for(lambda: code("--strict", "--min-readers", 1) == 0)


def test_all_looks_at_everything_and_expects_the_names(run, own_directory):
    run("shmq-send", "other", "--create", "a")
    assert b'"jobs"' in run("shmq-stat", "--check", "--all", "jobs", code=1).stderr
    run("shmq-create", "jobs")
    run("shmq-stat", "--check", "--all", "jobs")
    assert b'"other"' in run("shmq-stat", "--check", "--all", "jobs", "--strict", code=1).stderr
    assert run("shmq-stat", "--prometheus", "--all", "jobs").stdout.count(b"\nshmq_up{") == 2
    run("shmq-stat", "--all", code=2)


def test_a_topic_or_a_limiter_does_not_stand_in_for_an_expected_channel(run, own_directory):
    run("shmq-topic", "create", "news")
    run("shmq-limit", "gate", "--slots", 1, "--", "true")
    run("shmq-stream", "create", "ticks")
    found = samples(run, "--all", "news", "gate", "ticks")
    assert {key: value for key, value in found.items() if "_up{" in key} == {
        'shmq_up{channel="news"}': "0", 'shmq_up{channel="gate"}': "0",
        'shmq_stream_up{stream="ticks"}': "1"}
    assert 'shmq_topic_subscriptions{topic="news"}' in found
    run("shmq-stat", "--prometheus", "--all", "--kind", "topic", "news")
    run("shmq-stat", "--prometheus", "--all", "--kind", "topic", "gate", code=1)


def test_metrics_give_the_channels_figures(run, troubled, new_name):
    missing = new_name()
    found = samples(run, missing, troubled)
    expected = dict(up=1, queued_messages=2, leased_messages=1, dead_messages=1, sent_total=4,
                    orphaned_messages=1, crashes_total=1, crashed_participants=1, acked_total=0)
    for metric, value in expected.items():
        assert found[f'shmq_{metric}{{channel="{troubled}"}}'] == str(value)
    assert found[f'shmq_up{{channel="{missing}"}}'] == "0"


def test_the_manual_and_the_rules_name_the_real_metrics(run, troubled, new_name):
    topic, limiter, stream, produced = (new_name() for _ in range(4))
    run("shmq-stream", "subscribe", stream, "a", "--create")
    run("shmq-topic", "create", topic)
    run("shmq-limit", limiter, "--slots", 1, "--", "true")
    run("shmq-send", produced, "--create", "--producer", "p", "a")
    names = troubled, topic, limiter, stream, produced
    real = {sample.split("{")[0] for sample in samples(run, *names)}
    real = {re.sub(r"(?<=_seconds)_(bucket|sum|count)$", "", metric) for metric in real}
    assert set(re.findall(r"shmq_\w+", (DOCS / "monitoring.md").read_text())) == real
    assert set(re.findall(r"shmq_\w+", ALERTS.read_text())) <= real


@needs_promtool
def test_promtool_accepts_the_metrics(run, troubled, new_name):
    other, streams = new_name(), [new_name(), new_name()]
    run("shmq-create", other)
    for stream in streams:
        run("shmq-stream", "subscribe", stream, "a", "--create")
    names = new_name(), troubled, other, troubled, *streams
    metrics = run("shmq-stat", "--prometheus", *names).stdout
    run("promtool", "check", "metrics", input=metrics)


def test_watch_into_a_pipe_is_plain_and_shows_rates(run, spawn, name, wait_for):
    run("shmq-create", name, "--capacity", 2)
    watcher = spawn("shmq-stat", name, "--watch=20ms")
    wait_for(lambda: watcher.stdout.readline().startswith(name.encode()))
    run("shmq-send", name, "a")
    row = wait_for(lambda: re.match(rb"\S+ +open +\[#{5}\.{5}\] +1 +0 +0 +(\S+) +0 ",
                                    watcher.stdout.readline()))
    assert float(row[1]) > 0
    watcher.stdout.close()
    assert watcher.wait(60) == 141


@pytest.fixture
def frame(spawn):
    """The first frame that --watch draws on a terminal of this size, and its lines as seen."""

    def draw(names, rows, columns, no_color=""):
        screen, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        watcher = spawn("env", "TERM=xterm", f"NO_COLOR={no_color}", "shmq-stat", *names,
                        "--watch=1h", stdout=terminal)
        os.close(terminal)
        drawn = b""
        while not drawn.endswith(b"\x1b[J"):
            drawn += os.read(screen, 4096)
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(60) == 130
        os.close(screen)
        return drawn, re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", drawn.decode()).splitlines()

    return draw


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.parametrize("rows, columns", [(24, 100), (5, 40), (2, 10)])
def test_watch_fits_its_terminal(frame, troubled, rows, columns, no_color):
    drawn, lines = frame([troubled], rows, columns, no_color)
    assert 0 < len(lines) < rows and max(map(len, lines)) <= columns
    assert (b"\x1b[1;31m" in drawn) == (no_color == "" and rows > 2)


def test_watch_shows_a_crash_below_a_long_list_and_marks_what_it_cuts(
        run, frame, troubled, new_name):
    healthy = [new_name() for _ in range(8)]
    for name in healthy:
        run("shmq-create", name, "--memory", "4k")
    _, lines = frame([*healthy, troubled], 10, 60)
    assert any("crashed" in line for line in lines) and lines[-1] == "(6 more)"
    assert any(line.endswith("~") for line in lines)


def test_watch_keeps_large_counts_in_their_columns(run, frame, crash, name):
    run("shmq-send", name, "--create", "--capacity", 20000, "--spare-slots", 20000,
        input="x\n" * 12345)
    crash(name, "dead-letter-all", "no good")
    _, (_, titles, row, *_) = frame([name], 24, 120)
    assert len(row) == len(titles) and row.split()[5] == "12k"
