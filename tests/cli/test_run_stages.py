"""What each kind of stage of shmq-run does with records, when nothing fails."""
import gzip
import os
import pty
import socket
import termios
import time

import pytest
from pipelines import AWAIT_GO, EXAMPLES, SHOUT, channels, feed, finish, len32, lines, numbers
from pipelines import read, seq, session

COPIES = [("--each", "cat"), ("--pipe", "cat"), ("--filter", "cat")]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_squares(run, name):
    done = run("shmq-run", "--name", name, "-j", 2, "--keep-order", "--each", "echo $(($1 * $1))",
               input=seq(4))
    assert (done.stdout, done.stderr) == (b"1\n4\n9\n16\n", b"")
    assert not channels(name)


def test_squares_example(run):
    assert run(os.path.join(EXAMPLES, "squares")).stdout == b"1 4 9 16\n"


@pytest.mark.parametrize("stage", COPIES + [("--worker", SHOUT)])
def test_empty_input_ends_at_once(run, stage):
    done = run("shmq-run", *stage)
    assert done.stdout + done.stderr == b""


@pytest.mark.parametrize("words, complaint", [
    (["-j", "0", "--each", "cat"], b"--jobs"),
    ([], b"no stage"),
    (["--each", ""], b"empty"),
    (["--each", "cat", "--pipe", 'echo "$1'], b"cannot parse"),
    (["--producer", "if", "--each", "cat"], b"cannot parse"),
    (["--keep-order", "--worker", "cat"], b"order"),
    (["--joblog", "log", "--worker", "cat"], b"job log"),
    (["--resume", "--each", "cat"], b"job log"),
    (["--block", "1k", "--each", "cat"], b"--block"),
    (["--ok-exit", "0,256", "--each", "cat"], b"--ok-exit"),
    (["--name", "a/b", "--each", "cat"], b"a/b"),
])
def test_wrong_usage_ends_without_reading_the_input(spawn, words, complaint):
    child = spawn("shmq-run", *words)
    assert child.wait(60) == 2
    assert complaint in child.stderr.read()


@pytest.mark.parametrize("stage", COPIES)
@pytest.mark.parametrize("options, data, added", [
    ([], b"\xef\xbb\xbfa\r\n\n\n\xff\xfe b\nlast", b"\n"),
    (["-0"], b"two\nlines\0\0last", b"\0"),
    (["--format", "len32", "--stdin-only", "--each", "cat"], len32(b"\0\n", b"", b"x" * 300), b""),
])
def test_bytes_pass_unchanged(run, stage, options, data, added):
    assert run("shmq-run", "-k", *options, *stage, *stage, input=data).stdout == data + added


def test_a_message_is_never_run_as_shell_text(run, tmp_path):
    texts = lines(["$(touch x)", "`touch x`", "'; touch x; '", '" *', "-n", "", "a  b\\"])
    assert run("shmq-run", "-k", "--each", 'printf "%s\\n" "$1"', input=texts).stdout == texts
    assert not os.listdir(tmp_path)


def test_a_job_may_have_no_result_or_many_and_its_last_needs_no_newline(run):
    done = run("shmq-run", "-k", "--each", "seq $(($1 - 1))", "--each", 'printf "<$1>"',
               input=seq(4))
    assert done.stdout == b"<1>\n<1>\n<2>\n<1>\n<2>\n<3>\n"


@pytest.mark.parametrize("capacity", [0, 3, 1024])
def test_two_stages_equal_the_shell_pipeline(run, capacity):
    data = seq(30000)
    ours = run("shmq-run", "-k", "--capacity", capacity, "-j", 3, "--filter", "sed s/1/x/",
               "--pipe", "grep 77", "--ok-exit", "0,1", "--block", "2k", input=data)
    assert ours.stdout == run("sh", "-c", "sed s/1/x/ | grep 77", input=data).stdout


def test_blocks_have_whole_records_up_to_their_size(run):
    done = run("shmq-run", "-k", "--block", "1000", "--pipe", "wc -c", input=b"123456\n" * 300)
    assert done.stdout == lines([994, 994, 112])


def test_a_block_may_be_bigger_than_the_channel(run):
    done = run("shmq-run", "--block", "64M", "--pipe", "wc -l", input=(b"x" * 199 + b"\n") * 50000)
    assert done.stdout == b"50000\n"


def test_binary_blocks_are_joined_as_they_are_and_text_is_terminated(run):
    data = seq(50000)
    packed = run("shmq-run", "-k", "--block", "32k", "--pipe", "gzip", input=data).stdout
    assert gzip.decompress(packed) == data
    done = run("shmq-run", "-k", "--block", "4", "--pipe", "tr -d '\\n'", input=seq(4))
    assert done.stdout == b"12\n34\n"


def test_big_outputs_stay_whole(run, tmp_path):
    job = "yes $1 | head -n 1500000"
    done = run("shmq-run", "-j", 3, "--each", job, input=seq(3),
               env={**os.environ, "TMPDIR": str(tmp_path)})
    parts = sorted(done.stdout[at:at + 3000000] for at in range(0, len(done.stdout), 3000000))
    assert parts == [b"%d\n" % n * 1500000 for n in (1, 2, 3)]
    assert not os.listdir(tmp_path)


def test_a_spilled_output_reaches_the_next_stage(run):
    done = run("shmq-run", "-k", "--each", "seq 400000", "--filter", "cat", input="a\nb\n")
    assert done.stdout == seq(400000) * 2


def test_a_last_result_may_be_over_the_maximum_size(run):
    done = run("shmq-run", "--max-size", "100", "--each", "printf %5000s", input="a\n")
    assert done.stdout == b" " * 5000 + b"\n"


@pytest.mark.parametrize("stage", [("--stdin-only", "--each"), ("--pipe",)])
def test_a_job_need_not_read_its_stdin(run, stage):
    assert run("shmq-run", *stage, "echo ok", input=b"x" * 900000).stdout == b"ok\n"


def test_a_job_s_background_children_end_with_it(spawn):
    child = spawn("shmq-run", "--each", "sleep 600 & echo $1")
    feed(child, seq(5))
    assert numbers(finish(child, 0)[0]) == [1, 2, 3, 4, 5]
    assert not session(child)


def test_jobs_inherit_no_descriptor_and_no_signal_setting(run):
    job = "ls /proc/self/fd | xargs; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    assert run("shmq-run", "--each", job, input="a").stdout == run("sh", "-c", job).stdout


def test_each_stage_has_the_workers_given_before_it(spawn, wait_for, tmp_path):
    child = spawn("shmq-run", "-j", 3, "--each", f"echo $1 >>started; {AWAIT_GO}; echo $1",
                  "-j", 1, "--each", "mkdir alone && rmdir alone && echo $1", "--on-error", "abort")
    feed(child, seq(9))
    wait_for(lambda: len(read(tmp_path / "started").split()) >= 3)
    assert numbers(read(tmp_path / "started")) == [1, 2, 3]
    (tmp_path / "go").touch()
    assert numbers(finish(child, 0)[0]) == list(range(1, 10))


@pytest.mark.parametrize("stage", COPIES + [("--worker", SHOUT)])
def test_input_that_trickles_is_answered_as_it_comes(spawn, stage):
    child = spawn("shmq-run", *stage)
    for line in (b"1\n", b"2\n"):
        feed(child, line)
        assert child.stdout.readline() == line
    finish(child, 0)


def test_stdin_and_stdout_may_be_a_terminal(spawn):
    ours, theirs = pty.openpty()
    child = spawn("shmq-run", "--progress", "--each", "echo got $1", stdin=theirs, stdout=theirs,
                  stderr=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"this\n")
        seen = b""
        while b"got this\r\n" not in seen or b"\r1 done, 0 failed, 0 in flight" not in seen:
            seen += terminal.read(4096)
        terminal.write(b"\x04")
        assert child.wait(60) == 0


@pytest.mark.parametrize("columns", [20, 70])
def test_progress_fills_one_row_so_that_a_job_s_words_start_the_next(spawn, name, columns):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    spawn("shmq-run", "--name", name, "--progress", "--each", "cat", stderr=theirs)
    with open(ours, "rb", buffering=0) as terminal, open(theirs):
        seen = b""
        while seen.count(b"\r") < 2:
            seen += terminal.read(4096)
    assert seen.split(b"\r")[1] == b"0 done, 0 failed, 0 in flight, 0.0/s".ljust(columns)[:columns]


def test_stdout_may_be_a_socket(spawn):
    ours, theirs = socket.socketpair()
    with theirs:
        child = spawn("shmq-run", "--each", "seq 200000", stdout=theirs)
    feed(child, b"a\n")
    child.stdin.close()
    with ours, ours.makefile("rb") as results:
        assert results.read() == seq(200000)


def test_progress_estimates_the_time_left_of_a_file(spawn, tmp_path):
    (tmp_path / "in").write_bytes(seq(2))
    ours, theirs = pty.openpty()
    with open(tmp_path / "in") as file, open(ours, "rb", buffering=0) as terminal:
        child = spawn("shmq-run", "--progress", "--each", f"[ $1 = 1 ] || {AWAIT_GO}", stdin=file,
                      stderr=theirs)
        seen = b""
        while b"s left" not in seen:
            seen += terminal.read(4096)
        assert b"1 done, 0 failed, 1 in flight" in seen
        (tmp_path / "go").touch()
        assert child.wait(60) == 0
    os.close(theirs)


@pytest.mark.parametrize("data", [seq(60000), (b"x" * 200000 + b"\n") * 40], ids=["many", "big"])
def test_a_filter_that_answers_only_at_the_end_still_finishes(run, data):
    assert run("shmq-run", "-k", "-j", 2, "--filter", "tac | tac", input=data).stdout == data


def test_a_buffering_filter_that_holds_up_an_earlier_stage_is_flushed(run):
    data = lines(f"{n:0100000}" for n in range(500))
    done = run("shmq-run", "-k", "--filter", "cut -c99998-", "--filter", "tac | tac", input=data)
    assert done.stdout == lines(f"{n:03}" for n in range(500))


def test_a_filter_keeps_running_and_keeps_its_state(run):
    done = run("shmq-run", "-j", 1, "--filter", "awk '{print NR}'", input=b"\n" * 100000)
    assert done.stdout == seq(100000)


def test_a_short_input_is_spread_over_the_filters(run):
    done = run("shmq-run", "-j", 2, "--filter", 'sed "s/.*/$$/"', input=seq(10))
    assert len(set(done.stdout.split())) == 2


def test_a_silent_filter_gets_one_warning(spawn):
    child = spawn("shmq-run", "-j", 2, "--filter", "tac | tac")
    feed(child, seq(4))
    warning = child.stderr.readline()
    for word in (b"buffering", b"stdbuf -oL", b"python3 -u", b"mawk -W interactive"):
        assert word in warning
    out, err = finish(child, 0)
    assert (numbers(out), err) == ([1, 2, 3, 4], b"")


def test_producers_workers_and_commands_mix(run):
    done = run("shmq-run", "--producer", 'shmq-send "$SHMQ_OUT" a b', "--producer",
               'shmq-send "$SHMQ_OUT"', "--each", "echo x$1", "-j", 3, "--worker", SHOUT,
               "--filter", "sed s/$/y/", "--worker", SHOUT, input="c\n")
    assert sorted(done.stdout.split()) == [b"XAY", b"XBY", b"XCY"]


def test_workers_are_told_their_channels(run, name):
    done = run("shmq-run", "--name", name, "-j", 1, "--each", "cat", "--worker",
               'echo "$SHMQ_IN $SHMQ_OUT"; ' + SHOUT, env={**os.environ, "SHMQ_IN": "outer"})
    assert done.stdout.decode() == f"{name}.1 {name}.2\n"


@pytest.mark.parametrize("stage", [("--each", "cat"), ("--filter", "cat"), ("--worker", SHOUT)])
def test_the_rate_is_kept(run, stage):
    began = time.monotonic()
    done = run("shmq-run", "--rate", "40/s", *stage, input=seq(11))
    assert time.monotonic() - began >= 0.245
    assert numbers(done.stdout) == list(range(1, 12))


def test_the_end_does_not_wait_for_the_rate(run):
    assert run("shmq-run", "--rate", "1/h", "--each", "cat", input="a\n").stdout == b"a\n"


def test_progress_off_a_terminal_ends_with_the_totals(run):
    done = run("shmq-run", "--progress", "--worker", SHOUT, input=seq(7))
    assert done.stderr.splitlines()[-1].startswith(b"shmq-run: 7 done, 0 failed, 0 in flight")


@pytest.mark.parametrize("stages", [
    ["--filter", "cat"],
    ["--pipe", "cat", "--filter", "cat"],
    ["--worker", SHOUT],
    ["-k", "-j", 2, "--filter", "mkdir first 2>/dev/null && exec sleep 600; exec cat"],
])
def test_back_pressure_reaches_stdin(spawn, stages):
    """Nobody reads the results, or the first never comes: writing has to stop."""
    child = spawn("shmq-run", "--grace", "0", *stages)
    os.set_blocking(child.stdin.fileno(), False)
    chunk, written, last_write = (b"7" * 1023 + b"\n") * 4, 0, time.monotonic()
    # Until more than the pipe holds has gone in, it may not have started.
    while time.monotonic() - last_write < (0.3 if written > 1 << 16 else 60):
        try:
            written += os.write(child.stdin.fileno(), chunk)
            last_write = time.monotonic()
        except BlockingIOError:
            time.sleep(0.001)
        assert written < 100 << 20
    child.terminate()
    assert child.wait(60) == 143
