"""Helpers for the tests of shmq-run and shmq-work."""
import contextlib
import glob
import os
import pty
import random
import signal
import struct
import subprocess
import time

import pytest

EXAMPLES = os.path.join(os.path.abspath(os.environ["SHMQ_BIN"]), "examples")
SHOUT = os.path.join(EXAMPLES, "shout")

# For a job's command: wait until the test makes the file "go" in the working directory.
AWAIT_GO = "until [ -e go ]; do sleep 0.01; done"

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-mpf", "--mount-proc", "true"], capture_output=True).returncode,
    reason="it needs namespaces of its own")


def lines(values):
    return "".join(f"{value}\n" for value in values).encode()


def seq(last):
    return lines(range(1, last + 1))


def numbers(data):
    return sorted(int(line) for line in data.split())


def len32(*records):
    return b"".join(struct.pack("<I", len(record)) + record for record in records)


def read(path):
    return path.read_bytes() if path.exists() else b""


def channels(name):
    return glob.glob(f"/dev/shm/shmq.{name}.*")


def session(leader):
    """The live processes, other than itself, that come from a command started by spawn."""
    pids = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader.pid != pid and is_running(pid):
                pids.append(pid)
    return pids


def is_running(pid):
    try:
        with open(f"/proc/{int(pid)}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] not in (b"Z", b"X")
    except (FileNotFoundError, ProcessLookupError):
        return False


def feed(child, data):
    child.stdin.write(data)
    child.stdin.flush()


def finish(child, code):
    out, err = child.communicate(timeout=60)
    assert child.returncode == code, err
    return out, err


def kill_at_random(child, most=None, pause=0.02):
    """Until the run ends, SIGKILL one of its processes every few milliseconds.

    The pause grows with each kill. Otherwise, on a busy machine, the last job might never fit
    between two kills, and its retries would wait longer and longer.
    """
    kills, deadline = 0, time.monotonic() + 120
    while kills != most:
        assert time.monotonic() < deadline, "the run never ended"
        for pid in random.sample(pids := session(child), min(len(pids), 1)):
            with contextlib.suppress(OSError):
                # Not LeakSanitizer's helper, for which a sanitized build would wait for ever.
                if not os.path.samefile(f"/proc/{pid}/exe", f"/proc/{child.pid}/exe"):
                    os.kill(pid, signal.SIGKILL)
                    kills += 1
                    pause *= 1.01
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(random.uniform(pause / 10, pause))
            break
    return kills


def on_terminal(run, *argv, streams=("stdout", "stderr"), **options):
    """What a command that prints little shows on a terminal."""
    ours, theirs = pty.openpty()
    seen = b""
    with open(ours, "rb", buffering=0) as terminal:
        with open(theirs):
            run(*argv, **dict.fromkeys(streams, theirs), **options)
        with contextlib.suppress(OSError):  # its end
            while more := terminal.read(4096):
                seen += more
    return seen
