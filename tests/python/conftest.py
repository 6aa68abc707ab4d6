"""Fixtures for testing the Python package. Those for names and processes are the tools' tests'."""
import signal
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shmq

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS / "cli")]

from cli.conftest import name, new_name, run, spawn, wait_for  # noqa: E402, F401


@pytest.fixture
def ends(name):  # noqa: F811
    """Creates the channel `name` with these settings, and opens a writer and a reader."""
    handles = []

    def open_both(**settings):
        shmq.create(name, shmq.Config(**settings))
        handles.extend([shmq.Writer(name), shmq.Reader(name)])
        return handles[-2:]

    yield open_both
    for handle in handles:
        handle.close()


@pytest.fixture
def python(spawn, name):  # noqa: F811
    """Starts an interpreter on a script, in which `shmq` and `name` are defined."""

    def start(script):
        prelude = f"import shmq\nname = {name!r}\n"
        return spawn(sys.executable, "-X", "dev", "-c", prelude + textwrap.dedent(script),
                     preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))

    return start


@pytest.fixture
def waiting(name, wait_for):  # noqa: F811
    """Waits until a participant of the channel waits for this."""
    return lambda what: wait_for(
        lambda: any(p.waiting == what for p in shmq.stat(name).participants))


@pytest.fixture
def in_thread():
    """Calls a function in another thread, and returns its future."""
    pool = ThreadPoolExecutor(8)
    yield pool.submit
    pool.shutdown(wait=False)
