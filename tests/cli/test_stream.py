"""shmq-stream."""
import os
import random
import signal
import struct
import subprocess

import pytest
from streaming import lines

BIG = b"x" * 200_000  # more than a pipe takes


def test_every_subscription_gets_every_message_in_order(stream, tmp_path):
    stream.do("create", "--memory", "64k")
    readers = {}
    for name in "abc":
        stream.do("subscribe", name)
        with open(tmp_path / name, "wb") as file:
            readers[name] = stream.start("recv", name, stdout=file)
    stream.do("send", "--complete", input=lines(1, 50_000))
    for name, reader in readers.items():
        assert (reader.communicate(timeout=60)[1], reader.returncode) == (b"", 0)
        assert (tmp_path / name).read_bytes() == lines(1, 50_000)
    stream.do("rm")
    assert not os.path.exists(f"/dev/shm/shmq-stream.{stream.name}")


@pytest.mark.parametrize("options, data, printed", [
    ([], b"a\r\n\n\xff\xfe\nlast", b"a\r\n\n\xff\xfe\nlast\n"),
    (["-0"], b"a\nb\0\0c\0", None),
    (["--format", "len32"], struct.pack("<I", 3) + b"\0\n\0" + bytes(4), None),
])
def test_records_pass_through_unchanged(stream, options, data, printed):
    stream.do("send", "--create", "--complete", *options, input=data)
    assert stream.do("recv", "--from", "oldest", *options).stdout == (printed or data)


def test_a_subscription_keeps_its_place_and_can_be_moved(stream):
    stream.do("subscribe", "a", "--create")
    stream.do("send", input=lines(1, 9))
    stream.do("subscribe", "a")  # again, as a service would at each start
    stream.do("subscribe", "late")
    stream.do("subscribe", "old", "--from", "oldest")
    stream.do("subscribe", "mid", "--from", "7")
    stream.do("send", "10", "--complete")
    assert stream.do("recv", "a", "--count", 3).stdout == lines(1, 3)
    rest = stream.do("recv", "a")
    assert (rest.stdout, rest.stderr) == (lines(4, 10), b"")
    assert [stream.do("recv", name).stdout for name in ("late", "old", "mid")] == [
        lines(10, 10), lines(1, 10), lines(7, 10)]
    for position, first in (["oldest"], 1), (["next"], 11), (["9"], 9), (["--from", "5"], 5):
        stream.do("seek", "a", *position)
        assert stream.do("recv", "a").stdout == lines(first, 10)
    assert stream.do("recv", "--from", 8).stdout == lines(8, 10)
    assert stream.do("recv").stdout == b""


def test_a_blocking_subscription_holds_the_writer_back_until_it_is_removed(stream):
    stream.do("subscribe", "idle", "--create", "--capacity", 16)
    said = stream.do("send", "--timeout", "50ms", input=lines(1, 100), code=3).stderr
    assert b'"idle"' in said and b"16 were sent" in said
    writer = stream.start("send", *range(17, 101))
    stream.wait_until_waiting(writer, "memory")
    stream.do("unsubscribe", "idle")
    assert writer.wait(60) == 0 and stream.status()["sent"] == 100


def test_a_stopped_follower_delays_nobody_and_is_told_what_it_missed(stream):
    stream.do("create", "--capacity", 16)
    follower = stream.start_reader()
    follower.send_signal(signal.SIGSTOP)
    stream.wait_for(lambda: stream.subscription(None)["reader"] == "stopped")
    stream.do("send", "--complete", "--timeout", "20s", input=lines(1, 1000))
    oldest = stream.status()["oldest_id"]
    follower.send_signal(signal.SIGCONT)
    out, err = follower.communicate(timeout=60)
    assert (out, follower.returncode) == (lines(oldest, 1000), 0)
    assert f"missed {oldest - 1} messages" in err.decode()


def test_latest_gets_only_the_newest_and_makes_no_fuss(stream):
    stream.do("subscribe", "screen", "--create", "--slow", "latest")
    stream.do("send", "--complete", input=lines(1, 100))
    result = stream.do("recv", "screen", "--create")
    assert (result.stdout, result.stderr) == (b"100\n", b"")
    assert stream.subscription("screen")["missed"] == 99


def test_after_a_kill_the_next_reader_resumes_at_the_unacked_message(stream):
    stream.do("subscribe", "a", "--create")
    stream.do("send", "--complete", input=b"first\n" + BIG + b"\nlast\n")
    stream.do("recv", "a", "-n", 1)
    stream.kill_holding("a")
    result = stream.do("recv", "a")
    assert result.stdout == BIG + b"\nlast\n" and b"resuming" in result.stderr


def test_a_second_reader_is_refused_or_stands_by(stream):
    stream.do("subscribe", "a", "--create")
    first = stream.start_reader("a")
    assert b"--standby" in stream.do("recv", "a", code=1).stderr
    stream.do("recv", "a", "--standby=20ms", code=3)
    stream.do("recv", "a", "--standby", "--timeout", "20ms", code=3)
    stream.do("seek", "a", "oldest", code=1)
    stream.do("unsubscribe", "a", code=1)

    standby = stream.start("recv", "a", "--standby")
    stream.wait_until_waiting(standby, "reader")
    stream.do("send", "one")
    stream.wait_for(lambda: stream.subscription("a")["lag"] == 0)
    first.kill()
    stream.do("send", "two", "--complete")
    assert (first.stdout.read(), standby.communicate(timeout=60)[0]) == (b"one\n", b"two\n")


def test_a_killed_temporary_reader_frees_the_writer(stream):
    stream.do("create", "--capacity", 4)
    reader = stream.start_reader(None, "--slow", "block")
    writer = stream.start("send")
    writer.stdin.write(BIG + b"\n" + lines(1, 100))
    writer.stdin.close()
    stream.wait_until_waiting(writer, "memory")
    reader.kill()
    assert writer.wait(60) == 0 and stream.status()["subscriptions"] == []


def test_readers_that_are_killed_again_and_again_lose_and_reorder_nothing(stream, tmp_path):
    total = 300_000
    (tmp_path / "in").write_bytes(lines(1, total))
    stream.do("subscribe", "a", "--create", "--capacity", 256)
    with open(tmp_path / "in") as source:
        writer = stream.start("send", "--complete", stdin=source)
    reached = 0
    for life in range(21):
        reader = stream.start("recv", "a", stderr=subprocess.DEVNULL)
        out = b""
        if life < 20:
            out = reader.stdout.read(random.randrange(1, 10_000))
            reader.kill()
        numbers = [int(line) for line in (out + reader.stdout.read()).split(b"\n")[:-1]]
        reader.wait(60)
        if numbers:
            assert numbers[0] <= reached + 1
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
            reached = max(reached, numbers[-1])
    assert (reached, writer.wait(60), reader.returncode) == (total, 0, 0)


@pytest.mark.parametrize("settings", [[], ["--single-writer"]])
def test_killed_writers_leave_the_same_whole_messages_for_all(stream, spawn, settings):
    stream.do("create", *settings, "--memory", "64k")
    readers = []
    for name in "ab":
        stream.do("subscribe", name)
        readers.append(spawn("sh", "-c", 'shmq-stream recv "$0" "$1" | uniq -c', stream.name, name))
    for life in range(10):
        before = stream.status()["sent"]
        source = spawn("yes", str(life) * 300)
        writer = stream.start("send", stdin=source.stdout)
        stream.wait_for(lambda: stream.status()["sent"] > before)
        for child in writer, source:
            child.kill()
            child.wait()
    stream.do("complete")
    first, second = (reader.communicate(timeout=60)[0].split() for reader in readers)
    assert first == second and first[1::2] == [b"%d" % life * 300 for life in range(10)]
    assert sum(map(int, first[::2])) == stream.status()["sent"]


def test_what_stdout_does_not_take_stays_unacked(stream):
    stream.do("subscribe", "a", "--create")
    stream.do("send", "1", "2", "--complete")
    with open("/dev/full", "wb") as full:
        assert b"No space" in stream.do("recv", "a", stdout=full, code=1).stderr
    assert stream.do("recv", "a").stdout == lines(1, 2)


def test_completion_with_an_error_and_waiting_for_the_end(stream):
    stream.do("subscribe", "a", "--create")
    stream.do("send", "1")
    stream.do("complete", "--error", "bad \x1b input")
    assert b"already completed" in stream.do("complete", "--error", "another").stderr
    stream.do("send", "2", code=1)
    stream.do("complete", "--wait", "--error", "bad \x1b input", "--timeout", "20ms", code=3)
    waiter = stream.start("complete", "--wait", "--error", "bad \x1b input")
    result = stream.do("recv", "a", code=1)
    assert result.stdout == b"1\n" and b"bad \\033 input" in result.stderr
    assert waiter.wait(60) == 0
    assert b"has failed" in stream.do("complete", "--wait", code=1).stderr


def test_an_abort_stops_an_idle_writer_and_reader(stream):
    stream.do("create")
    reader, writer = stream.start_reader(), stream.start("send")
    stream.wait_for(lambda: len(stream.status()["participants"]) == 2)
    stream.do("complete", "--abort", "--error", "called off")
    for child in reader, writer:
        assert child.wait(60) == 1 and b"called off" in child.stderr.read()


def test_signals_and_timeouts_end_it_cleanly(stream):
    stream.do("subscribe", "a", "--create")
    assert b"no message came" in stream.do("recv", "a", "--timeout", "20ms", code=3).stderr
    reader = stream.start_reader("a")
    reader.terminate()
    assert reader.wait(60) == 128 + signal.SIGTERM
    assert (stream.subscription("a")["reader"], stream.status()["crashes"]) == ("none", 0)


def test_it_starts_in_any_order(stream):
    reader = stream.start("recv", "--wait", "--from", "oldest")
    stream.do("send", "--create", "--complete", "--file", "-", input=b"a\nb")
    assert reader.communicate(timeout=60)[0] == b"a\nb\n"
    assert stream.do("recv", "new", "--create", "--from", "oldest").stdout == b"a\nb\n"


def test_settings_are_kept_and_compared(stream):
    settings = "--memory 1M --max-size 1k --capacity 64 --mode 0640 --single-writer --containers"
    stream.do("create", *settings.split(), "--max-subscriptions", 3, "--max-participants", 5)
    expected = dict(memory=1 << 20, max_size=1024, capacity=64, mode="0640", single_writer=True,
                    containers=True, max_subscriptions=3, max_participants=5)
    assert expected.items() <= stream.status().items()
    stream.do("create", code=1)
    stream.do("create", "--if-missing", *settings.split())
    for setting in "--max-size=2k", "--memory=2M", "--memory=512k", "--capacity=16":
        said = stream.do("create", "--if-missing", setting, code=1).stderr.decode()
        assert f"its {setting[2:].split('=')[0]} is" in said
    said = stream.do("send", input=b"ok\n" + b"x" * 1025, code=1).stderr
    assert b"line 2" in said and b"1 was sent" in said


def test_rm_refuses_while_a_subscription_has_messages_to_read(stream, run):
    stream.do("subscribe", "a", "--create")
    stream.do("send", "1")
    run("shmq-create", stream.name)
    assert b"--force" in stream.do("rm", code=1).stderr
    run("shmq-rm", "--kind", "stream", stream.name, code=1)
    run("shmq-rm", stream.name)  # the channel comes first
    run("shmq-rm", stream.name, code=1)
    run("shmq-rm", "--force", stream.name)
    stream.do("rm", code=1)
    stream.do("rm", "--force")


@pytest.mark.parametrize("line, code, says", [
    ("frob NAME", 2, 'unknown action "frob"'),
    ("seek NAME", 2, "expected seek STREAM SUB"),
    ("seek NAME a", 2, "one position"),
    ("seek NAME a 1 --from 1", 2, "one position"),
    ("seek NAME a 0", 2, "counts from 1"),
    ("seek NAME a 500", 2, "500"),
    ("seek NAME a 1", 1, '"oldest"'),
    ("seek NAME b next", 1, "lists its subscriptions"),
    ("recv NAME a b", 2, 'unexpected argument "b"'),
    ("recv NAME b", 1, "lists its subscriptions"),
    ("recv NAME-not", 1, "shmq-stream create"),
    ("recv NAME --standby", 2, "needs SUB"),
    ("recv NAME a --from oldest", 2, "seek"),
    ("recv NAME --from yesterday", 2, "next, oldest or"),
    ("send NAME --memory 1M", 2, "needs --create"),
    ("send NAME --slow skip", 2, "--slow is no option of send"),
    ("send NAME --file a b", 2, "cannot be used together"),
    ("subscribe NAME a --slow drop", 2, "block|skip|latest"),
    ("subscribe NAME a --slow latest", 1, "unsubscribe"),
    ("subscribe NAME a/b", 2, "name"),
    ("subscribe NAME " + "x" * 64, 2, "63"),
    ("complete NAME --timeout 1", 2, "--wait"),
    ("create a/b", 2, "name"),
])
def test_mistakes_are_named(stream, run, line, code, says):
    stream.do("subscribe", "a", "--create", "--capacity", 16, "--slow", "skip")
    stream.do("send", input=lines(1, 100))
    result = run("shmq-stream", *line.replace("NAME", stream.name).split(), code=code)
    assert says in result.stderr.decode() and result.stdout == b""


def test_another_clock_is_not_blamed_on_containers(stream, run):
    an_hour_later = ["unshare", "--time", "--fork", "--monotonic", 3600]
    if run(*an_hour_later, "true", code=None).returncode != 0:
        pytest.skip("may not make a time namespace")
    stream.do("create")
    said = run(*an_hour_later, "shmq-stream", "send", stream.name, "a", code=1).stderr
    assert b"unshare --time" in said and b"--containers" not in said
