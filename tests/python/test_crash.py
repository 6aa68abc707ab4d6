"""A C producer, and Python workers that are killed on the way."""
import os
import signal
import sys
from hashlib import sha256
from pathlib import Path

import pytest
import shmq

WORKER = Path(__file__).parents[2] / "docs/examples/worker.py"
LINES = [b"%d %s\n" % (n, b"x" * (n % 300)) for n in range(20_000)]


@pytest.fixture
def producer(name, spawn, tmp_path):
    shmq.create(name, shmq.Config(capacity=16))
    (tmp_path / "input").write_bytes(b"".join(LINES))
    with open(tmp_path / "input") as lines:
        return spawn(os.environ["SHMQ_BIN"] + "/examples/producer", name, stdin=lines)


def test_a_worker_killed_with_a_message_in_hand_loses_nothing(name, producer, python):
    doomed = python("""
        import os, signal
        for message in shmq.Reader(name):
            with message:
                if message.id == 10_000:
                    os.kill(os.getpid(), signal.SIGKILL)
                os.write(1, message.data)
    """)
    done = doomed.communicate(timeout=60)[0].splitlines(keepends=True)
    assert doomed.returncode == -signal.SIGKILL
    with shmq.Reader(name) as reader:
        for message in reader:
            with message:
                done.append(bytes(message))
    assert done == LINES and producer.wait(60) == 0
    status = shmq.stat(name)
    assert (status.state, status.acked, status.redelivered) == ("done", len(LINES), 1)
    assert [(crash.pid, crash.holding) for crash in status.recent_crashes] == [(doomed.pid, 1)]


def test_the_example_worker_may_be_killed_or_stopped_at_any_moment(name, producer, spawn):
    output = []
    for ending in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, None:
        worker = spawn(sys.executable, WORKER, name)
        output += [worker.stdout.readline() for _ in range(1000)]
        if ending:
            worker.send_signal(ending)
        output += worker.stdout.readlines()
        assert worker.wait(60) == (-ending if ending == signal.SIGKILL else 0)
    expected = {f"{n} {sha256(line).hexdigest()}\n".encode() for n, line in enumerate(LINES, 1)}
    assert set(output) == expected and len(output) <= len(LINES) + 3
    assert shmq.stat(name).crashes == 3
