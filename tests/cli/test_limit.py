"""shmq-limit."""
import itertools
import signal
import time

import pytest


@pytest.fixture
def hold(spawn, name):
    """Starts a command under the limit that runs until its stdin ends."""

    def start(*options, script="echo in; exec cat"):
        child = spawn("shmq-limit", name, *options, "--", "sh", "-c", script)
        assert child.stdout.readline() == b"in\n"
        return child

    return start


@pytest.mark.parametrize("limit", [["--slots", 1], ["--rate", "1000/s"]])
def test_the_command_runs_as_if_nothing_stood_in_between(run, name, limit):
    prefix = ["shmq-limit", name, *limit, "--"]
    result = run(*prefix, "sh", "-c", 'cat; echo "$1"; exit 7', "-", "$x --y", input="a", code=7)
    assert result.stdout == b"a$x --y\n"
    assert b"No such file" in run(*prefix, "no-such-command", code=127).stderr
    run(*prefix, "/dev/null", code=126)
    ignoring = ["env", "--ignore-signal=INT,CHLD", "--block-signal=USR1"]
    for probe in [["grep", "^Sig[IB]", "/proc/self/status"], ["ls", "/proc/self/fd"]]:
        assert run(*ignoring, *prefix, *probe).stdout == run(*ignoring, *probe).stdout


def test_no_more_than_the_slots_run_at_once(spawn, name, tmp_path):
    log = tmp_path / "log"
    script = 'echo 2 >> "$0"; sleep 0.02; echo -2 >> "$0"'
    command = ["shmq-limit", name, "--slots", 5, "--weight", 2, "--", "sh", "-c", script, log]
    children = [spawn(*command) for _ in range(12)]
    assert [child.wait(60) for child in children] == [0] * 12
    assert max(itertools.accumulate(map(int, log.read_text().split()))) <= 4


def test_a_rate_spaces_out_the_starts(spawn, name):
    began = time.monotonic()
    children = [spawn("shmq-limit", name, "--rate", "20/s", "--burst", 2, "--", "true")
                for _ in range(8)]
    assert [child.wait(60) for child in children] == [0] * 8
    assert time.monotonic() - began >= (8 - 2) / 20


def test_a_waiter_is_shown_and_runs_nothing_if_it_gives_up(run, spawn, stat, wait_for, name, hold):
    holder = hold("--slots", 3, "--weight", 3)
    assert run("shmq-limit", name, "--timeout", "20ms", "--", "echo", code=3).stdout == b""
    waiter = spawn("shmq-limit", name, "--weight", 2, "--", "echo")
    wait_for(lambda: stat(name)["waiting"] == 1)
    assert [(p["pid"], p["holding"], p["wanted"]) for p in stat(name)["participants"]] == [
        (holder.pid, 3, 0), (waiter.pid, 0, 2)]
    assert str(waiter.pid) in run("shmq-stat", name).stdout.decode()
    rows = [line.split() for line in run("shmq-stat").stdout.decode().splitlines()]
    assert [name, "3", "slots", "3", "0", "1", "0"] in rows
    run("shmq-rm", name, code=1)
    waiter.terminate()
    assert (waiter.wait(60), waiter.stdout.read()) == (128 + signal.SIGTERM, b"")


def test_a_signal_is_passed_on_and_the_slot_is_kept_until_the_exit(stat, name, hold):
    holder = hold("--slots", 1, script="trap 'echo got; read a; exit 9' TERM; echo in; "
                                       "while :; do sleep 0.01; done")
    holder.terminate()
    assert holder.stdout.readline() == b"got\n"
    assert stat(name)["in_use"] == 1
    holder.stdin.close()
    assert holder.wait(60) == 9


def test_a_killed_command_gives_128_plus_its_signal(run, name):
    run("shmq-limit", name, "--slots", 1, "--", "sh", "-c", "kill -9 $$", code=137)


def test_killing_it_ends_the_command_and_frees_the_slot(run, stat, name, hold):
    holder = hold("--slots", 1)
    holder.kill()
    assert holder.stdout.read() == b""
    run("shmq-limit", name, "--", "true")
    assert stat(name)["crashes"] == 1


def test_a_different_limit_is_refused_but_another_spelling_is_not(run, name):
    run("shmq-limit", name, "--rate", "6/m", "--burst", 2, "--", "true")
    run("shmq-limit", name, "--rate", "0.1/s", "--", "true")
    for other in [["--rate", "7/m"], ["--slots", 2], ["--rate", "6/m", "--burst", 3]]:
        said = run("shmq-limit", name, *other, "--", "true", code=1).stderr
        assert b"--rate 0.1/s --burst 2" in said


@pytest.mark.parametrize("line, code, says", [
    ("--slots 1", 2, "too few"),
    ("--slots 0 -- true", 2, "--slots"),
    ("--slots 2 --weight 3 -- true", 2, "over --slots 2"),
    ("--slots 2 --weight 0 -- true", 2, "--weight"),
    ("--slots 1 --rate 1 -- true", 2, "cannot be used together"),
    ("--slots 1 --burst 1 -- true", 2, "needs --rate"),
    ("--rate fast -- true", 2, "a rate such as"),
    ("--rate 1 --weight 2 -- true", 2, "1 to 1 (its burst)"),
    ("--slots 1 4 -- true", 2, '"4"'),
    ("-- true", 1, "no such limiter"),
])
def test_refusals_name_their_cause(run, name, line, code, says):
    assert says in run("shmq-limit", name, *line.split(), code=code).stderr.decode()
