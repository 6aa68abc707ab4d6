"""The tests' own fixtures leave no process behind."""
import os
import sys

import pytest
from pipelines import is_running

WAITING_TESTS = """
import subprocess
from conftest import new_name, run, spawn

def test_waits_for_its_command(run):
    run("sh", "-c", "sleep 600 & echo $! >pid; wait")

def test_gets_no_further_than_starting_it(run, monkeypatch):
    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda argv, **options: start(argv, **options).wait())
    test_waits_for_its_command(run)
"""


@pytest.mark.parametrize("test", ["waits_for_its_command", "gets_no_further_than_starting_it"])
def test_what_a_killed_test_started_ends_with_it(spawn, wait_for, tmp_path, test):
    (tmp_path / "test_waits.py").write_text(WAITING_TESTS)
    (tmp_path / "pid").touch()
    tester = spawn(sys.executable, "-B", "-m", "pytest", f"test_waits.py::test_{test}",
                   cwd=tmp_path, env={**os.environ, "PYTHONPATH": os.path.dirname(__file__)})
    pid = wait_for((tmp_path / "pid").read_text)
    tester.kill()
    wait_for(lambda: not is_running(pid))
