"""Fixtures for testing the tools as real processes. $SHMQ_BIN is the build's bin folder."""
import contextlib
import fcntl
import glob
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time

import pytest
from redis_server import Redis
from streaming import Stream

TIMEOUT = 60
SERIAL = itertools.count()


def pytest_configure():
    if "SHMQ_BIN" not in os.environ:
        raise pytest.UsageError("set SHMQ_BIN to the bin folder of the build to test")
    os.environ["PATH"] = os.path.abspath(os.environ["SHMQ_BIN"]) + os.pathsep + os.environ["PATH"]


@pytest.fixture
def new_name():
    """Makes unused names. Segments whose names contain one are removed afterwards."""
    prefix = f"test-{os.getpid()}-{next(SERIAL)}-"
    serial = itertools.count()
    yield lambda: f"{prefix}{next(serial)}"
    for path in glob.glob(f"/dev/shm/shmq*{prefix}*"):
        os.unlink(path)


@pytest.fixture
def name(new_name):
    return new_name()


@pytest.fixture
def own_directory(tmp_path, monkeypatch):
    """An empty $SHMQ_DIR."""
    folder = tmp_path / "segments"
    folder.mkdir()
    monkeypatch.setenv("SHMQ_DIR", str(folder))
    return folder


def arm_tripwire(ends):
    """Makes the kernel kill the group that the caller leads if pytest dies, closing the pipe."""
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)


def remove_tripwire(ends):
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETFL, 0)
    while ends:
        ends.pop().close()


@pytest.fixture
def spawn(new_name):
    """Popen in a process group of its own, which is killed before the names are cleaned up."""
    children = []

    def start(*argv, preexec_fn=lambda: None, **options):
        tripwire = [open(end, mode, buffering=0) for end, mode in zip(os.pipe(), ("rb", "wb"))]

        def prepare():
            arm_tripwire(tripwire)  # in the child, so that the command never runs without it
            preexec_fn()

        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        argv = [word if isinstance(word, bytes) else str(word) for word in argv]
        child = subprocess.Popen(argv, start_new_session=True, preexec_fn=prepare,
                                 **{**pipes, **options})
        children.append(child)
        child.tripwire = tripwire
        return child

    yield start
    for child in children:
        # Once reaped, its id is safe to use only while others of its group keep it taken.
        if child.returncode is None or not os.path.exists(f"/proc/{child.pid}"):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        remove_tripwire(child.tripwire)
        with contextlib.suppress(BrokenPipeError), child:
            pass
        child.wait()


@pytest.fixture
def run(spawn):
    """Runs a command to its end and checks its exit code, unless code is None. Output is bytes."""

    def run_to_end(*argv, input=b"", code=0, timeout=TIMEOUT, **options):
        child = spawn(*argv, **options)
        data = input.encode() if isinstance(input, str) else input
        out, err = child.communicate(data if child.stdin else None, timeout)
        remove_tripwire(child.tripwire)  # a test may run more commands than it has descriptors
        assert code in (None, child.returncode), f"{argv} exited {child.returncode}: {err!r}"
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    return run_to_end


@pytest.fixture
def wait_for():
    """Polls until condition() is true, and returns what it gave."""

    def poll(condition, timeout=TIMEOUT):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.005)
        return result

    return poll


@pytest.fixture
def stat(run):
    """What shmq-stat --json says of a channel."""
    return lambda name, *options: json.loads(run("shmq-stat", name, "--json", *options).stdout)


@pytest.fixture
def stream(name, run, spawn, wait_for):
    """A stream that is yet to be created."""
    return Stream(name, run, spawn, wait_for)


@pytest.fixture
def hold(spawn):
    """Starts holder.c's participant, and returns it once it has what it was to take."""

    def start(name, action, argument):
        child = spawn(os.path.join(os.environ["SHMQ_BIN"], "tests/holder"), name, action, argument)
        assert child.stdout.readline() == b"ready\n"
        return child

    return start


@pytest.fixture
def crash(hold):
    """The same, but killed while it holds that. Returns its pid."""

    def kill(*arguments):
        child = hold(*arguments)
        child.kill()
        child.wait()
        return child.pid

    return kill


@pytest.fixture
def dead_letter(run, hold):
    """Adds a dead letter to a channel that has nothing queued."""

    def add(name, payload, reason="no good"):
        run("shmq-send", name, "--file", "-", input=payload)
        hold(name, "dead-letter", reason).communicate()

    return add


@pytest.fixture
def troubled(run, name, dead_letter, crash):
    """One dead letter, two messages queued, and one that a crashed reader holds."""
    run("shmq-create", name, "--capacity", 4)
    dead_letter(name, "poison")
    run("shmq-send", name, "a", "b", "c")
    crash(name, "lease", 1)
    return name


@pytest.fixture
def wait_until_waiting(run, wait_for):
    """Waits until a participant waits for this, in the words of shmq-stat --json."""

    def waits(name, what):
        return f'"waiting": "{what}"'.encode() in run("shmq-stat", name, "--json", code=None).stdout

    return lambda name, what: wait_for(lambda: waits(name, what))


@pytest.fixture
def stopped_redis(spawn, wait_for):
    """A Redis that is yet to be started. Its folder's name is short, to suit a socket."""
    with tempfile.TemporaryDirectory(prefix="shmq-redis-") as folder:
        server = Redis(folder, spawn, wait_for)
        yield server
        if server.process:
            server.kill()


@pytest.fixture
def redis(stopped_redis):
    return stopped_redis.start()
