"""How shmq-run meets signals, a closed stdout and its own death, and how it resumes."""
import hashlib
import os
import signal
import subprocess

import pytest
from pipelines import AWAIT_GO, SHOUT, channels, feed, finish, lines, numbers, read, seq, session

HEADER = b"shmq-joblog 1\n"
RESUME = ["shmq-run", "-k", "--joblog", "log", "--resume"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def held_run(spawn, wait_for, name, tmp_path):
    """A run of six inputs with stdin still open, whose first two jobs wait for the file "go"."""

    def start(*options, prelude=":"):
        child = spawn("shmq-run", "--name", name, "-j", 2, *options, "--each",
                      f"{prelude}; echo $1 >>started; {AWAIT_GO}; echo $1")
        feed(child, seq(6))
        wait_for(lambda: len(read(tmp_path / "started").split()) == 2)
        return child

    return start


def entry(text):
    return hashlib.sha256(text.encode()).hexdigest().encode() + b"\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_what_was_admitted(held_run, name, tmp_path, number):
    child = held_run("--grace", "10m")
    os.killpg(child.pid, number)
    assert b"stopping" in child.stderr.readline()
    feed(child, b"7\n")
    (tmp_path / "go").touch()
    assert numbers(finish(child, 128 + number)[0]) == [1, 2, 3, 4, 5, 6]
    assert not channels(name)


def test_a_second_signal_aborts(held_run, name):
    child = held_run("--grace", "10m")
    child.send_signal(signal.SIGINT)
    assert b"stopping" in child.stderr.readline()
    child.send_signal(signal.SIGINT)
    assert b"6 admitted inputs unfinished" in finish(child, 130)[1]
    assert not session(child) and not channels(name)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_jobs_that_ignore_sigterm_are_killed_after_the_grace(held_run, name, number):
    child = held_run("--grace", "100ms", prelude="trap '' TERM")
    child.send_signal(number)
    assert child.wait(60) == 128 + number
    assert not session(child) and not channels(name)


@pytest.mark.parametrize("number, grace", [(signal.SIGHUP, "10m"), (signal.SIGTERM, "0")])
def test_a_stderr_that_nobody_reads_does_not_hold_off_an_abort(spawn, name, number, grace):
    child = spawn("shmq-run", "--name", name, "--grace", grace, "--each", "cat", bufsize=0)
    feed(child, b"x" * 900000 + b"\n")
    while b"xxxx" * 100 not in child.stderr.read(4096):
        pass
    child.send_signal(number)
    assert child.wait(60) == 128 + number
    assert not channels(name)


def test_a_signal_stops_the_producers_and_drains_the_workers(spawn):
    child = spawn("shmq-run", "--grace", "10m", "--producer",
                  'shmq-send "$SHMQ_OUT" a; echo sent >&2; exec sleep 600', "--worker", SHOUT)
    assert child.stdout.readline() == b"A\n"
    # LeakSanitizer hangs an exiting shmq-send that gets the supervisor's SIGCONT.
    assert child.stderr.readline() == b"sent\n"
    child.terminate()
    assert b"producer" not in finish(child, 143)[1]


@pytest.mark.parametrize("stage", [["--each", "cat"], ["--filter", "cat"], ["--worker", SHOUT]])
def test_a_closed_stdout_ends_it_quietly(spawn, name, stage):
    endless = spawn("yes", "1")
    child = spawn("shmq-run", "--name", name, *stage, stdin=endless.stdout)
    assert child.stdout.readline() == b"1\n"
    child.stdout.close()
    assert child.wait(60) == 141
    assert b"shmq-run" not in child.stderr.read()
    assert not session(child) and not channels(name)


@pytest.mark.parametrize("kind", ["--each", "--pipe", "--filter", "--worker"])
def test_nothing_outlives_a_killed_supervisor(spawn, run, stat, wait_for, name, tmp_path, kind):
    family = "trap '' TERM HUP; (sleep 600 & echo >>started; wait) <&- >&- 2>&- & sleep 600"
    child = spawn("shmq-run", "--name", name, "--producer", f'shmq-send "$SHMQ_OUT" a; {family}',
                  "-j", 1, kind, family)
    wait_for(lambda: len(read(tmp_path / "started")) == 2)
    child.kill()
    wait_for(lambda: not session(child))

    assert stat(f"{name}.0")["sent"] == 1
    assert b"shmq-rm" in run("shmq-run", "--name", name, "--each", "cat", code=1).stderr
    run("shmq-rm", "--force", f"{name}.0")


def test_no_job_outlives_a_supervisor_killed_while_it_starts_jobs(spawn, wait_for, new_name):
    for _ in range(20):
        child = spawn("shmq-run", "--name", new_name(), "-j", 50, "--each", "echo >&2; sleep 600")
        feed(child, seq(50))
        child.stderr.read(1)
        child.kill()
        wait_for(lambda: not session(child))


@pytest.mark.parametrize("action", [["shmq-complete", "--abort"], ["shmq-rm", "--force"]])
@pytest.mark.parametrize("stage", [["--each", "cat"], ["--worker", SHOUT]])
def test_an_operator_can_end_a_run_through_its_channel(spawn, run, name, action, stage):
    child = spawn("shmq-run", "--name", name, *stage)
    feed(child, b"1\n")
    assert child.stdout.readline() == b"1\n"
    run(*action, f"{name}.0")
    assert child.wait(60) == 1
    assert f"{name}.0".encode() in child.stderr.read().splitlines()[-1]
    assert not channels(name)


@pytest.mark.parametrize("grace", ["10m", "0"])
@pytest.mark.parametrize("stages", [
    ["--each", "echo $1"],
    ["--filter", "cat", "--each", "echo $1"],
    ["--each", "echo $1", "--block", 20, "--pipe", "cat"],
])
def test_interrupt_and_resume_neither_loses_nor_repeats(spawn, run, stages, grace):
    words = [*RESUME, "--grace", grace, "--capacity", 4, *stages]
    child = spawn(*words, bufsize=0)
    feed(child, seq(200))
    first = child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert child.wait(60) == 130
    first += child.stdout.read()
    assert first + run(*words, input=seq(300)).stdout == seq(300)
    assert run(*words, input=seq(300)).stdout == b""


def test_the_job_log_lists_the_digests_of_finished_inputs(run, tmp_path):
    run("shmq-run", "-k", "--joblog", "log", "--max-deliveries", 1, "--each", '[ "$1" != b ]',
        input="a\nb\n\n", code=1)
    assert read(tmp_path / "log") == HEADER + entry("a") + entry("")
    assert run(*RESUME, "--each", "cat", input="\nb\na\n").stdout == b"b\n"
    assert run("shmq-run", "--joblog", "log", "--each", "cat", input="a\n").stdout == b"a\n"
    assert read(tmp_path / "log") == HEADER + entry("a")


def test_resume_counts_duplicates(run):
    run(*RESUME, "--filter", "cat", input="a\na\nb\n")
    assert run(*RESUME, "--filter", "cat", input="a\nb\na\na\nb\n").stdout == b"a\nb\n"


def test_an_input_is_logged_only_once_its_results_are_written(run, tmp_path):
    with open("/dev/full", "w") as full:
        run(*RESUME, "--each", "cat", "--filter", "cat", input="a\n", stdout=full, code=1)
    assert read(tmp_path / "log") == HEADER


@pytest.mark.parametrize("log, todo", [
    (HEADER + entry("a") + entry("b")[:30], "b"),
    (HEADER + entry("a") + entry("b")[:-1], "b"),
    (HEADER + entry("a") + b"\0" * 100, "b"),
    (HEADER[:5], "ab"),
    (HEADER + entry("a")[:-1] + b" a field of a later release\n", "b"),
    ((HEADER + entry("b") + b"\n").replace(b"\n", b"\r\n"), "a"),
])
def test_a_torn_or_extended_job_log_is_read(run, tmp_path, log, todo):
    (tmp_path / "log").write_bytes(log)
    assert run(*RESUME, "--each", "cat", input="a\nb\n").stdout == lines(todo)
    assert run(*RESUME, "--each", "cat", input="a\nb\n").stdout == b""


@pytest.mark.parametrize("log, complaint", [
    (b"my thesis\n", b"something else"),
    (b"shmq-joblog 2\n", b"newer"),
    (HEADER + b"nonsense\n" + entry("a"), b"line 2"),
])
def test_a_file_that_is_not_a_job_log_is_left_alone(run, tmp_path, log, complaint):
    (tmp_path / "log").write_bytes(log)
    assert complaint in run(*RESUME, "--each", "cat", stdin=subprocess.DEVNULL, code=1).stderr
    assert read(tmp_path / "log") == log


def test_two_runs_cannot_share_a_job_log(held_run, run):
    held_run("--joblog", "log")
    assert b"another run" in run(*RESUME, "--each", "cat", code=1).stderr


@pytest.mark.parametrize("rest, complaint", [
    ("log --failed log", b"overwrite the job log"),
    ("log >log", b"overwritten by the output"),
    ("/dev/full", b"not a regular file"),
])
def test_a_job_log_needs_a_file_of_its_own(run, rest, complaint):
    assert complaint in run("sh", "-c", f"shmq-run --each cat --joblog {rest}", code=2).stderr
