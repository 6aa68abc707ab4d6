"""shmq-recv: whatever befalls its stdout, each message is either written whole or still there."""
import fcntl
import os
import signal
import struct
import termios
import time

import pytest

LINES = [b"%099d\n" % i for i in range(5000)]
ALL = b"".join(LINES)


@pytest.fixture
def loaded(run, name):
    run("shmq-send", name, "--create", "--capacity", len(LINES), "--complete", input=ALL)
    return name


def whole_lines(data):
    return data[:data.rfind(b"\n") + 1]


def is_stalled(child):
    """Whether it is asleep with output that nobody has read."""
    unread, = struct.unpack("i", fcntl.ioctl(child.stdout, termios.FIONREAD, b"1234"))
    with open(f"/proc/{child.pid}/stat") as status:
        return unread > 0 and ") S " in status.read()


def test_count_leases_no_more_than_it_prints(run, loaded, stat):
    assert run("shmq-recv", loaded, "--count", 0).stdout == b""
    assert run("shmq-recv", loaded, "--count", 100).stdout == b"".join(LINES[:100])
    assert {m["deliveries"] for m in stat(loaded, "--messages")["messages"]} == {0}
    assert run("shmq-recv", loaded, "--count", 9999).stdout == b"".join(LINES[100:])


@pytest.mark.parametrize("timeout, seconds", [("0", 0), ("450ms", 0.45)])
def test_an_idle_timeout_exits_3_after_printing(run, name, timeout, seconds):
    run("shmq-send", name, "--create", "a")
    start = time.monotonic()
    assert run("shmq-recv", name, "--timeout", timeout, code=3).stdout == b"a\n"
    assert time.monotonic() - start >= seconds


def test_waiting_for_a_channel_can_time_out(run, name):
    assert name.encode() in run("shmq-recv", name, "--wait=50ms", code=3).stderr


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_an_unwritable_stdout_loses_nothing(run, loaded, redirection):
    for _ in range(6):  # past max-deliveries, since the messages are not to blame
        said = run("sh", "-c", f'shmq-recv "$0" {redirection}', loaded, code=1).stderr
        assert b"cannot write to stdout" in said
    assert run("shmq-recv", loaded).stdout == ALL


@pytest.mark.parametrize("room", [12300, 12350, 12399])
def test_a_disk_that_fills_acks_exactly_the_whole_records(run, loaded, tmp_path, room):
    with open(tmp_path / "out", "wb") as out:
        said = run("prlimit", f"--fsize={room}", "shmq-recv", loaded, stdout=out, code=1).stderr
    assert (b"cut short" in said) == (room % 100 != 0)
    assert whole_lines((tmp_path / "out").read_bytes()) + run("shmq-recv", loaded).stdout == ALL


def test_a_closed_pipe_ends_it_quietly_and_loses_nothing(run, loaded, stat):
    unread, out = os.pipe()
    os.close(unread)
    assert run("shmq-recv", loaded, stdout=out, code=141).stderr == b""
    os.close(out)
    assert dict(queued=len(LINES), crashes=0).items() <= stat(loaded).items()


def test_a_closed_pipe_is_noticed_while_idle(spawn, name):
    reader = spawn("shmq-recv", name, "--create")
    reader.stdout.close()
    assert reader.wait(60) == 141


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_stdout_is_blocked(run, spawn, loaded, stat, wait_for, number):
    reader = spawn("shmq-recv", loaded)
    wait_for(lambda: is_stalled(reader))
    reader.send_signal(number)
    assert reader.wait(60) == 128 + number
    assert stat(loaded)["crashes"] == 0
    assert whole_lines(reader.stdout.read()) + run("shmq-recv", loaded).stdout == ALL


def test_a_kill_repeats_at_worst(run, spawn, loaded, wait_for):
    reader = spawn("shmq-recv", loaded)
    wait_for(lambda: is_stalled(reader))
    reader.kill()
    seen = whole_lines(reader.stdout.read()) + run("shmq-recv", loaded).stdout
    assert set(seen.splitlines(keepends=True)) == set(LINES)


def test_a_stdout_that_does_not_block_is_waited_for(spawn, loaded, wait_for):
    reader = spawn("shmq-recv", loaded, preexec_fn=lambda: os.set_blocking(1, False))
    wait_for(lambda: is_stalled(reader))
    assert reader.communicate(timeout=60) == (ALL, b"")


def test_a_stalled_stdout_holds_no_lease_that_could_expire(run, spawn, name, wait_for):
    run("shmq-create", name, "--capacity", len(LINES), "--lease", "1h")
    run("shmq-send", name, "--complete", input=ALL)
    stalled = spawn("shmq-recv", name)
    wait_for(lambda: is_stalled(stalled))
    rest = run("shmq-recv", name).stdout
    assert stalled.communicate(timeout=60)[0] + rest == ALL


def test_a_lease_is_renewed_while_a_large_message_trickles_out(run, spawn, name, stat):
    run("shmq-send", name, "--create", "--lease", "2s", "--complete", input=b"x" * (1 << 20))
    reader = spawn("shmq-recv", name)
    seen = os.read(reader.stdout.fileno(), 4096)
    deadline = time.monotonic() + 2.3
    while time.monotonic() < deadline:
        seen += os.read(reader.stdout.fileno(), 4096)
        run("shmq-recv", name, "--timeout", "20ms", code=3)
    assert len(seen + reader.communicate(timeout=60)[0]) == (1 << 20) + 1
    assert stat(name)["expired"] == 0


def test_a_lease_taken_back_is_told(run, spawn, loaded, wait_for):
    reader = spawn("shmq-recv", loaded)
    wait_for(lambda: is_stalled(reader))
    run("shmq-drain", loaded, "--requeue", "--pid", reader.pid)
    out, said = reader.communicate(timeout=60)
    assert set(out.splitlines(keepends=True)) == set(LINES)
    assert b"seen twice" in said and reader.returncode == 0


def test_the_end_waits_for_a_lease_that_comes_back(run, spawn, hold, name, wait_until_waiting):
    run("shmq-send", name, "--create", "--complete", "a", "b")
    holder = hold(name, "lease", 1)
    reader = spawn("shmq-recv", name)
    wait_until_waiting(name, "end")
    holder.kill()
    assert reader.communicate(timeout=60) == (b"b\na\n", b"")


def test_readers_appending_to_one_file_share_the_work(run, spawn, name, tmp_path):
    with open(tmp_path / "out", "ab") as out:
        readers = [spawn("shmq-recv", name, "--create", stdout=out) for _ in range(3)]
    run("shmq-send", name, "--wait", "--complete", input=ALL)
    assert [reader.wait(60) for reader in readers] == [0, 0, 0]
    assert sorted((tmp_path / "out").read_bytes().splitlines(keepends=True)) == LINES
