"""Each format opens whole, as its first release wrote it. Never change generate.sh's fixtures."""
import json
import os
import pathlib
import platform
import shutil
import struct
import subprocess

import pytest

FIXTURES = pathlib.Path(__file__).with_name("1")
FORMATS = ["1", "2"]
STATUSES = [(folder, status) for folder in FORMATS
            for status in json.loads((FIXTURES.with_name(folder) / "stat.json").read_text())]

# Not in a segment's bytes, or else a matter of the clock or of wording.
MAY_DIFFER = {"owner_uid", "group", "problems", "oldest_queued_seconds", "oldest_lease_seconds",
              "oldest_held_seconds", "attached_seconds", "age_seconds", "held_seconds",
              "delay_seconds", "ttl_seconds"}
MIXED_SIZES = dict(enumerate([10, 20, 300, 40, 50, 60, 700, 0, 128, 129, 1000], start=1))


def shmq(*argv, input=b"", code=0):
    result = subprocess.run([f"{os.environ['SHMQ_BIN']}/shmq", *map(str, argv)], input=input,
                            capture_output=True, timeout=60)
    assert result.returncode == code, result.stderr
    return result


def own(name):
    """A name for this run's copy. Those that the topic holds keep their length."""
    if name.endswith("subscriber"):
        return name.replace("subscriber", f"sub{os.getpid():07}")
    return f"test-{os.getpid()}-{name}"


@pytest.fixture(params=FORMATS)
def restored(request):
    if platform.machine() != "x86_64":
        pytest.skip("the fixtures hold x86-64's mutexes")
    copies = []
    for file in FIXTURES.with_name(request.param).glob("shmq*"):
        prefix, name = file.name.split(".")
        copies.append(pathlib.Path(f"/dev/shm/{prefix}.{own(name)}"))
        copies[-1].touch(0o600)
        copies[-1].write_bytes(file.read_bytes().replace(b"subscriber", own("subscriber").encode()))
    yield
    for copy in copies:
        copy.unlink()


def stat(name):
    return json.loads(shmq("stat", own(name), "--json", "--messages").stdout)


def records(sizes, *numbers):
    return b"".join(struct.pack("<I", sizes[n]) + bytes((n + i) % 256 for i in range(sizes[n]))
                    for n in numbers)


def receive(name, *options, code=0):
    return shmq("recv", own(name), "--format=len32", "--timeout=10", *options, code=code)


def assert_covers(now, then, where):
    """Fields may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}.{key}"
            if key not in MAY_DIFFER:
                is_segment = key in ("name", "channel") and "producers" not in where
                assert_covers(now[key], own(value) if is_segment else value, f"{where}.{key}")
    elif isinstance(then, list):
        for index, (new, old) in enumerate(zip(now, then, strict=True)):
            assert_covers(new, old, f"{where}[{index}]")
    else:
        assert now == then, where


@pytest.mark.parametrize("restored, then", STATUSES, indirect=["restored"],
                         ids=[f"{folder}-{status['name']}" for folder, status in STATUSES])
def test_stat_says_what_it_said_then(restored, then):
    assert_covers(stat(then["name"]), then, then["name"])


def test_every_message_comes_out_whole_and_the_channel_goes_on(restored):
    assert receive("mixed", "--count=7").stdout == records(MIXED_SIZES, 4, 6, 7, 8, 9, 10, 11)
    shmq("drain", own("mixed"), "--requeue-dead")
    assert receive("mixed", "--count=2").stdout == records(MIXED_SIZES, 2, 3)
    delayed = shmq("drain", own("mixed"), "--all", "--print", "--format=len32").stdout
    assert delayed == records(MIXED_SIZES, 5)

    # All its memory is free again.
    shmq("send", own("mixed"), *["x" * 1000] * 4, "--timeout=10", "--complete")
    assert receive("mixed").stdout == (struct.pack("<I", 1000) + b"x" * 1000) * 4
    totals = dict(state="done", sent=15, acked=14, drained=1, reserved=0, crashes=3)
    assert totals.items() <= stat("mixed").items()


@pytest.mark.parametrize("restored", ["2"], indirect=True)
def test_scheduled_messages_keep_their_order_and_a_producer_its_count(restored):
    sizes = dict.fromkeys(range(1, 6), 200)
    assert receive("scheduled", "--count=4").stdout == records(sizes, 4, 1, 3, 5)
    shmq("send", own("scheduled"), "--producer=importer", input=b"1\n2\n3\n4\n5\n6\n")
    assert shmq("recv", own("scheduled"), "--count=1").stdout == b"6\n"
    assert shmq("peek", own("scheduled"), "--format=len32").stdout == records(sizes, 2)
    assert stat("scheduled")["forwards_remembered"] == 1


@pytest.mark.parametrize("name", ["mutex-held", "token-held"])
def test_a_dead_writers_lock_is_repaired(restored, name):
    assert "needs-repair" in [problem["kind"] for problem in stat(name)["problems"]]
    shmq("send", own(name), "\x03\x04", "--timeout=10", "--complete")
    assert receive(name).stdout == records({1: 10, 2: 200, 3: 2}, 1, 2, 3)


def test_ended_channels_give_their_errors(restored):
    result = receive("failed", code=1)
    assert result.stdout == records({2: 10, 3: 10}, 2, 3) and b"out of input" in result.stderr
    assert b"called off" in receive("aborted", code=1).stderr


def test_the_topic_serves_its_durable_subscriber_alone(restored):
    assert shmq("recv", own("durable-subscriber"), "--count=1").stdout == b"one\n"
    shmq("topic", "publish", own("news"), "three", "--complete")
    assert shmq("recv", own("durable-subscriber")).stdout == b"three\n"
    assert stat("transient-subscriber")["sent"] == 0


@pytest.mark.parametrize("name, limit, most", [
    ("semaphore", ["--slots=3"], 3),
    ("bucket", ["--rate=2.5/s", "--burst=4"], 4),
])
def test_the_limiters_give_all_that_they_have(restored, name, limit, most):
    shmq("limit", own(name), *limit, "--weight", most, "--timeout=10", "--", "true")
    assert stat(name)["acquired"] == 2 + most


def test_the_job_log_resumes(tmp_path):
    log = shutil.copy(FIXTURES / "joblog", tmp_path)
    result = shmq("run", "--joblog", log, "--resume", "--keep-order", "--each", "cat",
                  input=b"b\n\nc\na\nb\nb\n")
    assert result.stdout == b"c\nb\n"
