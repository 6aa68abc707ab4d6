"""Runs cargo on a copy of the sources in the build folder, since it writes a lock file there."""
import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "tests/cli")]

from cli.conftest import (new_name, own_directory, pytest_configure, run, spawn,  # noqa: E402, F401
                          wait_for)


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["SHMQ_BIN"]).resolve().parent


@pytest.fixture(scope="session")
def tree(build):
    """Copies keep their times, so cargo builds only what has changed."""
    copy = build / "rust/tree"
    shutil.rmtree(copy, ignore_errors=True)
    for folder in ["docs", "include", "src"]:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("target"))
    return copy


@pytest.fixture
def cargo(run, build, tree, own_directory):  # noqa: F811
    """Runs a cargo command, for which the installed libshmq is this build's. Returns its output."""
    (build / "rust/shmq.pc").write_text(
        f"Name: shmq\nDescription: this build\nVersion: {os.environ['SHMQ_VERSION']}\n"
        f"Libs: '-L{build}/lib' -lshmq\n")

    def command(*arguments, cwd=tree / "src/rust", **variables):
        environment = {**os.environ, "CARGO_TARGET_DIR": build / "rust/target",
                       "PKG_CONFIG_PATH": build / "rust", "LD_LIBRARY_PATH": build / "lib",
                       **variables}
        result = run(os.environ["SHMQ_CARGO"], *arguments, cwd=cwd, env=environment, code=None,
                     timeout=600)
        assert result.returncode == 0, (result.stderr + result.stdout).decode()
        return result.stdout.decode()

    return command
