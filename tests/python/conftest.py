"""Fixtures for testing the Python package. Those for names and processes are the tools' tests'."""
import signal
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
import shmq

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS / "cli")]

from cli.conftest import name, new_name, own_directory, run, spawn, wait_for  # noqa: E402, F401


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


@pytest.fixture
def program(spawn, tmp_path, own_directory):  # noqa: F811
    """Starts a script from a file, as spawned children need, with a $SHMQ_DIR of its own."""

    def start(script, *arguments):
        (tmp_path / "program.py").write_text(textwrap.dedent(script))
        return spawn(sys.executable, "-X", "dev", tmp_path / "program.py", *arguments,
                     preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))

    return start


@pytest.fixture
def start_process():
    """Calls a function in a child of multiprocessing's, which is killed afterwards."""
    children = []

    def start(function, *arguments, method="fork"):
        children.append(get_context(method).Process(target=function, args=arguments))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.join()
    shmq._native.remove_orphans()  # a killed child may have been a queue's last user
