"""shmq-save and shmq-restore under traffic, when they are killed, and with a bad file."""
import configparser
import os
import shlex
import subprocess
from pathlib import Path

import pytest

# Far more than a pipe and a block take, so a tool can be held midway.
RECORDS = b"".join(b"%03d" % number * 3000 + b"\n" for number in range(200))


class Kind:
    """A channel, or a stream with one subscription."""

    def __init__(self, is_stream, name, run):
        self.is_stream, self.name, self.run = is_stream, name, run

    def exists(self, name=None):
        return os.path.exists(f"/dev/shm/shmq{'-stream' * self.is_stream}.{name or self.name}")

    def create(self, *settings):
        verb = ["shmq-stream", "subscribe", self.name, "all", "--create"]
        self.run(*(verb if self.is_stream else ["shmq-create", self.name]), *settings)

    def command(self, action, name=None):
        subscription = ["all"] * (self.is_stream and action == "recv")
        return ["shmq", *["stream"] * self.is_stream, action, name or self.name, *subscription]

    def fill(self):
        self.create()
        self.run(*self.command("send"), input=RECORDS)

    def take_all(self, name=None):
        self.run(*self.command("complete", name))
        return self.run(*self.command("recv", name)).stdout


@pytest.fixture(params=["channel", "stream"])
def kind(request, name, run):
    return Kind(request.param == "stream", name, run)


def test_a_killed_save_can_be_run_again(kind, run, spawn):
    kind.fill()
    saver = spawn("shmq-save", kind.name, "--remove")
    part = saver.stdout.read(300000)
    saver.kill()
    saver.wait()
    whole = run("shmq-save", kind.name, "--remove").stdout
    assert b"cut short" in run("shmq-restore", kind.name, input=part, code=1).stderr
    assert not kind.exists()
    run("shmq-restore", kind.name, input=whole)
    run(*kind.command("send"), "more")
    assert kind.take_all() == RECORDS + b"more\n"


def test_a_channel_goes_on_after_a_killed_save(run, spawn, name):
    channel = Kind(False, name, run)
    channel.fill()
    saver = spawn("shmq-save", name, "--remove")
    saver.stdout.read(300000)
    run("shmq-send", name, "refused", "--timeout", "50ms", code=3)
    saver.kill()
    run("shmq-send", name, "more")
    assert channel.take_all() == RECORDS + b"more\n"


def test_a_killed_restore_leaves_nothing(kind, run, spawn):
    kind.fill()
    saved = run("shmq-save", kind.name, "--remove").stdout
    restorer = spawn("shmq-restore", kind.name)
    restorer.stdin.write(saved[:-1])
    restorer.stdin.flush()
    restorer.kill()
    restorer.wait()
    assert not kind.exists()
    run("shmq-restore", kind.name, input=saved)
    assert kind.take_all() == RECORDS


@pytest.mark.parametrize("settings, works", [([], True), (["--capacity", 1], False)])
def test_a_save_into_a_restore_removes_only_if_that_succeeds(kind, run, spawn, new_name, settings,
                                                             works):
    kind.create()
    run(*kind.command("send"), "a", "b")
    copy = new_name()
    saver = spawn("shmq-save", kind.name, "--remove")
    restorer = spawn("shmq-restore", copy, *settings, stdin=saver.stdout)
    saver.stdout.close()
    assert [saver.wait(), restorer.wait()] == [int(not works)] * 2
    assert (kind.exists(), kind.exists(copy)) == (not works, works)


@pytest.mark.parametrize("device", ["/dev/full", "/dev/null"])
def test_nothing_is_removed_unless_the_file_is_safe(kind, run, device):
    kind.fill()
    with open(device, "wb") as output:
        result = run("shmq-save", kind.name, "--remove", stdout=output, code=None)
    assert result.returncode and b"it was not removed" in result.stderr
    assert kind.exists()


@pytest.mark.parametrize("path, mode", [("/dev/null", "wb"), (__file__, "rb")],
                         ids=["device", "read-only"])
def test_an_output_that_cannot_be_used_disturbs_nobody(kind, run, hold, stat, path, mode):
    kind.create()
    run(*kind.command("send"), "a")
    if not kind.is_stream:
        hold(kind.name, "lease", 1)
    with open(path, mode) as output:
        assert run("shmq-save", kind.name, "--remove", stdout=output, code=None).returncode
    run(*kind.command("send"), "b")
    assert kind.is_stream or stat(kind.name)["leased"] == 1


def test_an_output_named_by_a_dash_is_stdout(kind, run, tmp_path):
    kind.fill()
    saved = run("shmq-save", kind.name, "--remove", "--output", "-", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
    run("shmq-restore", kind.name, input=saved)
    assert kind.take_all() == RECORDS


def test_an_output_is_replaced_only_by_a_whole_file(kind, run, tmp_path):
    kind.fill()
    file = tmp_path / "saved"
    run("shmq-save", kind.name, "--remove", "--output", file)
    assert b"no such" in run("shmq-save", kind.name, "--remove", "--output", file, code=1).stderr
    assert list(tmp_path.iterdir()) == [file] and file.stat().st_mode & 0o777 == 0o600
    with file.open("rb") as saved:
        run("shmq-restore", kind.name, stdin=saved)
    assert kind.take_all() == RECORDS


@pytest.mark.parametrize("spoil, cause", [
    (lambda saved: b"", "cut short, after 0 bytes"),
    (lambda saved: saved[:-1], "cut short"),
    (lambda saved: saved[:-36], "cut short"),
    (lambda saved: b"a\nb\n" * 9, "not one that shmq-save wrote"),
    (lambda saved: saved[:8] + b"\2" + saved[9:], "has version 2"),
    (lambda saved: saved[:200000] + b"!" + saved[200001:], "block at byte 131120 fails"),
    (lambda saved: saved[:131120] + saved[262228:], "block at byte 131120 fails"),
    (lambda saved: saved + saved, "goes on after its end"),
])
def test_a_bad_file_restores_nothing(kind, run, tmp_path, spoil, cause):
    kind.fill()
    file = tmp_path / "saved"
    file.write_bytes(spoil(run("shmq-save", kind.name, "--remove").stdout))
    with file.open("rb") as saved:
        assert cause.encode() in run("shmq-restore", kind.name, stdin=saved, code=1).stderr
    assert not kind.exists()


def test_what_is_acked_and_overwritten_during_a_save_is_left_out(kind, run, spawn, new_name):
    kind.create("--memory", "2M")
    run(*kind.command("send"), input=RECORDS)
    saver = spawn("shmq-save", kind.name, bufsize=0)
    start = saver.stdout.read(12) + saver.stdout.read(1)
    run(*kind.command("recv"), "--count", 150)
    run(*kind.command("send"), input=(b"!" * 9000 + b"\n") * 120)
    copy = new_name()
    run("shmq-restore", copy, input=start + saver.stdout.read())
    taken, sent = kind.take_all(copy).splitlines(), RECORDS.splitlines()
    assert taken[-50:] == sent[-50:] and set(taken) < set(sent)


def test_a_reader_that_overtakes_a_save_changes_no_order(run, spawn, hold, name, new_name):
    channel, copy = Kind(False, name, run), new_name()
    channel.fill()
    saver = spawn("shmq-save", name, bufsize=0)
    start = saver.stdout.read(12) + saver.stdout.read(1)
    hold(name, "lease", 150)
    run("shmq-restore", copy, input=start + saver.stdout.read())
    assert channel.take_all(copy) == RECORDS


def test_no_send_that_succeeded_is_lost_to_a_removing_save(kind, run, spawn):
    kind.create("--capacity", 1000, "--single-writer")
    numbers = spawn("seq", 10**9)
    sender = spawn(*kind.command("send"), stdin=numbers.stdout)
    before = run(*kind.command("recv"), "--count", 5000).stdout
    saved = run("shmq-save", kind.name, "--remove").stdout
    assert sender.wait() == 1 and b"closed to be saved" in sender.stderr.read()
    run("shmq-restore", kind.name, input=saved)
    taken = (before + kind.take_all()).split()
    assert taken == [b"%d" % number for number in range(1, len(taken) + 1)]


def test_the_systemd_unit_saves_at_its_stop_and_restores_at_its_start(kind, run, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(Path(__file__).parents[2] / "docs/examples/shmq-save@.service")

    def systemctl(action):
        line = unit["Service"][action].replace("%i", kind.name).replace("%S/shmq", str(tmp_path))
        run(*shlex.split(line.replace("$$", "$")), stdin=subprocess.DEVNULL)

    systemctl("ExecStart")
    kind.fill()
    systemctl("ExecStop")
    assert not kind.exists()
    systemctl("ExecStart")
    assert kind.take_all() == RECORDS and not list(tmp_path.iterdir())
