"""Processes of release 0.1 and of this build, side by side, as in a rolling upgrade."""
import json
import mmap
import os
import random
import signal
import struct

import pytest

KILLS = 120
LEDGER_BYTES = 1 << 30  # one for each message, and untouched beyond those
BATCH, PLACES, SENT = 4, 8, 1  # as in participant.c
DRAWN, REPEATS, STEPS = range(3)
MARKS_AT = 8 * (STEPS + PLACES)


@pytest.fixture(params=["old-first", "new-first"])
def sides(request, old, new):
    """The two bin folders, each way round."""
    return (old, new) if request.param == "old-first" else (new, old)


@pytest.fixture
def shmq(run):
    return lambda side, *argv, **options: run(side / "shmq", *argv, **options)


@pytest.fixture
def stat(shmq):
    return lambda side, name: json.loads(shmq(side, "stat", name, "--json").stdout)


@pytest.fixture
def create(shmq, new):
    """Makes a channel of format 1, with either side."""
    return lambda side, name, *options: shmq(side, "create", name, *options,
                                             *["--segment-format=1"] * (side == new))


@pytest.fixture
def hold(spawn):
    def start(side, *arguments):
        child = spawn(side / "tests/holder", *arguments)
        assert child.stdout.readline() == b"ready\n"
        return child

    return start


@pytest.fixture
def ledger(tmp_path):
    with open(tmp_path / "ledger", "w+b") as file:
        file.truncate(LEDGER_BYTES)
        return mmap.mmap(file.fileno(), 0)


def format_of(name):
    with open(f"/dev/shm/shmq.{name}", "rb") as file:
        return struct.unpack("=8xI", file.read(12))[0]


def kill(child):
    child.kill()
    assert child.wait() == -signal.SIGKILL, child.stderr.read()


@pytest.mark.parametrize("options", [[], ["--containers"]], ids=["mutexes", "token-locks"])
def test_traffic_outlasts_kills_of_both(shmq, stat, create, spawn, wait_for, name, sides, ledger,
                                        tmp_path, options):
    create(sides[0], name, "--capacity=64", "--max-size=16k", "--memory=128k",
           "--max-deliveries=0", *options)
    counts = memoryview(ledger)[:MARKS_AT].cast("Q")
    places = [(side, role) for role in ("write", "read") for side in sides]

    def start(place):
        side, role = places[place]
        return spawn(side / "tests/participant", role, name, tmp_path / "ledger", place)

    def has_worked(place, since):
        for child in children:
            assert child.poll() is None, child.stderr.read()
        return counts[STEPS + place] > since

    children = [start(place) for place in range(len(places))]
    victims = list(range(len(places))) * (KILLS // len(places))
    random.shuffle(victims)
    for place in victims:
        since = counts[STEPS + place]
        wait_for(lambda: has_worked(place, since))
        kill(children[place])
        children[place] = start(place)

    # The side that did not make the channel is left to finish alone.
    for child in children[:-1]:
        kill(child)
    shmq(sides[1], "complete", name)
    assert children[-1].wait(60) == 0, children[-1].stderr.read()

    marks = ledger[MARKS_AT:MARKS_AT + counts[DRAWN]]
    assert marks.count(SENT) == 0, "messages were sent and never received"
    assert counts[REPEATS] <= BATCH * (KILLS // 2 + 1)
    received = len(marks) - marks.count(0)
    shmq(sides[1], "drain", name)
    for side in sides:
        status = stat(side, name)
        assert dict(state="done", sent=received, acked=received, reserved=0,
                    memory_used=0).items() <= status.items()
        assert status["crashes"] >= KILLS


def test_a_lease_is_kept_while_its_holder_lives_and_no_longer(shmq, create, hold, name, sides):
    one, other = sides
    create(other, name)
    shmq(other, "send", name, "job")
    holder = hold(one, name, "lease", 1)
    shmq(other, "recv", name, "--timeout=250ms", code=3)
    kill(holder)
    assert shmq(other, "recv", name, "--count=1", "--timeout=10").stdout == b"job\n"


@pytest.mark.parametrize("options", [[], ["--containers"]], ids=["mutexes", "token-locks"])
@pytest.mark.parametrize("held", [("lock", "-"), ("reserve", 4096)], ids=lambda held: held[0])
def test_what_a_dead_writer_held_is_taken_back(shmq, create, hold, name, sides, held, options):
    one, other = sides
    create(one, name, "--memory=4k", *options)
    kill(hold(one, name, *held))
    shmq(other, "send", name, "y" * 4096, "--timeout=10", "--complete")
    assert shmq(one, "recv", name).stdout == b"y" * 4096 + b"\n"


def test_a_dead_letter_keeps_its_reason_and_can_be_requeued(shmq, create, hold, name, sides):
    one, other = sides
    create(one, name)
    shmq(one, "send", name, "job")
    hold(one, name, "dead-letter", "no good").communicate()
    assert b"no good" in shmq(other, "stat", name, "--messages").stdout
    shmq(other, "drain", name, "--requeue-dead")
    assert shmq(one, "recv", name, "--count=1", "--timeout=10").stdout == b"job\n"


def test_format_1_is_made_on_request_alone(shmq, create, new_name, old, new):
    by_old, by_new, by_default = new_name(), new_name(), new_name()
    create(old, by_old)
    create(new, by_new)
    shmq(new, "create", by_default)
    assert [format_of(name) for name in (by_old, by_new, by_default)] == [1, 1, 2]
    assert os.path.getsize(f"/dev/shm/shmq.{by_old}") == os.path.getsize(f"/dev/shm/shmq.{by_new}")


@pytest.mark.parametrize("line", ["send NAME x", "send NAME x --create", "recv NAME", "stat NAME",
                                  "complete NAME", "drain NAME --all", "rm NAME"])
def test_the_release_refuses_format_2_and_leaves_it_be(shmq, name, old, new, line):
    shmq(new, "send", name, "--create", "kept")
    with open(f"/dev/shm/shmq.{name}", "rb") as file:
        before = file.read()
        said = shmq(old, *line.replace("NAME", name).split(), code=1).stderr
        assert b"format version 2" in said and b"damaged" not in said
        file.seek(0)
        assert file.read() == before
    assert shmq(new, "recv", name, "--count=1").stdout == b"kept\n"


def test_a_topic_takes_publishers_and_subscribers_of_both(shmq, stat, create, spawn, name, new_name,
                                                          sides):
    shmq(sides[0], "topic", "create", name)
    readers = []
    for side in sides:
        channel = new_name()
        create(side, channel, "--capacity=8")
        shmq(side, "topic", "subscribe", name, channel)
        readers.append(spawn(side / "shmq", "recv", channel))
    events = [[b"%s %d" % (who, n) for n in range(500)] for who in (b"a", b"b")]
    publishers = [spawn(side / "shmq", "topic", "publish", name, *own)
                  for side, own in zip(sides, events)]
    assert [publisher.wait(60) for publisher in publishers] == [0, 0]
    shmq(sides[1], "topic", "complete", name)
    for reader in readers:
        lines = reader.communicate(timeout=60)[0].splitlines()
        assert sorted(lines, key=lambda line: line[0]) == events[0] + events[1]
    assert [stat(side, name)["published"] for side in sides] == [1000, 1000]


def test_an_old_publisher_names_a_subscriber_that_is_too_new(shmq, name, new_name, old, new):
    channel = new_name()
    shmq(new, "topic", "subscribe", name, channel, "--create")
    said = shmq(old, "topic", "publish", name, "event", code=1).stderr
    assert channel.encode() in said and b"format version 2" in said


def test_a_semaphore_counts_both_and_frees_the_slot_of_the_dead(shmq, stat, spawn, name, sides):
    one, other = sides
    holder = spawn(one / "shmq", "limit", name, "--slots=1", "--", "sh", "-c", "echo in; exec cat")
    assert holder.stdout.readline() == b"in\n"
    shmq(other, "limit", name, "--timeout=250ms", "--", "true", code=3)
    kill(holder)
    shmq(other, "limit", name, "--timeout=10", "--", "true")
    assert [stat(side, name)["crashes"] for side in sides] == [1, 1]


def test_a_bucket_counts_both(shmq, name, sides):
    for side in sides:
        shmq(side, "limit", name, "--rate=1/h", "--burst=2", "--timeout=10", "--", "true")
    for side in sides:
        shmq(side, "limit", name, "--timeout=20ms", "--", "true", code=3)


def test_a_program_of_the_release_can_copy_a_config_that_has_grown(run, shmq, old, new, name,
                                                                   new_name):
    library = new.parent / "lib/libshmq.so.0"
    if b"libasan" in run("readelf", "-d", library).stdout:
        pytest.skip("a sanitized library cannot be loaded into a plain program")
    shmq(new, "create", name)
    run("env", f"LD_PRELOAD={library}", old / "tests/copier", name, new_name())


def test_an_old_channel_is_upgraded_by_saving_it(run, name, old, new):
    run(old / "shmq-send", name, "--create", "poison", "a", "x" * 999)
    run(old / "tests/holder", name, "dead-letter", "no good")
    run(new / "shmq-restore", name, input=run(new / "shmq-save", name, "--remove").stdout)
    run(new / "shmq-send", name, "--priority", 1, "urgent")
    assert run(new / "shmq-recv", name, "--count", 3).stdout == b"urgent\na\n" + b"x" * 999 + b"\n"
    assert b"no good" in run(new / "shmq-stat", name, "--messages").stdout
