"""shmq-call, and shmq-work as its server."""
import os
import signal

import pytest
from pipelines import AWAIT_GO, finish, read

SHOUTERS = [("--each", "tr a-z A-Z"), ("--pipe", "tr a-z A-Z"),
            ("--filter", "stdbuf -oL tr a-z A-Z"),
            ("--", "sh", "-c", 'echo "$@" | tr a-z A-Z', "sh"),
            ("-n", "5", "--", "sh", "-c", 'echo "$@" | tr a-z A-Z', "sh")]


@pytest.fixture(autouse=True)
def apart(own_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def serve(run, spawn, name):
    def start(*stage, settings=()):
        run("shmq-create", name, "--if-missing", *settings)
        return spawn("shmq-work", name, *stage)

    return start


@pytest.mark.parametrize("stage", SHOUTERS)
def test_each_caller_gets_its_own_jobs_output(run, spawn, stat, wait_for, serve, name, stage):
    run("shmq-send", name, "--create", "first")
    callers = [spawn("shmq-call", name, f"word{n}") for n in range(6)]
    wait_for(lambda: stat(name)["queued"] == 7)
    run("shmq-send", name, "last")
    worker = serve("-j", 2, *stage)
    assert [finish(caller, 0)[0] for caller in callers] == [b"WORD%d\n" % n for n in range(6)]
    assert run("shmq-call", name, input="from stdin\n").stdout == b"FROM STDIN\n"
    run("shmq-complete", name)
    assert sorted(finish(worker, 0)[0].split()) == [b"FIRST", b"LAST"]
    assert stat(name)["acked"] == 9


def test_a_reply_passes_byte_for_byte_and_not_to_out(run, stat, serve, name, new_name, tmp_path):
    out = new_name()
    run("shmq-create", out, "--max-size", 10)
    data = os.urandom(7 << 20) + b"x"
    (tmp_path / "data").write_bytes(data)
    serve("--out", out, "--", "cat", settings=("--max-size", "8M"))
    assert run("shmq-call", name, "data").stdout == data
    assert run("shmq-call", name, "/dev/null").stdout == b""
    assert stat(out)["sent"] == 0


def test_a_failed_job_gives_its_reason_at_once(run, stat, serve, name, tmp_path):
    serve("--each", r"echo >>ran; printf 'no such \033[31muser\n' >&2; exit 7")
    failed = run("shmq-call", name, "x", code=1)
    assert b"no such " in failed.stderr and b"7" in failed.stderr and b"\033" not in failed.stderr
    assert failed.stdout == b""
    assert read(tmp_path / "ran") == b"\n"
    assert stat(name)["dead"] == 0


def test_a_request_outlives_its_job_and_its_worker(run, spawn, wait_for, serve, name, tmp_path):
    job = f"echo >>ran; [ $SHMQ_ATTEMPT = 1 ] && kill -9 $$; {AWAIT_GO}; echo $SHMQ_ATTEMPT"
    worker = serve("--each", job)
    caller = spawn("shmq-call", name, "x")
    wait_for(lambda: read(tmp_path / "ran") == b"\n\n")
    os.killpg(worker.pid, signal.SIGKILL)
    serve("--each", "echo $SHMQ_ATTEMPT")
    assert finish(caller, 0)[0] == b"3\n"
    (tmp_path / "go").touch()


def test_a_request_that_always_kills_its_job_fails(run, serve, name):
    serve("--each", "kill -9 $$", settings=("--max-deliveries", 2))
    assert b"signal 9" in run("shmq-call", name, "x", code=1).stderr


def test_requests_of_callers_that_have_gone_are_not_started(
        run, spawn, stat, wait_for, serve, name, own_directory, tmp_path):
    assert b"no server took" in run("shmq-call", name, "late", "--create", "--timeout", "20ms",
                                    code=3).stderr
    callers = [spawn("shmq-call", name, "gone") for _ in range(20)]
    wait_for(lambda: stat(name)["queued"] == 21)
    callers[0].terminate()
    assert callers[0].wait() == 128 + signal.SIGTERM
    for caller in callers:
        caller.kill()
        caller.wait()
    serve("--each", "cat >>ran")
    wait_for(lambda: stat(name)["acked"] == 21 and len(os.listdir(own_directory)) == 1)
    assert read(tmp_path / "ran") == b""


def test_sizes_past_their_limits_are_refused(run, serve, name):
    serve("--each", "head -c 2000 /dev/zero", settings=("--max-size", 1000))
    assert b"952 bytes" in run("shmq-call", name, input=b"x" * 953, code=1).stderr
    refused = run("shmq-call", name, input=b"x" * 952, code=1).stderr
    assert b"2000 bytes" in refused and b"--max-reply" in refused
    assert run("shmq-call", name, "x", "--max-reply", "2k").stdout == bytes(2000)


def test_a_client_that_leaves_its_replies_delays_no_other(run, spawn, stat, wait_for, serve, name):
    serve("-j", 1, "--each", "head -c $1 /dev/zero")
    slow = spawn(os.path.join(os.environ["SHMQ_BIN"], "tests/slow_client"), name)
    wait_for(lambda: stat(name)["sent"] == 4)
    assert run("shmq-call", name, "3").stdout == bytes(3)
    assert stat(name)["leased"] >= 3
    assert finish(slow, 0)[0] == b"4096\n" * 4


def test_channels_that_cannot_carry_calls_are_refused(run, name, new_name):
    assert b"--wait" in run("shmq-call", name, "x", code=1).stderr
    old = run("shmq-call", name, "x", "--create", "--segment-format", 1, code=1)
    assert b"upgrade" in old.stderr
    ended = new_name()
    run("shmq-send", ended, "--create", "--complete")
    assert b"complete" in run("shmq-call", ended, "x", code=1).stderr


def test_monitoring_leaves_reply_channels_out(run, spawn, stat, wait_for, name):
    run("shmq-create", name)
    spawn("shmq-call", name, "x")
    wait_for(lambda: stat(name)["queued"] == 1)
    assert b"reply." in run("shmq-stat").stdout
    assert b"reply." not in run("shmq-stat", "--prometheus").stdout
    assert b"reply." not in run("shmq-stat", "--check", "--min-readers", 2, code=1).stderr
