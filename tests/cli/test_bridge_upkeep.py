"""What an operator of the bridge sees to: consumers, old ends, dead letters and clusters."""
import signal

import pytest
from bridging import end_stream, finish, lines, next_report, numbers, pull, push
from redis_server import as_dict, reserved_port


def consumers(redis):
    return sorted(as_dict(each)["name"] for each in redis("XINFO", "CONSUMERS", "s", "g"))


def requeue(redis, *options):
    return ("shmq-bridge", "requeue", redis.url, "s", *options)


def test_a_puller_that_stops_in_order_leaves_its_group(run, spawn, redis, name):
    redis.add("s", ["x"])
    puller = spawn(*pull(redis, name, "--create", "--consumer", "pod"))
    run("shmq-recv", name, "--wait", "--count", 1)
    assert consumers(redis) == [b"pod"]
    puller.terminate()
    finish(puller, 128 + signal.SIGTERM)
    assert consumers(redis) == []


def test_a_killed_puller_is_removed_by_another_once_nothing_is_pending(
        run, spawn, redis, new_name, stat, wait_for):
    lost, sink = new_name(), new_name()
    redis.add("s", ["x"])
    run("shmq-create", lost)
    first = spawn(*pull(redis, lost, "--consumer", "killed"))
    wait_for(lambda: stat(lost)["sent"] == 1)
    first.kill()
    run("shmq-send", sink, "--create", "--capacity", 1, "local")  # so it has no room to claim
    spawn(*pull(redis, sink, "--consumer", "heir", "--claim-after", "100ms"))
    redis.wait_for_calls(b"eval", 12)
    assert redis.pending("s", "g") == {"killed": 1}
    assert run("shmq-recv", sink, "--count", 2).stdout == b"local\nx\n"
    wait_for(lambda: b"killed" not in consumers(redis))


def test_a_puller_with_unfinished_entries_stays_in_its_group(run, spawn, redis, name, wait_for):
    redis.add("s", ["x"])
    puller = spawn(*pull(redis, name, "--create", "--consumer", "pod", "--grace", "10ms"))
    wait_for(lambda: redis.pending("s", "g"))
    puller.terminate()
    finish(puller, 128 + signal.SIGTERM)
    assert redis.pending("s", "g") == {"pod": 1}


@pytest.mark.parametrize("kind", [(), ("--list",)])
def test_a_puller_that_finds_only_an_old_end_says_so(run, spawn, redis, new_name, kind):
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", "--complete", "x")
    run(*push(source, redis, *kind))
    first = spawn(*pull(redis, sink, "--create", *kind))
    run("shmq-recv", sink, "--wait")
    assert finish(first) == ""
    for channel in (sink, new_name()):
        errors = run(*pull(redis, channel, "--create", *kind)).stderr
        assert b"had ended before this puller started" in errors and b'"s:pushers"' in errors


def test_an_empty_run_that_ends_later_is_no_old_end(spawn, redis, name):
    puller = spawn(*pull(redis, name, "--create"))
    redis.wait_for_calls(b"hvals", 1)
    end_stream(redis)
    assert finish(puller) == ""


@pytest.mark.parametrize("kind", [(), ("--list",)])
def test_dead_letters_come_round_again(run, spawn, redis, new_name, hold, stat, wait_for, kind):
    source, sink = new_name(), new_name()
    run("shmq-send", source, "--create", input=lines(numbers(40)))
    run("shmq-create", sink)
    spawn(*push(source, redis, *kind))
    spawn(*pull(redis, sink, *kind))
    wait_for(lambda: stat(sink)["sent"] == 40)
    hold(sink, "dead-letter-all", "no good").communicate()
    wait_for(lambda: redis("XLEN", "s:dead") == 40)
    if kind:
        assert b"add --list" in run(*requeue(redis), code=1).stderr
    assert run(*requeue(redis, *kind)).stdout == b"requeued 40 dead letters\n"
    assert run("shmq-recv", sink, "--count", 40).stdout == lines(numbers(40))
    assert run(*requeue(redis, *kind)).stdout == b"requeued 0 dead letters\n"


@pytest.mark.parametrize("direction", ["push", "pull"])
def test_stat_tells_of_a_bridge_that_cannot_use_redis(run, spawn, stopped_redis, name, stat,
                                                      wait_for, direction):
    def troubles():
        return [problem["text"] for problem in stat(name)["problems"]
                if problem["kind"] == "trouble"]

    redis = stopped_redis
    run("shmq-create", name)
    bridge = spawn(*(push(name, redis) if direction == "push" else pull(redis, name)))
    assert "Redis: No such file" in wait_for(troubles)[0]
    assert b"Nothing is wrong" not in run("shmq-stat", name).stdout
    assert b"shmq-bridge" in run("shmq-stat", name, "--check", "--strict", code=1).stderr
    metric = f'shmq_troubled_participants{{channel="{name}"}} 1'
    assert metric in run("shmq-stat", name, "--prometheus").stdout.decode()
    redis.start()
    wait_for(lambda: not troubles())
    assert b"Nothing is wrong" in run("shmq-stat", name).stdout
    redis.kill()
    wait_for(troubles)
    bridge.kill()
    wait_for(lambda: not troubles())


def bury(redis, own_fields, group="g"):
    redis.pipeline(("XADD", "s:dead", "*", *own, "reason", "no good", "entry", "1-1",
                    "group", group, "consumer", "c") for own in own_fields)


def test_requeue_keeps_the_fields_and_leaves_what_it_cannot_send(run, redis):
    own = [b"reason", b"its own", b"group", b"h", b"data", b"\0"]
    bury(redis, [own, [], numbers(10000)])
    bury(redis, [["data", "another group's"]], group="h")
    result = run(*requeue(redis, "--group", "g"))
    assert b"requeued 2" in result.stdout and b"1 stays" in result.stderr
    assert [fields for _, fields in redis("XRANGE", "s", "-", "+")] == [own, numbers(10000)]
    assert [letter["group"] for letter in redis.entries("s:dead")] == [b"g", b"h"]


def test_requeue_ends_though_the_letters_fail_again(run, spawn, redis, name, wait_for):
    bury(redis, (["no", "payload"] for _ in range(2000)))
    spawn(*pull(redis, name, "--create"))
    assert run(*requeue(redis)).stdout == b"requeued 2000 dead letters\n"
    wait_for(lambda: redis("XLEN", "s:dead") == 2000)


def test_killing_requeue_loses_nothing(run, spawn, redis):
    bury(redis, (["data", number] for number in numbers(20000)))
    kills = 0
    for goal in range(1000, 9000, 1000):
        child = spawn(*requeue(redis))
        while redis("XLEN", "s") < goal:
            assert child.poll() is None
        child.kill()
        kills += child.wait() == -signal.SIGKILL and redis("XLEN", "s:dead") > 0
    run(*requeue(redis))
    assert kills > 0 and redis("XLEN", "s:dead") == 0
    assert set(redis.payloads("s")) == set(numbers(20000))
    assert redis("XLEN", "s") <= 20000 + 16 * 8


def test_requeue_frees_nothing_that_a_full_redis_refuses(spawn, redis):
    bury(redis, [["data", "x"]])
    redis.add("s", ["first"])
    redis("CONFIG", "SET", "maxmemory", 1)
    child = spawn(*requeue(redis))
    assert "OOM" in next_report(child)
    assert redis("XLEN", "s:dead") == 1
    redis("CONFIG", "SET", "maxmemory", 0)
    finish(child)
    assert (redis.payloads("s"), redis("XLEN", "s:dead")) == ([b"first", b"x"], 0)


@pytest.mark.parametrize("kind", [(), ("--list",)])
def test_a_hash_tag_keeps_the_keys_on_one_shard(run, spawn, stopped_redis, new_name, kind):
    if not stopped_redis.start()("CONFIG", "GET", "cluster-port"):
        pytest.skip("this Redis cannot be told its cluster's port")
    stopped_redis.kill()
    source, sink = new_name(), new_name()
    with reserved_port() as port, reserved_port() as bus:
        redis = stopped_redis.start("--bind", "127.0.0.1", "--port", port, "--cluster-port", bus,
                                    "--cluster-enabled", "yes")
    run("shmq-send", source, "--create", "--complete", "a", "too large")
    run("shmq-create", sink, "--max-size", 1)
    pusher = spawn("shmq-bridge", "push", source, redis.url, "{s}", *kind)
    assert "CLUSTERDOWN" in next_report(pusher)
    redis("CLUSTER", "ADDSLOTS", *range(16384))
    finish(pusher)
    puller = spawn("shmq-bridge", "pull", redis.url, "{s}", sink, "--group", "g", *kind)
    assert run("shmq-recv", sink).stdout == b"a\n"
    finish(puller)
    assert run("shmq-bridge", "requeue", redis.url, "{s}", *kind).stdout.startswith(b"requeued 1")
    assert b'hash tag, as in "{s}"' in run(*push(source, redis, *kind), code=1).stderr
