"""--spin, in the verbs that send and receive."""
import signal
from pathlib import Path

import pytest


def status(pid, field):
    return Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0]


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13]))


@pytest.fixture(params=[["shmq"], ["shmq", "stream"]], ids=["channel", "stream"])
def tool(request, run, name):
    run(*request.param, "create", name)
    return request.param


@pytest.fixture
def receiver(tool, spawn, name, wait_until_waiting):
    def start(choice):
        child = spawn(*tool, "recv", name, "--spin", choice)
        wait_until_waiting(name, "message")
        return child

    return start


@pytest.mark.parametrize("choice", ["adapt", "never", "always"])
def test_messages_and_the_end_arrive(tool, run, name, receiver, choice):
    child = receiver(choice)
    run(*tool, "send", name, "--spin", choice, "--complete", "a", "b")
    assert (child.communicate(timeout=60)[0], child.returncode) == (b"a\nb\n", 0)


def test_always_takes_a_core_until_a_signal_ends_it(receiver, wait_for):
    child = receiver("always")
    sleeps = int(status(child.pid, "voluntary_ctxt_switches"))
    ticks = cpu_ticks(child.pid)
    wait_for(lambda: cpu_ticks(child.pid) >= ticks + 3)
    assert int(status(child.pid, "voluntary_ctxt_switches")) <= sleeps + 2
    child.terminate()
    assert child.wait(60) == 128 + signal.SIGTERM


def test_another_word_is_refused(tool, run, name):
    assert b"adapt|never|always" in run(*tool, "recv", name, "--spin", "yes", code=2).stderr
