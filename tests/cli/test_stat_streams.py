"""What shmq-stat shows of streams. The commands that it advises must mend what it reports."""
import json
import re
import signal

import pytest
from streaming import lines


def detail(stream):
    return stream.run("shmq-stat", stream.name).stdout.decode()


def follow_advice(stream, effect, **options):
    command, = re.findall(rf"^ +(\S.*?) +# {effect}", detail(stream), re.MULTILINE)
    return stream.run("sh", "-c", command, **options)


@pytest.fixture
def lagging(stream):
    """Ten messages. "a" has read four, "b" all, and "c", which does not block, none."""
    stream.do("subscribe", "a", "--create")
    stream.do("subscribe", "b")
    stream.do("subscribe", "c", "--slow", "skip")
    stream.do("send", input=lines(1, 10))
    stream.do("recv", "a", "-n", 4)
    stream.do("recv", "b", "-n", 10)
    return stream


def test_json_gives_each_subscriptions_lag(lagging):
    status = lagging.status()
    assert dict(kind="stream", state="open", error=None, sent=10, kept=10, oldest_id=1,
                participants=[]).items() <= status.items()
    assert [(s["name"], s["slow"], s["position"], s["lag"], s["reader"], s["holds_back"])
            for s in status["subscriptions"]] == [
        ("a", "block", 5, 6, "none", False), ("b", "block", 11, 0, "none", False),
        ("c", "skip", 1, 10, "none", False)]
    assert status["memory_held"] == status["subscriptions"][0]["lag_bytes"] > 0
    assert lagging.problems() == ["no-readers"]


def test_the_list_and_the_detail_show_the_lag(lagging, run):
    listed = run("shmq-stat", "--kind", "stream").stdout.decode()
    assert re.search(rf"^{lagging.name} +open +10 +10 +6 +\S+ +0 +3 +no-readers$", listed, re.M)
    assert lagging.name in [each["name"] for each in json.loads(run("shmq-stat", "--json").stdout)]
    assert re.search(r"^  block +5 +6 .* a$", detail(lagging), re.M)
    assert follow_advice(lagging, "gives it up").stdout == b""
    assert "Nothing is wrong" in detail(lagging)


@pytest.mark.parametrize("effect", ["passes over what", "gives it up"])
def test_it_names_who_holds_the_writer_back(stream, effect):
    stream.do("subscribe", "forgotten", "--create", "--capacity", 16)
    stream.do("subscribe", "screen", "--slow", "latest")
    writer = stream.start("send", *range(20))
    stream.wait_until_waiting(writer, "memory")
    assert '! subscription "forgotten" holds the writer back: it is 16 messages' in detail(stream)
    assert [s["holds_back"] for s in stream.status()["subscriptions"]] == [True, False]
    follow_advice(stream, effect)
    assert writer.wait(60) == 0


def test_a_stopped_reader_is_named(stream):
    stream.do("subscribe", "a", "--create")
    reader = stream.start_reader("a")
    reader.send_signal(signal.SIGSTOP)
    stream.wait_for(lambda: stream.problems() == ["stopped"])
    follow_advice(stream, "lets it go on")
    stream.wait_for(lambda: stream.problems() == [])


def test_a_message_that_kills_its_readers_can_be_saved_and_passed_over(stream, tmp_path):
    poison = b"x" * 200_000
    stream.do("subscribe", "a", "--create")
    stream.do("send", "--complete", input=poison + b"\ngood\n")
    pid = stream.kill_holding("a")
    assert f'reader {pid} of subscription "a" crashed' in detail(stream)
    assert stream.problems() == ["crashed"]
    for _ in range(2):
        stream.kill_holding("a")
    assert stream.problems() == ["crashed", "repeating"]
    follow_advice(stream, "saves a copy", cwd=tmp_path)
    follow_advice(stream, "passes over it")
    assert (tmp_path / f"{stream.name}.1").read_bytes() == poison + b"\n"
    assert stream.do("recv", "a").stdout == b"good\n"


def test_an_error_is_escaped_and_fails_the_check(stream, run):
    stream.do("create")
    stream.do("complete", "--error", b"bad\x1b[2J\xff")
    assert "bad\\033[2J\\377" in detail(stream)
    assert stream.status()["error"] == "bad\x1b[2J\ufffd"
    assert b"has failed" in run("shmq-stat", stream.name, "--check", code=1).stderr
    follow_advice(stream, "removes it")
    run("shmq-stat", stream.name, code=1)


def test_check_limits_only_the_blocking_subscriptions(lagging, run):
    def check(*limits, code):
        return run("shmq-stat", lagging.name, "--check", *limits, code=code).stderr.decode()

    assert check("--max-queued", 6, "--max-age", "1h", code=0) == ""
    said = check("--max-queued", 5, code=1)
    assert 'subscription "a"' in said and 'subscription "c"' not in said
    lagging.wait_for(lambda: "over --max-age" in check("--max-age", "1ms", code=None))


def test_prometheus_has_a_series_for_each_durable_subscription(lagging, run, new_name):
    missing = new_name()
    lagging.start_reader()
    text = run("shmq-stat", "--prometheus", "--kind=stream", lagging.name, missing).stdout.decode()
    label = f'stream="{lagging.name}"'
    for line in [f"shmq_stream_up{{{label}}} 1", f'shmq_stream_up{{stream="{missing}"}} 0',
                 f"shmq_stream_sent_total{{{label}}} 10", f"shmq_stream_subscriptions{{{label}}} 4",
                 f'shmq_stream_lag_messages{{{label},subscription="a",slow="block"}} 6',
                 f'shmq_stream_lag_messages{{{label},subscription="c",slow="skip"}} 10']:
        assert line in text.splitlines()
    assert text.count("shmq_stream_lag_messages{") == 3
    assert text.count("# TYPE shmq_stream_lag_messages gauge") == 1


def test_watch_has_a_row_for_each_subscription_with_its_rate(lagging, spawn):
    watch = spawn("shmq-stat", lagging.name, "--watch=50ms")
    frame = b"".join(watch.stdout.readline() for _ in range(7)).decode()
    assert re.search(rf"1 stream\nSTREAM .* LAG .*\n{lagging.name} +open +\S+ +6 .*\n"
                     r"  a +block +\S+ +6 .*\n  b +block +\S+ +0 .*\n  c +skip +\S+ +10 .*\n"
                     rf'! {lagging.name}: subscription "a" has no reader', frame), frame
    lagging.do("recv", "a", "-n", 6)
    lagging.wait_for(lambda: re.match(rb"  a +block +\S+ +\d +\d +0 +- +[1-9]",
                                      watch.stdout.readline()))


def test_an_unreadable_stream_is_reported(stream, run):
    with open(f"/dev/shm/shmq-stream.{stream.name}", "wb") as file:
        file.write(b"not a stream" * 1000)
    assert stream.name.encode() in run("shmq-stat", stream.name, code=1).stderr
    run("shmq-stat", stream.name, "--check", code=1)
    listed, = [each for each in json.loads(run("shmq-stat", "--json").stdout)
               if each["name"] == stream.name]
    assert (listed["state"], listed["problems"][0]["kind"]) == ("unknown", "unreadable")
    assert b"--force" in stream.do("recv", code=1).stderr
    stream.do("rm", "--force")
