"""shmq-work: stages on a channel that it does not own."""
import os
import signal
import subprocess
import time

import pytest
from pipelines import AWAIT_GO, SHOUT, finish, len32, lines, numbers, read, seq, session

STAGES = [("--each", "cat"), ("--pipe", "cat"), ("--filter", "cat"), ("--worker", SHOUT)]
PROGRAM = ["--", "sh", "-c"]
TWO_QUICK_ATTEMPTS = ["--max-deliveries", 2, "--retry-delay", "1ms"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def held_work(run, spawn, wait_for, name, tmp_path):
    """shmq-work on five messages, with two jobs that wait for the file "go"."""

    def start(*settings):
        run("shmq-send", name, "--create", *settings, input=seq(5))
        child = spawn("shmq-work", name, "--each", f"echo $$ >>started; {AWAIT_GO}; echo $1",
                      "-j", 2, "--grace", "10m")
        wait_for(lambda: len(read(tmp_path / "started").split()) == 2)
        return child

    return start


def counts(status):
    return {key: status[key] for key in ("queued", "leased", "dead", "acked") if status[key]}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("capacity", [0, 8])
def test_it_works_a_channel_off_into_another(run, spawn, stat, name, new_name, stage, capacity):
    out = new_name()
    run("shmq-create", out, "--capacity", capacity, "--writers", 1)
    printer = spawn("shmq-recv", out)
    child = spawn("shmq-work", name, "--wait", "-j", 1, *stage, "--out", out)
    run("shmq-send", name, "--create", "--capacity", capacity, "--complete", input=seq(100))
    finish(child, 0)
    assert finish(printer, 0)[0] == seq(100)
    assert counts(stat(name)) == {"acked": 100}


@pytest.mark.parametrize("stage", STAGES)
def test_it_serves_until_it_is_stopped(run, spawn, name, stage):
    child = spawn("shmq-work", name, "--create", *stage)
    for line in (b"1\n", b"2\n"):
        run("shmq-send", name, "--wait", input=line)
        assert child.stdout.readline() == line
    child.terminate()
    finish(child, 143)
    assert not session(child)


def test_it_needs_a_channel_and_one_stage(run, name):
    assert b"--create" in run("shmq-work", name, "--each", "cat", code=1).stderr
    run("shmq-work", name, "--create", code=2)
    run("shmq-work", name, "--create", "--each", "cat", "--each", "cat", code=2)


def test_stat_shows_which_job_holds_which_message(held_work, run, stat, wait_for, name, tmp_path):
    held_work()
    assert counts(stat(name)) == {"queued": 3, "leased": 2}
    for pid in read(tmp_path / "started").split():
        wait_for(lambda: b"job " + pid in run("shmq-stat", name, "--messages").stdout)


def test_stat_shows_which_filter_holds_a_message(run, spawn, wait_for, name):
    run("shmq-send", name, "--create", "a")
    child = spawn("shmq-work", name, "--filter", "echo $$ >&2; exec sleep 600")
    pid = child.stderr.readline().strip()
    wait_for(lambda: b"filter " + pid in run("shmq-stat", name, "--messages").stdout)


def test_a_signal_finishes_the_running_jobs_only(held_work, stat, name, tmp_path):
    child = held_work()
    child.terminate()
    assert b"stopping" in child.stderr.readline()
    (tmp_path / "go").touch()
    assert numbers(finish(child, 143)[0]) == [1, 2]
    assert counts(stat(name)) == {"queued": 3, "acked": 2}


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_another_takes_over_from_one_that_is_ended(held_work, run, wait_for, name, number):
    child = held_work()
    child.send_signal(number)
    child.wait(60)
    wait_for(lambda: not session(child))
    run("shmq-complete", name)
    assert numbers(run("shmq-work", name, "--each", "cat").stdout) == [1, 2, 3, 4, 5]


def test_an_abort_of_the_channel_stops_the_running_jobs(held_work, run, name):
    child = held_work()
    run("shmq-complete", name, "--abort", "--error", "wrong batch")
    assert b"aborted: wrong batch" in finish(child, 1)[1]
    assert not session(child)


def test_a_channel_that_was_replaced_has_not_ended_cleanly(held_work, run, name, tmp_path):
    child = held_work()
    run("shmq-rm", "--force", name)
    run("shmq-create", name)
    (tmp_path / "go").touch()
    assert b"removed" in finish(child, 1)[1]


def test_leases_are_renewed_while_jobs_run(held_work, stat, name):
    held_work("--lease", "1s")
    time.sleep(1.5)
    assert stat(name)["redelivered"] == 0 and stat(name)["leased"] == 2


def test_a_message_that_was_taken_back_has_one_result(held_work, run, name, tmp_path):
    child = held_work()
    run("shmq-drain", name, "--requeue", "--id", 1)
    run("shmq-complete", name)
    (tmp_path / "go").touch()
    assert numbers(finish(child, 0)[0]) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter"])
def test_a_poison_message_becomes_a_dead_letter(run, stat, name, kind):
    run("shmq-send", name, "--create", *TWO_QUICK_ATTEMPTS, "--complete", input=seq(20))
    done = run("shmq-work", name, kind, "awk '$0 == 7 { exit 6 } { print }'", code=1)
    assert numbers(done.stdout) == [n for n in range(1, 21) if n != 7]
    assert counts(stat(name)) == {"dead": 1, "acked": 19}
    assert b"exit status 6" in run("shmq-stat", name, "--messages").stdout


@pytest.mark.parametrize("worker", ['shmq-recv "$SHMQ_IN" >/dev/full', None],
                         ids=["handed back", "killed"])
def test_a_worker_s_poison_message_becomes_a_dead_letter(run, stat, name, worker):
    holder = os.path.join(os.environ["SHMQ_BIN"], "tests/holder")
    os.mkfifo("silence")
    killed = f'{holder} "$SHMQ_IN" lease 1 <>silence | (read ready && kill -9 0)'
    run("shmq-send", name, "--create", *TWO_QUICK_ATTEMPTS, "--complete", "a")
    done = run("shmq-work", name, "-j", 1, "--worker", worker or killed, code=1)
    assert b"1 message failed" in done.stderr
    assert counts(stat(name)) == {"dead": 1}


def test_a_worker_is_not_credited_with_earlier_work(run, dead_letter, name):
    run("shmq-create", name)
    dead_letter(name, b"old")
    run("shmq-send", name, "--complete", input=seq(5))
    run("shmq-recv", name, "--count", 3)
    assert b"2 done, 0 failed" in run("shmq-work", name, "--progress", "--worker", SHOUT).stderr


@pytest.mark.parametrize("option", [("--rate", "9/s"), ("--failed", "failed")])
def test_what_cannot_be_done_for_a_worker_is_refused(run, stat, name, option):
    run("shmq-send", name, "--create", "a")
    run("shmq-work", name, *option, "--worker", SHOUT, code=2)
    assert counts(stat(name)) == {"queued": 1}


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter", "--worker"])
def test_a_mistyped_command_costs_no_message(run, stat, name, kind):
    run("shmq-send", name, "--create", "--max-deliveries", 1, input=seq(3))
    assert b"cannot start" in run("shmq-work", name, kind, "no-such-command", code=1).stderr
    assert counts(stat(name)) == {"queued": 3}


def test_only_what_was_written_out_is_acked(run, stat, name):
    run("shmq-send", name, "--create", input=seq(3))
    with open("/dev/full", "w") as full:
        run("shmq-work", name, "--each", "cat", stdout=full, code=1)
    assert counts(stat(name)) == {"queued": 3}


@pytest.mark.parametrize("stage", STAGES)
def test_a_channel_completed_with_an_error_is_worked_off_and_fails(run, name, stage):
    run("shmq-send", name, "--create", input=seq(50))
    run("shmq-complete", name, "--error", "the source broke")
    done = run("shmq-work", name, *stage, code=1)
    assert numbers(done.stdout) == list(range(1, 51))
    assert b"the source broke" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("ending, stage, code", [(["--error", "broke"], STAGES[0], 1),
                                                 ([], STAGES[3], 0)], ids=["error", "worker"])
def test_it_adds_no_writer_for_a_failed_input_or_a_worker(run, name, new_name, ending, stage, code):
    out = new_name()
    run("shmq-create", out, "--writers", 1 if ending else 2)
    run("shmq-send", name, "--create", 1)
    run("shmq-complete", name, *ending)
    run("shmq-work", name, "-j", 1, "--out", out, *stage, code=code)
    run("shmq-send", out, 2)
    assert run("shmq-recv", out).stdout == seq(2)


@pytest.mark.parametrize("kind", ["--pipe", "--filter"])
@pytest.mark.parametrize("data", [seq(5000), lines(["1" * 20000, "2" * 60000] * 3)],
                         ids=["slots", "memory"])
def test_a_buffering_command_does_not_starve_the_writer(run, spawn, name, kind, data):
    run("shmq-create", name, "--capacity", 4, "--memory", "64k")
    with open("out", "wb") as out:
        child = spawn("shmq-work", name, "-j", 1, kind, "tac | tac", stdout=out)
    run("shmq-send", name, "--complete", input=data)
    finish(child, 0)
    assert os.path.getsize("out") == len(data)


def test_a_program_s_output_is_printed_as_it_is(run, stat, name):
    run("shmq-send", name, "--create", "--complete", "a b", "c/d.e")
    assert run("shmq-work", name, "-j", 1, "--", "printf", "<%s>", "{/.}").stdout == b"<a b><d>"
    assert counts(stat(name)) == {"acked": 2}


def test_the_name_may_follow_the_dashes_only_after_a_stage(run, name):
    run("shmq-send", name, "--create", "--complete", "a")
    assert b"before --" in run("shmq-work", "--", "echo", code=2).stderr
    run("shmq-work", name, "--each", "cat", "--", "echo", code=2)
    assert run("shmq-work", "--each", "cat", "--", name).stdout == b"a\n"


@pytest.mark.parametrize("options, printed, sent", [
    ([], "a\\nb\\n", [b"a", b"b"]),
    ([], "\\037\\213\\n\\0\\n", [b"\x1f\x8b\n\0\n"]),
    (["--output-format", "raw"], "a\\nb\\n", [b"a\nb\n"]),
    (["--output-format", "line"], "\\0\\n\\0", [b"\0", b"\0"]),
])
def test_a_program_s_text_is_sent_as_lines_and_the_rest_whole(run, name, new_name, options, printed,
                                                              sent):
    out = new_name()
    run("shmq-send", name, "--create", "--complete", printed)
    run("shmq-work", name, "--create", "--writers", 1, "--out", out, *options, "--", "printf")
    assert run("shmq-recv", out, "--format", "len32").stdout == len32(*sent)


@pytest.mark.parametrize("stage", [PROGRAM, ["--each"], ["--pipe"], ["--stderr", "live", *PROGRAM]])
def test_a_dead_letter_ends_with_its_job_s_last_line_of_stderr(run, name, stage):
    run("shmq-send", name, "--create", *TWO_QUICK_ATTEMPTS, "--complete", "a")
    job = "echo dropped; seq 1000 >&2; printf 'try %s is bad\\r\\n\\n' $SHMQ_ATTEMPT >&2; exit 3"
    done = run("shmq-work", name, *stage, job, code=1)
    assert done.stdout == b"" and seq(1000) + b"try 1 is bad" in done.stderr
    assert b'exit status 3: try 2 is bad"' in run("shmq-stat", name, "--messages", "--json").stdout


@pytest.mark.parametrize("stage", [["-n", 4, "--", "printf", "%s\\n"], ["--pipe", "cat"]])
def test_a_result_that_is_too_big_does_not_take_its_batch_along(run, stat, name, new_name, stage):
    out = new_name()
    run("shmq-create", out, "--max-size", 8, "--writers", 1)
    run("shmq-send", name, "--create", "--complete", 1, 2, "far too long", 3)
    run("shmq-work", name, "-j", 1, "--out", out, *stage, code=1)
    assert counts(stat(name)) == {"acked": 3, "dead": 1}
    assert numbers(run("shmq-recv", out).stdout) == [1, 2, 3]


def test_a_poison_message_does_not_take_its_batch_along(run, stat, name):
    run("shmq-send", name, "--create", "--max-deliveries", 1, "--complete", input=seq(9))
    job = 'for n; do [ $n != 3 ] || exit 1; echo $n; done'
    done = run("shmq-work", name, "-n", 4, *PROGRAM, job, "sh", code=1)
    assert numbers(done.stdout) == [1, 2, 4, 5, 6, 7, 8, 9]
    assert counts(stat(name)) == {"dead": 1, "acked": 8}


def test_a_batch_that_is_not_full_still_runs(run, spawn, name):
    run("shmq-send", name, "--create", "a", "b")
    assert spawn("shmq-work", name, "-n", 9, "--", "echo").stdout.readline() == b"a b\n"


def test_a_program_that_is_not_found_costs_no_message(run, stat, name):
    run("shmq-send", name, "--create", "--max-deliveries", 1, input=seq(3))
    assert b"not found" in run("shmq-work", name, "--", "no-such-command", code=1).stderr
    assert counts(stat(name)) == {"queued": 3}


def test_it_outlasts_a_process_that_is_stopped_in_a_lock(run, spawn, hold, stat, wait_for, name,
                                                         new_name, tmp_path):
    """One has a nack to make, one a dead letter, and the others have yet to open the channel."""
    other = new_name()
    job = f"echo >>started; {AWAIT_GO}; [ $SHMQ_ATTEMPT != 1 ] || [ $1 = b ] && echo $1"
    working, holders = [], []
    for channel, limit in (name, 5), (other, 1):
        run("shmq-send", channel, "--create", "--complete", "--max-deliveries", limit, "a", "b")
        working.append(spawn("shmq-work", channel, "-j", 1, "--each", job))
        wait_for(lambda: len(read(tmp_path / "started")) == len(working))
        holders.append(hold(channel, "readers-lock", "-"))
        assert any(each["holds_lock"] for each in stat(channel)["participants"])
    opening, quitter = (spawn("shmq-work", name, "--each", job) for _ in range(2))
    (tmp_path / "go").touch()
    with pytest.raises(subprocess.TimeoutExpired):
        working[0].wait(3.5)  # renewing and nacking each give a lock a second
    assert [child.poll() for child in (working[1], opening, quitter)] == [None] * 3
    quitter.terminate()
    finish(quitter, 143)
    for holder in holders:
        holder.kill()
    assert sorted((finish(working[0], 0)[0] + finish(opening, 0)[0]).split()) == [b"a", b"b"]
    finish(working[1], 1)
    assert b"exit status 1" in run("shmq-stat", other, "--messages").stdout


@pytest.mark.parametrize("words", [
    ["--block", "1k", "--", "echo"], ["--each", "if"], ["--rate", "9/s", "--worker", SHOUT],
    ["--", "{}"], ["--output-format", "raw", "--filter", "cat"],
])
def test_a_usage_error_creates_no_channel(run, own_directory, words):
    run("shmq-work", "in", "--create", "--out", "out", *words, code=2)
    assert not os.listdir(own_directory)
