"""Messages pass from C through C++ and Rust to Python, exactly once, while each is killed."""
import random
import signal

import pytest

KILLS = 40  # of each stage
BETWEEN = 250  # the most messages that come out of the chain between two kills
ROOM = 64  # of each channel
COUNT = 4 * KILLS * BETWEEN + 5 * ROOM  # so many that no stage finishes before the last kill

LAST_STAGE = """
import sys, shmq
with shmq.Reader(sys.argv[1]) as reader, shmq.Writer(sys.argv[2]) as writer:
    for message in reader:
        writer.forward(message, bytes(message) + b" python")
    writer.complete()
"""


def test_each_message_arrives_once(cargo, build, spawn, wait_for, monkeypatch):
    cargo("build", "--example", "relay", "--features", "system")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "lib"))
    monkeypatch.syspath_prepend(build / "python")
    import shmq

    commands = [
        [build / "bin/tests/rust_source", "a", COUNT],
        [build / "bin/tests/rust_relay", "a", "b"],
        [build / "rust/target/debug/examples/relay", "b", "c"],
        [build / "python/python", "-B", "-c", LAST_STAGE, "c", "d"],
    ]
    for channel in "abcd":
        shmq.create(channel, shmq.Config(capacity=ROOM, max_deliveries=0))
    stages = [spawn(*command) for command in commands]
    arrived = []

    def collect(count):
        for _ in range(count):
            with reader.recv(60) as message:
                arrived.append(bytes(message))

    def has_opened_its_output(stage):
        assert stages[stage].poll() is None, stages[stage].stderr.read()
        return any(p.pid == stages[stage].pid for p in shmq.stat("abcd"[stage]).participants)

    with shmq.Reader("d") as reader:
        for victim in random.sample([0, 1, 2, 3] * KILLS, 4 * KILLS):
            wait_for(lambda: has_opened_its_output(victim))
            collect(random.randrange(BETWEEN))  # this makes room, so the stages are at work
            stages[victim].kill()
            errors = stages[victim].communicate()[1]
            assert (stages[victim].returncode, errors) == (-signal.SIGKILL, b"")
            stages[victim] = spawn(*commands[victim])
        collect(COUNT - len(arrived))
        with pytest.raises(shmq.ClosedError):
            reader.recv(60)

    assert [stage.wait(60) for stage in stages] == [0] * 4
    assert sorted(arrived) == sorted(b"%d c c++ rust python" % n for n in range(COUNT))
    statuses = [shmq.stat(channel) for channel in "abcd"]
    assert all(status.crashes >= KILLS for status in statuses)
    assert all(status.redelivered > 0 for status in statuses[:3])
