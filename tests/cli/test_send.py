"""shmq-send: records, limits, and what a failure leaves behind."""
import os
import random
import resource
import signal
import struct

import pytest

ODD_LINES = b"\xef\xbb\xbfbom\r\n\n\n\xff\xfe\x00nul\n  spaces \t\n"


def len32(*records):
    return b"".join(struct.pack("<I", len(record)) + record for record in records)


@pytest.mark.parametrize("options, data, records", [
    ([], b"", []),
    ([], b"\n", [b""]),
    ([], ODD_LINES + b"no newline", (ODD_LINES + b"no newline").split(b"\n")),
    (["-0"], b"a\nb\0\0c", [b"a\nb", b"", b"c"]),
    (["--format", "len32"], len32(b"a\n\0", b"", b"b"), [b"a\n\0", b"", b"b"]),
    (["--file", "-"], ODD_LINES, [ODD_LINES]),
    (["--file", "/dev/null"], b"", [b""]),
    (["a b", "", "--", "-c"], b"", [b"a b", b"", b"-c"]),
])
def test_bytes_pass_unchanged(run, name, options, data, records):
    run("shmq-send", name, "--create", "--complete", *options, input=data)
    assert run("shmq-recv", name, "--format", "len32").stdout == len32(*records)


@pytest.mark.parametrize("form", ["line", "nul", "len32"])
@pytest.mark.parametrize("settings", [[], ["--capacity", 0], ["--lease", "1m"], ["--containers"]])
def test_a_stream_of_all_sizes_arrives_whole(run, spawn, name, tmp_path, form, settings):
    sizes = [0, 1, 80, 128, 129] * 100 + [32767, 32768, 131071, 131072, 1 << 20] * 2
    random.Random(1).shuffle(sizes)
    records = [bytes([65 + i % 26]) * size for i, size in enumerate(sizes)]
    end = b"\n" if form == "line" else b"\0"
    data = len32(*records) if form == "len32" else end.join(records) + end
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source:
        sender = spawn("shmq-send", name, "--wait", "--complete", "--format", form, stdin=source)
    assert run("shmq-recv", name, "--create", *settings, "--format", form).stdout == data
    assert sender.wait(60) == 0


@pytest.mark.parametrize("blocking", [True, False])
def test_lines_are_passed_on_as_they_arrive(run, spawn, name, blocking):
    source, feed = os.pipe()
    os.set_blocking(source, blocking)
    sender = spawn("shmq-send", name, "--create", stdin=source)
    for piece, line in [(b"one\ntw", b"one\n"), (b"o\n", b"two\n")]:
        os.write(feed, piece)
        assert run("shmq-recv", name, "--wait", "-n1").stdout == line
    os.close(source)
    os.close(feed)
    assert sender.wait(60) == 0


@pytest.mark.parametrize("options, data, says", [
    ([], b"1234\nb\n12345\nd\n", b"line 3"),
    (["--format", "len32"], len32(b"a", b"b") + b"\xff\xff\xff\xff", b"record 3"),
    (["--format", "len32"], len32(b"a", b"b", b"cc")[:-1], b"ends inside"),
    (["--format", "len32"], len32(b"a", b"b") + b"\1", b"ends inside"),
    (["a", "b", "12345", "d"], b"", b"argument 3"),
])
def test_a_bad_record_is_named_and_nothing_is_completed(run, name, stat, options, data, says):
    run("shmq-create", name, "--max-size", 4, "--writers", 1)
    said = run("shmq-send", name, "--complete", *options, input=data, code=1).stderr
    assert says in said and b"2 were sent" in said
    assert dict(queued=2, state="open", crashes=0).items() <= stat(name).items()


@pytest.mark.parametrize("options", [[], ["--file", "-"]])
def test_an_endless_line_is_refused_in_bounded_memory(run, name, options):
    with open("/dev/zero") as endless:
        said = run("shmq-send", name, "--create", *options, stdin=endless, code=1).stderr
    assert b"max-size" in said
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 200 << 10


def test_unreadable_input_is_named(run, name, tmp_path):
    missing = run("shmq-send", name, "--create", "--file", tmp_path / "missing", code=1)
    assert b"No such file" in missing.stderr
    assert not os.path.exists(f"/dev/shm/shmq.{name}")
    assert b"directory" in run("shmq-send", name, "--create", "--file", tmp_path, code=1).stderr
    assert b"stdin" in run("sh", "-c", 'shmq-send "$0" <&-', name, code=1).stderr


@pytest.mark.parametrize("timeout", ["0", "50ms"])
def test_a_full_channel_times_out_with_a_count(run, name, timeout):
    run("shmq-create", name, "--capacity", 3)
    said = run("shmq-send", name, "--timeout", timeout, input="1\n2\n3\n4\n5\n", code=3).stderr
    assert b"3 were sent" in said


@pytest.mark.parametrize("mode, left", [
    ("drop-write", b"1 2 3"), ("drop-newest", b"1 2 4"), ("drop-oldest", b"2 3 4")])
def test_drops_succeed_and_are_told(run, name, mode, left):
    run("shmq-create", name, "--capacity", 3, "--full", mode)
    assert b"1 message was dropped" in run("shmq-send", name, "--complete", 1, 2, 3, 4).stderr
    assert run("shmq-recv", name).stdout.split() == left.split()


def test_a_completed_channel_refuses(run, name):
    run("shmq-send", name, "--create", "--complete")
    assert b"0 were sent" in run("shmq-send", name, "late", code=1).stderr


def test_the_last_of_the_writers_completes_it(run, name, stat):
    run("shmq-create", name, "--writers", 2)
    for state in ["open", "draining"]:
        run("shmq-send", name, "a")
        assert stat(name)["state"] == state


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("data", [b"1\npart of a line", b"1\n2\n"], ids=["on stdin", "on room"])
def test_a_signal_ends_a_wait_cleanly(run, spawn, name, stat, wait_for, number, data):
    run("shmq-create", name, "--capacity", 1, "--writers", 1)
    sender = spawn("shmq-send", name, "--complete")
    os.write(sender.stdin.fileno(), data)
    wait_for(lambda: stat(name)["queued"] == 1)
    sender.send_signal(number)
    assert sender.wait(60) == 128 + number
    assert dict(sent=1, state="open", crashes=0).items() <= stat(name).items()


def test_dead_letters_in_the_way_name_the_cure(run, name, dead_letter):
    run("shmq-create", name, "--memory", "4k")
    dead_letter(name, b"x" * 4096)
    assert b"--purge-dead" in run("shmq-send", name, "y" * 4096, code=1).stderr
