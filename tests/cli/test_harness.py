"""The tests' own fixtures leave no process behind."""
import os
import sys

from pipelines import is_running

WAITING_TEST = """
from conftest import new_name, run, spawn

def test_waits(run):
    run("sh", "-c", "sleep 600 & echo $! >pid; wait")
"""


def test_what_a_killed_test_started_ends_with_it(spawn, wait_for, tmp_path):
    (tmp_path / "test_waits.py").write_text(WAITING_TEST)
    (tmp_path / "pid").touch()
    pytest = spawn(sys.executable, "-B", "-m", "pytest", "test_waits.py", cwd=tmp_path,
                   env={**os.environ, "PYTHONPATH": os.path.dirname(__file__)})
    pid = wait_for((tmp_path / "pid").read_text)
    pytest.kill()
    wait_for(lambda: not is_running(pid))
