"""shmq-create, shmq-complete and shmq-rm."""
import os
import signal

import pytest


def test_defaults(run, name, stat):
    run("shmq-create", name)
    expected = dict(capacity=1024, max_size=1 << 20, memory=4 << 20, full="wait", max_deliveries=5,
                    lease_seconds=0, mode="0600", state="open", containers=False)
    assert expected.items() <= stat(name).items()


SETTINGS = [
    ("--capacity 0", "capacity", 0),
    ("--max-size 64k", "max_size", 65536),
    ("--max-size 64KB", "max_size", 65536),
    ("--max-size 1.5MiB", "max_size", 3 << 19),
    ("--memory 8m", "memory", 8 << 20),
    ("--memory 100000", "max_size", 100000),
    ("--full drop-oldest", "full", "drop-oldest"),
    ("--max-deliveries 0", "max_deliveries", 0),
    ("--lease 250ms", "lease_seconds", 0.25),
    ("--lease 2m", "lease_seconds", 120),
    ("--lease 1.5", "lease_seconds", 1.5),
    ("--mode 664", "mode", "0664"),
    ("--single-writer", "single_writer", True),
    ("--single-reader", "single_reader", True),
    ("--containers", "containers", True),
    ("--writers 3", "writers_expected", 3),
    ("--spare-slots 7", "spare_slots", 7),
    ("--max-participants 9", "max_participants", 9),
    ("--segment-format 1", "format_version", 1),
]


@pytest.mark.parametrize("words, field, value", SETTINGS)
def test_a_setting_is_kept_and_if_missing_compares_it(run, new_name, stat, words, field, value):
    name, plain, words = new_name(), new_name(), words.split()
    run("shmq-create", name, "--if-missing", *words, umask=0o077)
    assert stat(name)[field] == value
    run("shmq-create", name, "--if-missing", *words)
    run("shmq-create", name, "--if-missing")
    run("shmq-create", plain)
    refusal = run("shmq-create", plain, "--if-missing", *words, code=1).stderr
    assert f"its {words[0][2:]} is".encode() in refusal


def test_a_format_that_is_yet_to_come_is_refused(run, name):
    assert b"must be 1 to" in run("shmq-create", name, "--segment-format", 99, code=2).stderr


def test_group_is_set_and_compared(run, name, stat):
    run("shmq-create", name, "--group", os.getgid())
    assert stat(name)["group"] == os.getgid()
    run("shmq-create", name, "--if-missing", "--group", os.getgid())
    run("shmq-create", name, "--if-missing", "--group", os.getgid() + 1, code=1)


def test_creating_twice_fails_and_keeps_the_messages(run, name, stat):
    run("shmq-send", name, "--create", "a")
    assert b"--if-missing" in run("shmq-create", name, code=1).stderr
    assert stat(name)["queued"] == 1


def test_readers_get_everything_and_then_the_error(run, name):
    run("shmq-send", name, "--create", "a")
    run("shmq-complete", name, "--error", "disk \x1b[31m on fire")
    result = run("shmq-recv", name, code=1)
    assert result.stdout == b"a\n"
    assert b"on fire" in result.stderr and b"\x1b" not in result.stderr
    run("shmq-complete", name, "--wait", code=1)


def test_an_error_that_comes_second_is_said_to_be_lost(run, name):
    run("shmq-send", name, "--create", "--complete")
    assert b"already completed" in run("shmq-complete", name, "--error", "late").stderr
    run("shmq-recv", name)


@pytest.mark.parametrize("verb", ["", "stream", "topic"])
@pytest.mark.parametrize("first, second, is_lost", [
    ("disk", "disk full", True),
    ("disk full", "disk", True),
    ("disk", "disk", False),
    ("x", "x" * 300, True),
    ("x" * 254, "x" * 255, True),
    ("x" * 300, "x" * 300, False),
    ("\U0001f4be" * 70, "\U0001f4be" * 70, False),
], ids=["longer", "shorter", "same", "long", "just fits", "cut", "cut before a character"])
def test_only_another_error_is_said_to_be_lost(run, name, verb, first, second, is_lost):
    shmq = ["shmq", *verb.split()]
    run(*shmq, "create", name)
    assert run(*shmq, "complete", name, "--error", first).stderr == b""
    assert (b"not get this" in run(*shmq, "complete", name, "--error", second).stderr) == is_lost


@pytest.mark.parametrize("verb", ["", "stream"])
def test_the_error_of_a_second_abort_is_said_to_be_lost(run, name, verb):
    shmq = ["shmq", *verb.split()]
    run(*shmq, "create", name)
    run(*shmq, "complete", name)
    assert run(*shmq, "complete", name, "--abort", "--error", "first").stderr == b""
    assert b"not get this" in run(*shmq, "complete", name, "--abort", "--error", "second").stderr


def test_wait_lasts_until_the_last_ack(run, spawn, name, stat, wait_for):
    run("shmq-send", name, "--create", "a")
    waiter = spawn("shmq-complete", name, "--wait")
    wait_for(lambda: stat(name)["state"] == "draining")
    run("shmq-complete", name, "--wait", "--timeout", "50ms", code=3)
    assert waiter.poll() is None
    run("shmq-recv", name)
    assert waiter.wait(60) == 0


def test_wait_ends_on_a_signal(run, spawn, name, stat, wait_for):
    run("shmq-send", name, "--create", "a")
    waiter = spawn("shmq-complete", name, "--wait")
    wait_for(lambda: stat(name)["state"] == "draining")
    waiter.send_signal(signal.SIGINT)
    assert waiter.wait(60) == 130


@pytest.mark.parametrize("stop", [["complete", "--abort"], ["rm", "--force"]])
@pytest.mark.parametrize("full", ["wait", "drop-oldest"])
def test_abort_and_forced_removal_end_idle_participants(
        run, spawn, name, stat, wait_for, stop, full):
    run("shmq-create", name, "--full", full)
    children = [spawn("shmq-recv", name), spawn("shmq-send", name)]
    wait_for(lambda: len(stat(name)["participants"]) == 2)
    run("shmq-rm", name, code=1)
    run("shmq", *stop, name)
    for child in children:
        assert child.wait(60) == 1
        assert name.encode() in child.stderr.read()


def test_rm_refuses_messages_and_goes_on_to_the_next(run, new_name):
    full, empty = new_name(), new_name()
    run("shmq-send", full, "--create", "a")
    run("shmq-create", empty)
    assert b"--force" in run("shmq-rm", full, empty, code=1).stderr
    assert os.path.exists(f"/dev/shm/shmq.{full}")
    run("shmq-rm", empty, code=1)
    run("shmq-rm", "-f", full, empty)
    assert not os.path.exists(f"/dev/shm/shmq.{full}")
