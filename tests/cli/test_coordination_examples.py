"""The example programs that docs/coordination.md points to."""
import os
import time


def example(program):
    return os.path.join(os.environ["SHMQ_BIN"], "examples", program)


def test_fan_in(run, new_name):
    a, b = new_name(), new_name()
    run("shmq-send", a, "--create", "--complete", "1", "2")
    run("shmq-send", b, "--create", "--complete", "3")
    assert run(example("fan_in"), a, b).stdout.decode() == f"{a}: 1\n{b}: 3\n{a}: 2\n"


def test_event_loop(run, spawn, name):
    run("shmq-create", name)
    loop = spawn(example("event_loop"), name)
    run("shmq-send", name, "--complete", input="x\n" * 5000)
    assert (loop.communicate(timeout=60)[0], loop.returncode) == (b"5000 messages\n", 0)


def test_publisher_and_subscriber(run, spawn, stat, wait_for, name):
    run("shmq-topic", "create", name)
    living, killed = (spawn(example("subscriber"), name) for _ in range(2))
    wait_for(lambda: len(stat(name)["subscriptions"]) == 2)
    killed.kill()
    killed.wait()
    said = run(example("publisher"), name, "hello").stdout
    assert said == b"hello: 1 delivered, 0 dropped, 0 disconnected\n"
    assert (living.communicate(timeout=60)[0], living.returncode) == (b"hello\n", 0)
    assert not [file for file in os.listdir("/dev/shm") if file.startswith(f"shmq.{name}.")]


def test_limits(run, stat, new_name):
    semaphore, bucket = new_name(), new_name()
    began = time.monotonic()
    assert run(example("limits"), semaphore, bucket, *"abcde").stdout == b"a\nb\nc\nd\ne\n"
    assert time.monotonic() - began >= (5 - 2) / 50
    assert (stat(semaphore)["acquired"], stat(semaphore)["in_use"]) == (10, 0)
