"""shmq-stat: what it shows, and that the commands it suggests mend what it found."""
import json
import os
import signal

import pytest

SLOT_HEADER_BYTES = 64
NASTY = b'\x1b[2J"\\\n\xff\xc2\x9b caf\xc3\xa9\xe2\x82'


def kinds(status):
    return [problem["kind"] for problem in status["problems"]]


@pytest.fixture
def follow(run, name, tmp_path):
    """Pastes into a shell the first suggested line that has these words."""

    def paste(words):
        advice = run("shmq-stat", name).stdout.decode().split("Problems:")[1].splitlines()
        command = next(line for line in advice if words in line and "#" in line)
        run("sh", "-c", command, cwd=tmp_path)

    return paste


def test_a_healthy_channel(run, spawn, name, stat, wait_until_waiting):
    reader = spawn("shmq-recv", name, "--create")
    wait_until_waiting(name, "message")
    text = run("shmq-stat", name).stdout.decode()
    assert text.startswith(f"{name}: open\n") and text.endswith("Nothing is wrong.\n")
    participant, = stat(name)["participants"]
    expected = dict(pid=reader.pid, command="shmq-recv", role="reader", alive=True, holding=0)
    assert expected.items() <= participant.items()


def test_the_list_has_a_line_for_each_even_if_unreadable(run, new_name):
    good, junk = new_name(), new_name()
    run("shmq-send", good, "--create", "a", "b")
    with open(f"/dev/shm/shmq.{junk}", "w") as file:
        file.write("junk")
    rows = {line.split()[0]: line.split() for line in run("shmq-stat").stdout.decode().splitlines()}
    assert rows[good][1:4] == ["open", "2", "1024"] and rows[good][-1] == "no-readers"
    assert rows[junk][1] == "unknown"
    assert {good, junk} <= {c["name"] for c in json.loads(run("shmq-stat", "--json").stdout)}
    both = json.loads(run("shmq-stat", "--json", good, junk, code=1).stdout)
    assert [kinds(channel) for channel in both] == [["no-readers"], ["unreadable"]]


def test_a_crash_is_shown_untouched_and_then_remembered(run, name, stat, crash, follow):
    run("shmq-send", name, "--create", "a", "b", "c")
    pid = crash(name, "lease", 2)
    assert f"reader {pid} (holder) crashed holding 2" in run("shmq-stat", name).stdout.decode()
    assert dict(queued=1, leased=2, orphaned=2, crashes=1).items() <= stat(name).items()
    follow("shmq-drain")
    after = stat(name)
    assert (after["queued"], after["recent_crashes"][0]["pid"]) == (3, pid)
    assert kinds(after) == ["recent-crash", "no-readers"]


def test_a_stopped_holder(run, name, stat, hold, follow):
    run("shmq-send", name, "--create", "a")
    holder = hold(name, "lease", 1)
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    assert kinds(stat(name)) == ["stopped"]
    follow("--requeue")
    follow("kill -CONT")
    assert (stat(name)["queued"], kinds(stat(name))) == (1, [])


@pytest.mark.parametrize("settings", [[], ["--containers"]])
def test_a_lock_that_is_held_and_then_needs_repair(run, name, stat, hold, follow, settings):
    run("shmq-create", name, *settings)
    holder = hold(name, "lock", "-")
    assert kinds(stat(name)) == ["lock-held"] and stat(name)["participants"][0]["holds_lock"]
    assert f"writer {holder.pid} (holder) had a lock" in run("shmq-stat", name).stdout.decode()
    holder.kill()
    holder.wait()
    assert kinds(stat(name)) == ["needs-repair", "crashed"]
    follow("repairs it now")
    assert kinds(stat(name)) == ["recent-crash"]


def test_a_process_that_is_stopped_with_a_lock(run, name, hold, follow):
    run("shmq-create", name)
    holder = hold(name, "lock", "-")
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    assert "is stopped, holding a lock that others need" in run("shmq-stat", name).stdout.decode()
    follow("kill -KILL")
    run("shmq-send", name, "a")


@pytest.mark.parametrize("settings, waiting, says", [
    ("--capacity 1", "capacity", "the queue is full"),
    ("--memory 4k", "memory", "payload memory is full"),
    ("--capacity 0", "reader", "until a reader takes it"),
])
def test_why_a_writer_is_blocked(run, spawn, name, wait_until_waiting, settings, waiting, says):
    spawn("shmq-send", name, "--create", *settings.split(), "x" * 3000, "y" * 3000)
    wait_until_waiting(name, waiting)
    text = run("shmq-stat", name).stdout.decode()
    assert says in text and "no reader is attached" in text


def test_dead_letters(run, name, stat, dead_letter, follow, tmp_path):
    run("shmq-create", name)
    dead_letter(name, "poison", "bad header")
    lines = run("shmq-stat", name, "--messages").stdout.decode().splitlines()
    assert any("dead" in line and "bad header" in line and "poison" in line for line in lines)
    follow("--purge-dead")
    assert (tmp_path / f"{name}.dead").read_text() == "poison\n" and kinds(stat(name)) == []


def test_an_aborted_channel(run, name, stat, follow, tmp_path):
    run("shmq-send", name, "--create", "a")
    run("shmq-complete", name, "--abort", "--error", "oops")
    assert dict(state="failed", aborted=True, error="oops").items() <= stat(name).items()
    follow("--all")
    follow("shmq-rm")
    assert (tmp_path / f"{name}.left").read_text() == "a\n"


def test_readers_left_waiting(run, spawn, name, follow, wait_until_waiting):
    run("shmq-send", name, "--create", "a")
    reader = spawn("shmq-recv", name)
    wait_until_waiting(name, "message")
    follow("shmq-complete")
    assert reader.wait(60) == 0


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_users_bytes_stay_data(run, name, dead_letter, locale):
    run("shmq-create", name)
    dead_letter(name, b"\0" + NASTY, NASTY)
    run("shmq-complete", name, "--error", NASTY)
    look = ["env", f"LC_ALL={locale}", "shmq-stat", name, "--messages"]
    text = run(*look).stdout.decode()
    assert all(line.isprintable() for line in text.split("\n")) and text.count("caf") == 3
    status = json.loads(run(*look, "--json").stdout.decode("ascii"))
    message, = status["messages"]
    assert bytes.fromhex(message["preview_hex"]) == b"\0" + NASTY
    assert status["error"] == message["reason"] == message["preview"][1:]
    assert message["reason"].startswith('\x1b[2J"\\\n\ufffd\x9b café\ufffd')


def test_long_waits_are_pointed_out(run, name, hold):
    an_hour_later = ["unshare", "--time", "--fork", "--monotonic", 3600]
    if run(*an_hour_later, "true", code=None).returncode != 0:
        pytest.skip("may not make a time namespace")
    run("shmq-send", name, "--create", "a", "b")
    holder = hold(name, "lease", 1)
    with open(f"/dev/shm/shmq.{name}", "r+b") as file:
        file.seek(48)
        file.write(bytes(16))  # the creator's clock offset, which would let stat correct for ours
    text = run(*an_hour_later, "shmq-stat", name).stdout.decode()
    assert "may be stuck" in text and f"--requeue --pid {holder.pid}" in text
    assert "the oldest message has waited 1h00m" in text


def test_a_writer_with_no_slot(run, spawn, name, hold, wait_until_waiting):
    run("shmq-send", name, "--create", "--capacity", 2, "--spare-slots", 1, "a", "b")
    hold(name, "lease", 2)
    spawn("shmq", "send", name, "c", "d")
    wait_until_waiting(name, "slot")
    text = run("shmq-stat", name).stdout.decode()
    assert "all 3 slots are taken, 2 by leases" in text and " shmq-send " in text


def test_damage_is_shown_and_the_rest_can_be_saved(run, name, stat, follow, tmp_path):
    run("shmq-send", name, "--create", "intact", "victim")
    with open(f"/dev/shm/shmq.{name}", "r+b") as file:
        file.seek(file.read().index(b"victim") - SLOT_HEADER_BYTES)
        file.write(b"\xff" * SLOT_HEADER_BYTES)
    assert "damaged" in kinds(stat(name))
    run("shmq-stat", name, "--check", code=1)
    follow("--all")
    assert (tmp_path / f"{name}.left").read_text() == "intact\n" and kinds(stat(name)) == []


def test_a_lease_that_splits_the_memory_is_named(run, spawn, name, stat, hold, wait_for):
    run("shmq-send", name, "--create", "--memory", "8k", "x" * 4000, "y" * 200)
    run("shmq-recv", name, "--count", 1)
    holder = hold(name, "lease", 1)
    spawn("shmq-send", name, "z" * 6000)
    wait_for(lambda: "blocked" in kinds(stat(name)))
    status = stat(name)
    assert (status["memory_wanted"], status["memory_blocker"]) == (6000, dict(pid=holder.pid, id=2))
    text = " ".join(run("shmq-stat", name).stdout.decode().split())
    assert f"message 2, which pid {holder.pid} holds, is in the way" in text


@pytest.mark.parametrize("settings, size", [(("--capacity", 1, "--spare-slots", 1), 1),
                                            (("--memory", "4k"), 2000)])
def test_a_dropping_channel_that_dead_letters_fill_is_urgent(
        run, name, stat, dead_letter, follow, settings, size):
    run("shmq-create", name, "--full", "drop-oldest", *settings)
    dead_letter(name, "x" * size)
    assert "dead-full" not in kinds(stat(name))
    dead_letter(name, "x" * size)
    run("shmq-send", name, "y" * size)
    status = stat(name)
    assert (status["queued"], status["dropped"]) == (0, 1)
    assert status["problems"][0]["kind"] == "dead-full" and status["problems"][0]["urgent"]
    follow("--purge-dead")
    assert "dead-full" not in kinds(stat(name))
