"""Release 0.1, built from the git history. The fixtures for names and processes are the tools'."""
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "0af035dd73006362bad06e9434d5b2228c6a8275"
TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "cli")]

from cli.conftest import name, new_name, run, spawn, wait_for  # noqa: E402, F401


def call(*argv):
    subprocess.run(argv, check=True, timeout=600)


def unpack_release(folder):
    git = ["git", "-C", TESTS.parent]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", RELEASE]).returncode:
        pytest.skip(f"release 0.1 is commit {RELEASE[:7]}, which this tree's git history lacks")
    unpacking = folder.with_name("unpacking")
    unpacking.mkdir(exist_ok=True)
    archive = subprocess.run([*git, "archive", RELEASE], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-xC", unpacking], input=archive, check=True)
    unpacking.rename(folder)


@pytest.fixture(scope="session")
def new():
    """The bin folder of the build under test."""
    return Path(os.environ["SHMQ_BIN"]).resolve()


def build_release(source):
    build = source / "build"
    if not source.exists():
        unpack_release(source)
    call("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DBUILD_TESTING=OFF",
         "-DSHMQ_BUILD_PYTHON=OFF", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2")
    call("cmake", "--build", build, "--target", "shmq", "shmq_program")
    (build / "bin/tests").mkdir(exist_ok=True)
    for program in (source / "tests/cli/holder.c", TESTS / "format/participant.c",
                    TESTS / "format/copier.c"):
        call("cc", "-O2", program, "-o", build / "linked", f"-I{source}/include",
             f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lshmq")
        (build / "linked").rename(build / "bin/tests" / program.stem)  # it may be running


@pytest.fixture(scope="session")
def old(new):
    """The bin folder of release 0.1, with the tests' programs. It is kept in the build tree."""
    source = new.parent / "release-0.1"
    with open(new.parent / "release-0.1.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build_release(source)
    return source / "build/bin"
