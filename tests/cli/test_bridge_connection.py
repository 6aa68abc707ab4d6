"""The bridge's command line, its URLs and logins, and a Redis that is down, loading or full."""
import os
import signal
import socket
import urllib.parse

import pytest
from bridging import ACL, end_stream, finish, lines, next_report, numbers, pull, push
from redis_server import reserved_port

PASSWORD = "s3cr@t/:%w?rd"
QUOTED = urllib.parse.quote(PASSWORD, safe="")


@pytest.fixture
def one_message(run, name):
    run("shmq-send", name, "--create", "--complete", "hello")
    return name


def with_password(password):
    return dict(env={**os.environ, "SHMQ_REDIS_PASSWORD": password})


def lock_up(redis):
    redis("CONFIG", "SET", "requirepass", PASSWORD)
    redis.preamble = [("AUTH", PASSWORD)]


@pytest.mark.parametrize("line, says", [
    ("push NAME URL", "too few arguments"),
    ("shove NAME URL s", "push or pull"),
    ("pull URL s NAME", "needs --group"),
    ("push NAME URL s --group g", "--group is for pull"),
    ("pull URL s NAME --group g --max-backlog 1", "--max-backlog is for push"),
    ("pull URL s NAME --group g --capacity 1", "needs --create"),
    ("pull URL s NAME --group g --file-group 0", "--file-group is a setting"),
    ("pull URL s NAME --group g --claim-after 1ms", "--claim-after"),
    ("push NAME URL s --field origin", "--field"),
    ("push NAME PATH s", "neither redis:// nor unix://"),
    ("push NAME unix:// s", "no socket"),
    ("push NAME URL?db=one s", "database"),
    ("push NAME URL?timeout=1 s", "only db=N"),
    ("push NAME unix://alice@PATH s", "no password"),
    ("push NAME URL/" + "x" * 100 + " s", "107 bytes"),
    ("push NAME rediss:// s", "no host"),
    ("push NAME URL s --cacert ca.pem", "must start with rediss://"),
    ("push NAME URL s --list --no-trim", "--no-trim is for a stream"),
    ("pull URL s NAME --list --field body", "--field is for a stream"),
    ("requeue URL s NAME", "too many arguments"),
    ("requeue URL s --create", "--create is for push and pull"),
    ("push NAME redis:// s", "no host"),
    ("push NAME redis://[ s", "IPv6"),
    ("push NAME URL jobs://alice@example", "only the URL"),
    ("pull URL s NAME --group g --consumer=worker://alice@example", "only the URL"),
])
def test_wrong_usage_is_named(run, stopped_redis, name, line, says):
    for word, value in dict(NAME=name, URL=stopped_redis.url, PATH=stopped_redis.path).items():
        line = line.replace(word, value)
    assert says in run("shmq-bridge", *line.split(), code=2).stderr.decode()


def test_help_shows_both_directions(run):
    text = run("shmq", "bridge", "--help").stdout.decode()
    assert "push NAME URL STREAM" in text and "pull URL STREAM NAME" in text


@pytest.mark.parametrize("mode", ["drop-write", "drop-newest", "drop-oldest"])
def test_dropping_channels_are_refused(run, redis, name, mode):
    run("shmq-create", name, "--full", mode)
    for command in (push(name, redis), pull(redis, name)):
        assert mode.encode() in run(*command, code=1).stderr
    assert redis("DBSIZE") == 0


def test_capacity_zero_can_be_pushed_but_not_pulled_into(run, spawn, redis, name):
    assert b"capacity 0" in run(*pull(redis, name, "--create", "--capacity", 0), code=1).stderr
    pusher = spawn(*push(name, redis))
    run("shmq-send", name, "--complete", "a", "b")
    finish(pusher)
    assert len({entry["origin"] for entry in redis.entries("s")}) == 2


@pytest.mark.parametrize("key", ["s", "s:pushers", "s:dead"])
def test_a_key_of_the_wrong_type_ends_it(run, redis, one_message, key, stat):
    redis("SET", key, "precious")
    for command in (push(one_message, redis), pull(redis, one_message)):
        assert f'"{key}" holds a string'.encode() in run(*command, code=1).stderr
    assert (redis("GET", key), stat(one_message)["queued"]) == (b"precious", 1)


def test_tcp_with_a_password_and_a_database(spawn, stopped_redis, one_message):
    redis = stopped_redis
    redis.preamble = [("AUTH", PASSWORD)]
    with reserved_port() as port:
        redis.url = f"redis://:{QUOTED}@127.0.0.1:{port}/3"
        pusher = spawn(*push(one_message, redis))
        assert f"127.0.0.1:{port}, and will keep trying" in next_report(pusher)
        redis.start("--bind", "127.0.0.1", "--port", port, "--requirepass", PASSWORD)
        finish(pusher)
    redis.preamble.append(("SELECT", 3))
    assert redis.payloads("s") == [b"hello"]


def test_an_acl_user_with_the_password_in_the_environment(run, spawn, redis, one_message, new_name):
    redis("ACL", "SETUSER", "alice", "on", ">" + PASSWORD, *ACL)
    redis.url = f"unix://alice@{redis.path}?db=2"
    sink = new_name()
    run(*push(one_message, redis), **with_password(PASSWORD))
    puller = spawn(*pull(redis, sink, "--create"), **with_password(PASSWORD))
    assert run("shmq-recv", sink, "--wait").stdout == b"hello\n"
    finish(puller)
    assert redis("DBSIZE") == 0
    redis("ACL", "SETUSER", "alice", "-eval")
    assert b"NOPERM" in run(*push(one_message, redis), code=1, **with_password(PASSWORD)).stderr


@pytest.mark.parametrize("login, says", [(":s3crooked@", b"password is wrong"),
                                         ("", b"wants a password")])
def test_a_bad_login_ends_it(run, redis, one_message, login, says):
    lock_up(redis)
    redis.url = f"unix://{login}{redis.path}"
    for command in (push(one_message, redis), pull(redis, one_message)):
        errors = run(*command, code=1).stderr
        assert says in errors and b"s3cr" not in errors


def test_a_database_that_is_not_there_ends_it(run, redis, one_message):
    redis.url += "?db=99"
    assert b"out of range" in run(*push(one_message, redis), code=1).stderr


def test_the_password_is_never_shown(run, spawn, stopped_redis, one_message):
    redis = stopped_redis
    url = redis.url = f"unix://alice:{PASSWORD}@{redis.path}"
    pusher = spawn(*push(one_message, redis))
    shown = [next_report(pusher).encode(), open(f"/proc/{pusher.pid}/cmdline", "rb").read()]
    for words in [(url, "a", "b", "c"), ("push", url, one_message, "s"), ("push", url, url, "s"),
                  ("pull", one_message, url, "s", "--group", "g"), ("push", "a", "b", "c", url),
                  ("push", one_message, f"unix://{redis.path}?password=s3cr", "s")]:
        shown.append(run("shmq-bridge", *words, code=2).stderr)
    redis.start("--rename-command", "AUTH", "")  # so its refusal repeats the arguments
    shown.append(finish(pusher, 1).encode())
    assert all(text and b"s3cr" not in text for text in shown), shown


@pytest.mark.parametrize("url", ["unix://:s3cretPATH", "unix://alice:s3cretPATH",
                                 "redis://127.0.0.1,password=s3cret"])
def test_a_misplaced_password_is_not_taken_for_the_address(run, stopped_redis, one_message, url):
    stopped_redis.url = url.replace("PATH", stopped_redis.path)
    assert b"s3cr" not in run(*push(one_message, stopped_redis), code=2, timeout=10).stderr


def test_a_login_and_a_socket_may_both_hold_an_at_sign(run, redis, one_message):
    lock_up(redis)
    os.symlink(redis.path, f"{redis.folder}/redis@1")
    redis.url = f"unix://:{PASSWORD}@{redis.folder}/redis@1"
    run(*push(one_message, redis), timeout=10)
    assert redis.payloads("s") == [b"hello"]


def test_a_redis_that_hangs_up_on_idle_clients_finds_none(run, spawn, redis, new_name):
    redis("CONFIG", "SET", "timeout", 2)
    empty, full = new_name(), new_name()
    run("shmq-create", empty)
    run("shmq-send", full, "--create", "--capacity", 1, "local")
    pullers = [spawn(*pull(redis, sink, "--pushers", 0, "--group", sink)) for sink in (empty, full)]
    redis.wait_for(lambda: b"connected_clients:5" in redis("INFO", "clients"))
    for _ in range(2):  # the second outlasts any connection that was idle before it
        with socket.socket(socket.AF_UNIX) as idle:
            idle.settimeout(60)
            idle.connect(redis.path)
            assert idle.recv(1) == b""
    redis.add("s", ["x"])
    assert run("shmq-recv", empty, "--count", 1).stdout == b"x\n"
    assert run("shmq-recv", full, "--count", 2).stdout == b"local\nx\n"
    for puller in pullers:
        puller.terminate()
        assert finish(puller, 128 + signal.SIGTERM) == ""


def test_it_starts_first_and_tells_of_each_outage_once(run, spawn, stopped_redis, new_name):
    redis, source, sink = stopped_redis, new_name(), new_name()
    bridges = [spawn(*push(source, redis, "--create")), spawn(*pull(redis, sink, "--create"))]
    for word in (b"first", b"second"):
        assert all("will keep trying" in next_report(bridge) for bridge in bridges)
        run("shmq-send", source, word)
        redis.start()
        assert run("shmq-recv", sink, "--count", 1).stdout == word + b"\n"
        assert all("is back" in next_report(bridge) for bridge in bridges)
        redis.kill()
    for bridge in bridges:
        assert "will keep trying" in next_report(bridge)
        bridge.terminate()
        assert finish(bridge, 128 + signal.SIGTERM) == ""


def test_it_waits_for_a_redis_that_is_loading(spawn, redis, one_message):
    if not redis("CONFIG", "GET", "loading-process-events-interval-bytes"):
        pytest.skip("this Redis cannot be made to answer while it loads slowly")
    redis.pipeline(("SET", key, os.urandom(1024)) for key in range(2000))
    redis("SAVE")
    redis.kill()
    redis.launch("--key-load-delay", 100000, "--loading-process-events-interval-bytes", 1024)
    redis.wait_for(redis.is_loading)
    pusher = spawn(*push(one_message, redis))
    assert "LOADING" in next_report(pusher)
    redis.kill()
    redis.start()
    finish(pusher)
    assert redis.payloads("s") == [b"hello"]


def test_it_waits_for_a_replica_to_be_promoted(spawn, redis, one_message):
    with socket.socket() as absent_primary:
        absent_primary.bind(("127.0.0.1", 0))
        redis("REPLICAOF", *absent_primary.getsockname())
        pusher = spawn(*push(one_message, redis))
        assert "will keep trying" in next_report(pusher)
        redis("REPLICAOF", "NO", "ONE")
    finish(pusher)
    assert redis.payloads("s") == [b"hello"]


def test_a_connection_that_goes_silent_is_given_up(spawn, stopped_redis, one_message):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(stopped_redis.path)
        silent.listen()
        pusher = spawn(*push(one_message, stopped_redis))
        assert "stopped answering" in next_report(pusher)
    stopped_redis.start()
    finish(pusher)


def test_a_full_redis_holds_the_pusher_up_but_not_the_puller(
        run, spawn, redis, one_message, new_name, stat, wait_for):
    redis("XADD", "s", "*", *numbers(10000))  # too many fields to be buried without memory
    redis.add("s", numbers(3))
    redis("XGROUP", "CREATE", "s", "g", 0)
    end_stream(redis)
    redis("CONFIG", "SET", "maxmemory", 1)
    sink = new_name()
    pusher = spawn(*push(one_message, redis))
    puller = spawn(*pull(redis, sink, "--create", "--pushers", 2))
    assert "OOM" in next_report(pusher)
    assert run("shmq-recv", sink, "--wait", "--count", 3).stdout == lines(numbers(3))
    wait_for(lambda: list(redis.pending("s", "g").values()) == [1])
    assert stat(one_message)["acked"] == 0

    redis("CONFIG", "SET", "maxmemory", 0)
    assert run("shmq-recv", sink).stdout == b"hello\n"
    assert "OOM" not in finish(pusher) + finish(puller)
    assert redis("XLEN", "s:dead") == 1


@pytest.mark.parametrize("obstacle", ["no group yet", "a dead letter first"])
def test_a_stream_that_fills_redis_still_empties(run, spawn, redis, new_name, obstacle):
    source, sink = new_name(), new_name()
    payloads = [number.ljust(4000) for number in numbers(1500)]
    run("shmq-send", source, "--create", "--capacity", 1500, "--memory", "8M", "--complete",
        input=lines(payloads))
    if obstacle == "a dead letter first":
        redis("XADD", "s", "*", "other", "field")
        redis("XGROUP", "CREATE", "s", "g", 0)
    redis("CONFIG", "SET", "maxmemory", "5mb")
    pusher = spawn(*push(source, redis))
    assert "OOM" in next_report(pusher)
    redis("CONFIG", "SET", "maxmemory", "4mb")  # so that no freed buffer makes room
    spawn(*pull(redis, sink, "--create"))
    assert set(run("shmq-recv", sink, "--wait").stdout.splitlines()) == set(payloads)
    finish(pusher)
    assert redis("XLEN", "s:dead") == (obstacle == "a dead letter first")


def test_a_server_that_is_not_redis_ends_it(spawn, stopped_redis, one_message):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(stopped_redis.path)
        server.listen()
        server.settimeout(60)
        pusher = spawn(*push(one_message, stopped_redis))
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            assert "does not answer as Redis" in finish(pusher, 1)
