"""CPython's own tests pass when pointed at ours. They mostly sleep, so all run at once."""
import importlib.util
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).with_name("cpython_suite.py")
LEAST_PASSED = {"queues": 8, "executor": 45}


@pytest.mark.skipif(not importlib.util.find_spec("test.test_concurrent_futures"),
                    reason="this Python's test suite is not installed")
def test_the_standard_librarys_tests_pass(spawn, tmp_path, own_directory):
    runs = {}
    for part in LEAST_PASSED:
        for method in "fork", "spawn", "forkserver":
            folder = tmp_path / f"{part}-{method}"  # the tests make files of fixed names in it
            folder.mkdir()
            with open(folder / "log", "w") as log:
                runs[part, folder] = spawn(sys.executable, SUITE, part, method, cwd=folder,
                                           stderr=log)
    for (part, folder), child in runs.items():
        passed = child.communicate(timeout=600)[0]
        assert child.returncode == 0, (folder / "log").read_text()
        assert int(passed.split()[-1]) >= LEAST_PASSED[part]
