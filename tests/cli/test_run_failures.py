"""How shmq-run retries, gives up and aborts."""
import fcntl
import os
import pty
import random
import signal

import pytest
from pipelines import SHOUT, channels, feed, finish, kill_at_random, len32, lines, numbers, read
from pipelines import on_terminal, seq, session

ALL_BUT_777 = [n for n in range(1, 3001) if n != 777]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_checksums_survive_random_kills(run, spawn, tmp_path):
    names = [f"{n} 'q' \"d\" $(touch x) `touch x`;*" for n in range(300)]
    for name in names:
        (tmp_path / name).write_bytes(os.urandom(random.randrange(100000)))
    (tmp_path / "names").write_bytes(lines(names))
    # The first job holds the run open until it is killed.
    job = 'mkdir once 2>/dev/null && exec sleep 600; sha256sum "$1"'
    with open("names") as source, open("sums", "wb") as sums:
        child = spawn("shmq-run", "-j", 4, "--keep-order", "--max-deliveries", 0, "--each", job,
                      stdin=source, stdout=sums, stderr=None)
    assert kill_at_random(child) > 0
    assert child.returncode == 0
    expected = run("xargs", "-d", "\n", "sha256sum", input=lines(names)).stdout
    assert read(tmp_path / "sums") == expected
    assert not (tmp_path / "x").exists()


def test_filters_and_blocks_survive_random_kills(spawn, tmp_path):
    (tmp_path / "in").write_bytes(seq(300000))
    with open("in") as source, open("out", "wb") as out:
        child = spawn("shmq-run", "-k", "--max-deliveries", 0, "--block", "16k", "-j", 3,
                      "--filter", "sed s/^/x/", "--pipe", "cut -c2-", "--filter",
                      "mkdir once 2>/dev/null && exec sleep 600; cat",
                      stdin=source, stdout=out, stderr=None)
    assert kill_at_random(child) > 0
    assert child.returncode == 0
    assert read(tmp_path / "out") == seq(300000)


def test_a_killed_worker_is_restarted(spawn, wait_for):
    child = spawn("shmq-run", "-j", 1, "--worker", "exec " + SHOUT)
    feed(child, b"a\n")
    assert child.stdout.readline() == b"A\n"
    os.kill(wait_for(lambda: session(child))[0], signal.SIGKILL)
    feed(child, b"b\n")
    out, err = finish(child, 0)
    assert out in (b"B\n", b"A\nB\n")
    assert b"signal 9" in err


def test_a_message_that_its_worker_keeps_handing_back_is_given_up(run, tmp_path):
    done = run("shmq-run", "--max-deliveries", 3, "--failed", "failed", "-j", 1,
               "--worker", 'shmq-recv "$SHMQ_IN" >/dev/full', input="a\n", code=1)
    assert read(tmp_path / "failed") == b"a\n"
    assert b"exit status 1, after 3 attempts" in done.stderr


@pytest.mark.parametrize("order", [[], ["-k"]])
def test_a_failed_attempt_s_output_is_thrown_away(run, order):
    job = "echo $1; mkdir tried$1 2>/dev/null && exit 1; echo $1"
    done = run("shmq-run", *order, "--each", job, input=seq(3))
    assert (numbers(done.stdout), done.stderr) == ([1, 1, 2, 2, 3, 3], b"")


@pytest.mark.parametrize("order", [[], ["-k"]])
def test_a_poison_message_is_tried_to_the_limit(run, tmp_path, order):
    job = "echo $1 >>tries; [ $1 != 2 ] || exit 9; echo $1"
    done = run("shmq-run", *order, "--max-deliveries", 3, "--each", job, input=seq(3), code=1)
    assert numbers(done.stdout) == [1, 3]
    assert numbers(read(tmp_path / "tries")) == [1, 2, 2, 2, 3]
    assert b"exit status 9, after 3 attempts\n2\n" in done.stderr


@pytest.mark.parametrize("kind", ["--pipe", "--filter"])
@pytest.mark.parametrize("order", [[], ["-k"]])
@pytest.mark.parametrize("death", ["exit 3", 'system("kill -9 0")'])
def test_a_poison_record_does_not_take_its_neighbours_along(run, tmp_path, kind, order, death):
    done = run("shmq-run", *order, "--max-deliveries", 2, "--failed", "failed", kind,
               "awk '$0 == 777 { %s } { print }'" % death, input=seq(3000), code=1)
    assert read(tmp_path / "failed") == b"777\n"
    assert done.stdout == lines(ALL_BUT_777) if order else numbers(done.stdout) == ALL_BUT_777


def test_a_command_that_fails_on_every_block_is_not_halved_for_ever(run, tmp_path):
    done = run("shmq-run", "--max-deliveries", 1, "--failed", "failed", "--pipe",
               "echo >>tries; grep nothing", input=seq(50000), code=1)
    assert numbers(read(tmp_path / "failed")) == list(range(1, 50001))
    assert len(read(tmp_path / "tries")) < 500
    assert done.stderr.count(b"--ok-exit") == 1


@pytest.mark.parametrize("first", [
    ["--each", "echo $1-a; echo $1-b"],
    ["--filter", "sed s/$/-b/"],
    ["--block", 1, "--pipe", "sed s/$/-b/"],
])
def test_a_later_failure_saves_the_original_input_once(run, tmp_path, first):
    done = run("shmq-run", "--max-deliveries", 1, "--failed", "failed", *first, "--filter",
               "sed s/^/x/", "--each", 'case $1 in x3-*) exit 1; esac; echo $1',
               input=seq(5), code=1)
    assert read(tmp_path / "failed") == b"3\n"
    assert {b"x1-b", b"x2-b", b"x4-b", b"x5-b"} <= set(done.stdout.split())


def test_failed_inputs_can_be_fed_back(run, tmp_path):
    data = b"two\nlines\0\0\xff\0"
    run("shmq-run", "-0", "-j", 1, "--max-deliveries", 1, "--failed", "failed", "--each", "false",
        input=data, code=1)
    with open("failed") as failed:
        assert b"overwrite" in run("shmq-run", "--failed", "failed", "--each", "cat", stdin=failed,
                                   code=2).stderr
    again = run("sh", "-c", "cat failed | shmq-run -0 -k --failed failed --each cat")
    assert (again.stdout, read(tmp_path / "failed")) == (data, b"")


def test_a_failure_does_not_cut_short_the_file_that_is_fed_back(run, tmp_path):
    data = seq(300000)
    (tmp_path / "failed").write_bytes(b"a\0b\n" + data)
    (tmp_path / "failed").chmod(0o640)
    (tmp_path / "link").symlink_to("failed")
    done = run("sh", "-c", 'cat link | shmq-run --failed link "$@"', "sh", "-k", "--max-size", 9,
               "--filter", "sed s/a/far-too-long/", "--filter", "cat", code=1)
    assert (done.stdout == data, read(tmp_path / "failed")) == (True, b"a\0b\n")
    assert (tmp_path / "failed").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["failed", "link"]


@pytest.fixture(params=["failed", "f" * 255], ids=["replaced", "no-room-for-a-twin"])
def failed(request, tmp_path):
    return tmp_path / request.param


def feed_back(failed):
    return "sh", "-c", 'cat "$0" | shmq-run -j 1 --failed "$0" "$@"', failed


@pytest.mark.parametrize("old", [seq(100), seq(100)[:-1]], ids=["whole", "unterminated"])
def test_an_abort_keeps_the_inputs_that_were_fed_back(run, failed, old):
    failed.write_bytes(old)
    done = run(*feed_back(failed), "--on-error", "abort", "--", "false", code=1)
    assert read(failed) == seq(100) + b"1\n" and b"keeps its old contents" in done.stderr


@pytest.mark.parametrize("old, command", [
    (b"1\n", "seq 3 |"), (b"17\n2\n", "seq 3 |"), (b"1\n2\n", "seq 3 >list; <list")])
def test_an_abort_drops_old_failures_that_were_not_fed_back(run, tmp_path, old, command):
    (tmp_path / "failed").write_bytes(old)
    run("sh", "-c", f"{command} shmq-run -j 1 --failed failed --on-error abort -- false", code=1)
    assert read(tmp_path / "failed") == b"1\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_keeps_the_inputs_that_were_fed_back(spawn, failed, number):
    failed.write_bytes(seq(100))
    child = spawn("shmq-run", "-j", 1, "--failed", failed, "--", "expr", "{}", "-", 1)
    feed(child, seq(2))
    assert child.stdout.readline() + child.stdout.readline() == b"0\n1\n"
    child.send_signal(number)
    assert child.wait(60) == 128 + number
    assert read(failed) == seq(100) + b"1\n"


def test_new_failures_are_not_fed_back_to_the_run_that_had_them(run, failed):
    bad = lines(str(n) * 100000 for n in range(9))
    failed.write_bytes(b"fine\n" + bad)
    run(*feed_back(failed), "--capacity", 1, "--", "test", "fine", "=", code=1)
    assert read(failed) == bad


def test_a_file_that_cannot_be_emptied_fails_the_run(run):
    with open(os.memfd_create("failed", os.MFD_ALLOW_SEALING), "wb", buffering=0) as file:
        file.write(b"old\n")
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        done = run("shmq-run", "--failed", f"/dev/fd/{file.fileno()}", "--", "true", input="a",
                   pass_fds=[file.fileno()], code=1)
    assert b"cannot update" in done.stderr


def test_a_mistyped_command_leaves_the_failed_inputs(run, tmp_path):
    (tmp_path / "failed").write_bytes(b"a\n")
    run("shmq-run", "--failed", "failed", "--each", "no-such-command", input="a\n", code=1)
    assert read(tmp_path / "failed") == b"a\n"


def test_failed_inputs_may_share_stderr_s_file(run, tmp_path):
    with open("errors", "w") as errors:
        run("shmq-run", "--failed", "/dev/stderr", "--max-deliveries", 1, "--each", "false",
            input=seq(9), stderr=errors, code=1)
    assert set(seq(9).split()) < set(read(tmp_path / "errors").splitlines())


def test_a_full_disk_under_the_failed_inputs_is_reported_once(run):
    done = run("shmq-run", "--failed", "/dev/full", "--on-error", "abort", "--pipe", "false",
               input=seq(99), code=1)
    assert done.stderr.count(b"No space left") == 1


@pytest.mark.parametrize("bad", [b"a\0b", b"x" * 200000], ids=["nul", "long"])
def test_what_cannot_be_an_argument_fails_alone(run, tmp_path, bad):
    data = b"1\n" + bad + b"\n2\n"
    done = run("shmq-run", "-k", "--failed", "failed", "--each", "cat", input=data, code=1)
    assert (done.stdout, read(tmp_path / "failed")) == (b"1\n2\n", bad + b"\n")
    assert b"--stdin-only" in done.stderr
    assert run("shmq-run", "-k", "--stdin-only", "--each", "cat", input=data).stdout == data


@pytest.mark.parametrize("stage", [["--each"], ["--filter"], ["--block", 1, "--pipe"]])
def test_a_result_too_big_for_the_next_stage_fails_its_input(run, tmp_path, stage):
    done = run("shmq-run", "-k", "--max-size", 100, "--failed", "failed", *stage,
               "sed 's/^2$/%s/'" % ("x" * 101), "--filter", "cat", input=seq(9), code=1)
    assert (numbers(done.stdout), read(tmp_path / "failed")) == ([1, *range(3, 10)], b"2\n")
    assert b"100 bytes" in done.stderr and b"--max-size" in done.stderr


def test_a_message_with_a_newline_is_not_given_to_a_filter(run, tmp_path):
    done = run("shmq-run", "-k", "--failed", "failed", "--producer",
               'shmq-send "$SHMQ_OUT" 1 2 3 4 5 "a\nb" 6 7', "-j", 1, "--filter", "cat", code=1)
    assert (done.stdout, read(tmp_path / "failed")) == (seq(7), b"a\nb\n")


@pytest.mark.parametrize("options, data, out, complaint", [
    (["--max-size", 4], b"1\n12345\n3\n", b"1\n", b"record 2 is over the maximum size of 4"),
    (["--format", "len32"], len32(b"1", b"22")[:-1], len32(b"1"), b"ends inside record 2"),
])
def test_bad_input_fails_the_run_after_what_came_before(run, options, data, out, complaint):
    done = run("shmq-run", *options, "--filter", "cat", input=data, code=1)
    assert done.stdout == out
    assert complaint in done.stderr


@pytest.mark.parametrize("command, counts", [
    ("grep 1", b"given 10 records and answered 2"),
    ("head -n 3", b"and answered 3"),
    ("sed p", b"given 10 records and answered 20"),
    ("cat; echo total", b"given 10 records and answered 11"),
    ("yes", b"given 10 records and answered"),
])
def test_unequal_counts_fail_a_filter(run, command, counts):
    assert counts in run("shmq-run", "-j", 1, "--filter", command, input=seq(10), code=1).stderr


def test_a_filter_s_last_exit_status_counts(run):
    done = run("shmq-run", "-j", 1, "--filter", "cat; exit 4", input=seq(3), code=1)
    assert done.stdout == seq(3)
    assert b"exit status 4" in done.stderr


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter", "--worker"])
@pytest.mark.parametrize("command", ["no-such-command", "head -c 1 | no-such-command"])
def test_a_command_that_is_not_found_ends_the_run(spawn, name, kind, command):
    child = spawn("sh", "-c", 'yes | shmq-run --name "$@"', "sh", name, kind, command)
    assert b"cannot start: command not found" in finish(child, 1)[1]
    assert not channels(name)


def test_one_input_that_is_not_found_does_not_end_the_run(run, tmp_path):
    done = run("shmq-run", "-j", 1, "--max-deliveries", 2, "--failed", "failed", "--each", "$1",
               input="no-such-command\necho fine\n", code=1)
    assert (done.stdout, read(tmp_path / "failed")) == (b"fine\n", b"no-such-command\n")


@pytest.mark.parametrize("stage", [("--filter", "exit 3"), ("--worker", "exit 3"),
                                   ("--worker", "true")])
def test_a_crash_loop_ends_the_run(run, stage):
    done = run("shmq-run", "--max-deliveries", 1, *stage, input=seq(5), code=1)
    assert b"times in a row with no work done" in done.stderr
    assert (b"use --filter" in done.stderr) == (stage[1] == "true")


@pytest.mark.parametrize("stage", [("--filter", "cat"), ("--worker", SHOUT)])
@pytest.mark.parametrize("end, reason", [("exit 5", b"exit status 5"), ("kill -9 $$", b"signal 9")])
def test_a_failed_producer_is_never_a_clean_end(run, stage, end, reason):
    done = run("shmq-run", "--producer", f'shmq-send "$SHMQ_OUT" 1 2; {end}', "--producer",
               "sleep 600", *stage, code=1)
    assert numbers(done.stdout) == [1, 2]
    last = done.stderr.splitlines()[-1]
    assert last.startswith(b"shmq-run: producer 1") and reason in last


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter"])
def test_a_job_that_times_out_is_killed_whole_before_its_retry(run, kind):
    job = ("if mkdir once 2>/dev/null; then trap '' TERM; flock lock sleep 600 & wait; fi; "
           "flock -n lock cat || echo still locked")
    done = run("shmq-run", "--job-timeout", "300ms", "--grace", "50ms", "--max-deliveries", 0, kind,
               job, input="a\n")
    assert done.stdout == b"a\n"


def test_a_timeout_is_named(run):
    done = run("shmq-run", "--job-timeout", "50ms", "--max-deliveries", 1, "--each", "sleep 600",
               input="a\n", code=1)
    assert b"timed out after 0.05s" in done.stderr


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter", "--worker", "--producer"])
@pytest.mark.parametrize("use", ["head -n 1", "stty -echo"])
def test_a_job_that_uses_the_terminal_fails_and_does_not_hang(run, kind, use):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        # A session's leader makes the first terminal that it opens its own.
        done = run("sh", "-c", ': <"$0"; exec "$@"', os.ttyname(theirs), "shmq-run", "--on-error",
                   "abort", kind, f"{use} </dev/tty; cat", "--each", "cat", input="a\n", code=1)
    assert b"tried to use the terminal" in done.stderr


def test_abort_reports_the_first_failure_alone(spawn, name):
    job = "case $1 in 3) exit 7;; 2) sleep 600;; esac; echo $1"
    child = spawn("shmq-run", "--name", name, "--on-error", "abort", "--failed", "failed",
                  "--capacity", 2, "-j", 2, "--producer", 'seq inf | shmq-send "$SHMQ_OUT" 2>&-',
                  "--each", job)
    out, err = finish(child, 1)
    assert out == b"1\n"
    assert err.startswith(b"shmq-run: stage 1 (") and err.count(b"\n") == 1
    assert err.endswith(b'message 3 "3": exit status 7\n') and b", worker " in err
    assert not session(child) and not channels(name)


def test_abort_gives_a_job_s_children_time_to_clean_up(run, tmp_path):
    slow = "sh -c 'trap \"sleep 0.1; touch cleaned; exit\" TERM; sleep 600 & touch ready; wait'; :"
    job = f"if [ $1 = 1 ]; then {slow}; else until [ -e ready ]; do sleep 0.01; done; false; fi"
    run("shmq-run", "--on-error", "abort", "-j", 2, "--each", job, input=seq(2), code=1)
    assert (tmp_path / "cleaned").exists()


def test_a_full_disk_fails_the_run(run):
    with open("/dev/full", "w") as full:
        done = run("shmq-run", "--each", "cat", input="a\n", stdout=full, code=1)
    assert b"No space left" in done.stderr


def test_an_output_that_cannot_be_spilled_fails_the_run(run):
    done = run("shmq-run", "--each", "seq 1000000", input="a\n", code=1,
               env={**os.environ, "TMPDIR": "missing"})
    assert done.stdout == b"" and b"temporary file" in done.stderr


@pytest.mark.parametrize("options", [[], ["--failed", "/dev/stderr"], ["--tag"]])
def test_an_input_s_control_characters_do_not_reach_a_terminal(run, options):
    seen = on_terminal(run, "shmq-run", *options, "--", "sh", "-c", "echo no >&2; false", "sh",
                       input="a\033[2J\x9b\n", streams=["stderr"], code=1)
    assert b"\033" not in seen and b"\x9b" not in seen
    assert b"\na\\033[2J\\302\\233\r\n" in seen


@pytest.mark.parametrize("framing, warnings", [([], 1), (["-0"], 0), (["--format", "len32"], 0)])
def test_a_failed_input_that_cannot_be_fed_back_gets_one_warning(run, framing, warnings):
    done = run("shmq-run", *framing, "--failed", "failed", "--producer",
               'shmq-send "$SHMQ_OUT" "a\nb" "c\nd"', "--", "false", code=1)
    assert done.stderr.count(b"cannot be fed back") == warnings


@pytest.mark.parametrize("more, warns", [([], True), (["--filter", "cat"], False)])
def test_ok_exit_is_not_for_workers_or_producers(run, more, warns):
    done = run("shmq-run", "--ok-exit", 3, "--producer", "exit 3", "--worker", SHOUT, *more, code=1)
    assert (b"--ok-exit does not apply" in done.stderr) == warns
