"""shmq-work's promises as a service: each result once, and attempts that outlast trouble."""
import json
import random
import signal
import time

import pytest
from pipelines import SHOUT, finish, kill_at_random, lines, numbers, read, seq


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(new_name):
    return new_name()


@pytest.mark.parametrize("stage, count, each", [
    (["--", "seq", "{}00", "{}49"], 300, 50),
    (["--each", "echo ${1}00"], 300, 1),
    (["--filter", "stdbuf -oL sed s/$/00/"], 20000, 1),
])
def test_killing_it_neither_loses_nor_repeats_a_result(run, spawn, stat, name, out, stage, count,
                                                       each):
    """The output is small, so that most kills find results half sent."""
    run("shmq-send", name, "--create", "--capacity", count, "--max-deliveries", 0, "--complete",
        input=seq(count))
    run("shmq-create", out, "--capacity", 4)
    got = []
    for _ in range(12):
        child = spawn("shmq-work", name, "-j", 2, "--out", out, *stage)
        got += numbers(run("shmq-recv", out, "--count", random.randint(1, 20)).stdout)
        child.kill()
        child.wait()
    with open("rest", "wb") as rest:
        reader = spawn("shmq-recv", out, stdout=rest)
    run("shmq-work", name, "-j", 2, "--out", out, *stage)
    run("shmq-complete", out)
    finish(reader, 0)
    with open("rest", "rb") as rest:
        got += numbers(rest.read())
    assert sorted(got) == [100 * n + k for n in range(1, count + 1) for k in range(each)]
    assert stat(name)["redelivered"] > 0


def test_a_chain_of_killed_workers_repeats_no_result(spawn, tmp_path):
    (tmp_path / "in").write_bytes(seq(300000))
    worker = ["--worker", "exec " + SHOUT]
    with open("in") as source, open("out", "wb") as results, open("err", "wb") as err:
        child = spawn("shmq-run", "-j", 2, "--max-deliveries", 0, *worker * 3, stdin=source,
                      stdout=results, stderr=err)
    assert kill_at_random(child, most=9) > 0  # ten in a row could pass for a crash loop
    assert child.wait(60) == 0, read(tmp_path / "err")[-500:]
    assert numbers(read(tmp_path / "out")) == list(range(1, 300001))


@pytest.mark.parametrize("settings, job, warns", [
    ([], "seq 5000", True),
    (["--spare-slots", 2], "seq 9", True),
    (["--memory", "64k"], "seq -f %01000g 3000", True),
    (["--memory", "4M"], "seq -f %02000g 1000", False),
    (["--segment-format", 1], "seq 9", False),
    (["--full", "drop-write"], "seq 9", False),
])
def test_what_cannot_be_forwarded_is_still_sent(run, spawn, name, out, settings, job, warns):
    run("shmq-send", name, "--create", "--complete", "a", "b")
    run("shmq-create", out, "--writers", 1, *settings)
    child = spawn("shmq-work", name, "--out", out, "--each", job)
    assert run("shmq-recv", out).stdout == run("sh", "-c", job).stdout * 2
    assert finish(child, 0)[1].count(b"could repeat") == warns


def delay_after(run, spawn, wait_for, name, attempt, *options):
    """Lets the message fail up to that attempt, and returns how long it was then to wait."""
    def delay():
        [message] = json.loads(run("shmq-stat", name, "--json", "--messages").stdout)["messages"]
        return message["deliveries"] == attempt and message["delay_seconds"]

    spawn("shmq-work", name, *options, "--", "false")
    return wait_for(delay)


@pytest.mark.parametrize("settings, options, most", [
    (["--retry-delay", "2h"], [], 7200),
    (["--retry-delay", "2h"], ["--retry-delay", "1h..3h"], 3600),
])
def test_the_retry_delay_is_the_option_s_or_else_the_channel_s(run, spawn, wait_for, name, settings,
                                                               options, most):
    run("shmq-send", name, "--create", *settings, "a")
    assert most - 600 < delay_after(run, spawn, wait_for, name, 1, *options) <= most


def test_the_retry_delay_doubles_up_to_its_most(run, name):
    run("shmq-send", name, "--create", "--complete", "--max-deliveries", 30, "a")
    began = time.monotonic()
    run("shmq-work", name, "--retry-delay", "1ms..32ms", "--", "false", code=1)
    assert time.monotonic() - began >= 0.031 + 24 * 0.032


def test_by_default_it_rides_out_ten_seconds(run, name):
    run("shmq-send", name, "--create", "--complete", input=seq(3))
    job = f"[ $(date +%s) -gt {int(time.time()) + 10} ] && echo $1"
    assert numbers(run("shmq-work", name, "--each", job).stdout) == [1, 2, 3]


def test_an_orderly_stop_uses_up_no_attempt(run, spawn, name):
    run("shmq-send", name, "--create", "--complete", "--max-deliveries", 2, "a")
    for _ in range(3):
        child = spawn("shmq-work", name, "--each", "echo $SHMQ_ATTEMPT >&2; exec sleep 600")
        assert child.stderr.readline() == b"1\n"
        child.send_signal(signal.SIGHUP)
        finish(child, 129)
    done = run("shmq-work", name, "--retry-delay", "1ms", "--each", "expr $SHMQ_ATTEMPT - 1")
    assert done.stdout == lines([1])
