"""Many messages across the bridge: while everything is killed, and in constant memory."""
import os
import random
import re
import subprocess

import pytest
from bridging import finish, lines, numbers, pull, push
from redis_server import DURABLE

MESSAGES = 100_000


@pytest.mark.parametrize("kind", [(), ("--list",)], ids=["stream", "list"])
def test_nothing_is_lost_while_bridges_workers_and_redis_are_killed(
        run, spawn, stopped_redis, new_name, stat, wait_for, tmp_path, kind):
    seed = int(os.environ.get("SHMQ_TEST_SEED", random.randrange(1 << 32)))
    print("SHMQ_TEST_SEED", seed)
    dice = random.Random(seed)
    redis = stopped_redis.start(*DURABLE)
    source, *sinks = channels = [new_name() for _ in range(3)]
    for channel in channels:
        run("shmq-create", channel, "--max-deliveries", 0)
    outputs = []

    def worker(sink):
        outputs.append(tmp_path / str(len(outputs)))
        with open(outputs[-1], "wb") as output:
            return spawn("shmq-recv", sink, stdout=output)

    def puller(sink):
        return spawn(*pull(redis, sink, "--claim-after", "1s", "--origin", "prefix", *kind))

    def server():
        redis.mend_log()
        redis.launch(*DURABLE)
        return redis.process

    starters = {"redis": server, "pusher": lambda: spawn(*push(source, redis, *kind))}
    for sink in sinks:
        starters[f"puller {sink}"] = lambda sink=sink: puller(sink)
        starters[f"worker {sink}"] = lambda sink=sink: worker(sink)
    running = {role: redis.process if role == "redis" else start()
               for role, start in starters.items()}

    # Each kill comes while a portion is on its way, just after one of the channels has moved.
    victims = list(starters) * 8 + ["redis"] * 2
    dice.shuffle(victims)
    portion = MESSAGES // len(victims)
    for turn, role in enumerate(victims):
        producer = spawn("shmq-send", source)
        watched = [source] if role == "pusher" or dice.random() < 0.3 else sinks
        producer.stdin.write(lines(numbers(portion, first=turn * portion)))
        producer.stdin.close()
        goal = turn * portion + dice.randrange(portion // 2)
        wait_for(lambda: sum(stat(channel)["sent"] for channel in watched) >= goal)
        assert running[role].poll() is None, finish(running[role])
        running[role].kill()
        running[role].wait()
        running[role] = starters[role]()
        assert producer.wait(timeout=60) == 0

    # One machine is lost for good, with whatever it holds.
    lost, survivor = sinks
    running.pop(f"worker {lost}").kill()
    extra = MESSAGES
    while not stat(lost)["queued"]:
        run("shmq-send", source, input=lines(numbers(1000, first=extra)))
        extra += 1000
    running.pop(f"puller {lost}").kill()
    run("shmq-rm", "--force", lost)
    run("shmq-complete", source)
    for role in ("pusher", f"puller {survivor}", f"worker {survivor}"):
        finish(running[role])

    # A killed worker may have written half a line, which it had not acked.
    seen = {line for output in outputs for line in re.findall(rb".*\n", output.read_bytes())}
    print("deliveries", sum(output.read_bytes().count(b"\n") for output in outputs), "of", extra)
    if kind:  # an item has no origin, so a pusher's repeat gets an id of its own
        assert {line.split()[1] for line in seen} == set(numbers(extra))
        assert (redis("LLEN", "s"), redis("XLEN", "s:pending")) == (0, 0)
    else:
        assert sorted(line.split()[1] for line in seen) == sorted(numbers(extra))
        assert redis.pending("s", "g") == {}
    assert len({line.split()[0] for line in seen}) == len(seen)
    assert redis("XLEN", "s:dead") == 0


def test_nothing_is_lost_after_redis_dies_while_logging_a_transaction(run, stopped_redis, name):
    redis = stopped_redis.start(*DURABLE)
    redis.pipeline([("MULTI",), ("LPUSH", "s", "torn"), ("LPUSH", "s", "torn"), ("EXEC",)])
    redis.kill()
    os.truncate(redis.log_file(), redis.log_file().read_bytes().rindex(b"torn"))

    redis.mend_log()
    redis.start(*DURABLE)
    run("shmq-send", name, "--create", "--complete", "confirmed")
    run(*push(name, redis, "--list"))
    redis.kill()
    assert redis.start(*DURABLE)("LRANGE", "s", 0, -1) == [b"confirmed"]


def private_kib(child):
    return int(re.search(r"RssAnon:\s*(\d+)", open(f"/proc/{child.pid}/status").read())[1])


def test_memory_does_not_grow_with_the_traffic(run, spawn, redis, new_name):
    source, sink = new_name(), new_name()
    # ASan would otherwise keep what is freed.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    bridges = [spawn(*command, "--create", env={**os.environ, "ASAN_OPTIONS": options})
               for command in (push(source, redis), pull(redis, sink))]

    def after(count):
        worker = spawn("shmq-recv", sink, "--wait", "--count", count, stdout=subprocess.DEVNULL)
        run("shmq-send", source, "--wait", input=lines(numbers(count)))
        finish(worker)
        return [private_kib(bridge) for bridge in bridges]

    # Keeping even one small allocation for each message would take 9 MiB.
    for warm, later in zip(after(50_000), after(300_000)):
        assert later - warm < 3072
