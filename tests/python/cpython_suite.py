"""CPython's own tests of multiprocessing's queues and of ProcessPoolExecutor, pointed at ours.

usage: cpython_suite.py queues|executor START_METHOD

The tests are the installed interpreter's. Children import this file again, and so see the same.
"""
import concurrent.futures
import importlib
import multiprocessing
import os
import pkgutil
import sys
import unittest
from types import SimpleNamespace

import shmq

NOT_APPLICABLE = {
    "test_killed_child": "it expects one dead worker to break the pool",
    "test_queue_feeder_donot_stop_onexc": "it expects put() to lose what it cannot pickle",
    "test_queue_feeder_on_queue_feeder_error": "it tests a private hook of the standard class",
    "test_closed_queue_empty_exceptions": "it expects empty() to raise after close()",
    "test_python_finalization_error": "it expects a feeder thread, which our executor lacks",
    "test_max_workers_too_large": "it is for Windows",
}


class ProcessPoolExecutor(shmq.ProcessPoolExecutor):
    """Ours, with the private attributes that the tests look at."""

    _broken = property(lambda self: self._pool.broken)
    _executor_manager_thread = property(lambda self: self._pool.manager)
    _call_queue = SimpleNamespace(join_thread=lambda: None)  # we have no such thread


def point_at_ours():
    concurrent.futures.ProcessPoolExecutor = ProcessPoolExecutor
    multiprocessing.Queue, multiprocessing.JoinableQueue = shmq.Queue, shmq.JoinableQueue


def in_our_interpreter(assert_python_ok):
    """Some tests start an interpreter on a script of their own."""
    prelude = "import concurrent.futures as f, shmq; f.ProcessPoolExecutor=shmq.ProcessPoolExecutor"
    return lambda option, script: assert_python_ok(option, f"{prelude}\n{script}",
                                                   PYTHONPATH=os.environ["PYTHONPATH"])


def queue_tests(method):
    tests = importlib.import_module("test._test_multiprocessing")
    multiprocessing.set_start_method(method, force=True)
    globals()["QueueTests"] = QueueTests = type(
        "QueueTests", (tests._TestQueue, tests.ProcessesMixin, unittest.TestCase), {})
    assert QueueTests.Queue is shmq.Queue
    tests.close_queue = lambda queue: (queue.close(), queue.join_thread())  # it checks the class
    return [QueueTests]


def executor_tests(method):
    top = importlib.import_module("test.test_concurrent_futures")
    modules = [top] + [importlib.import_module(f"{top.__name__}.{module.name}")
                       for module in pkgutil.iter_modules(getattr(top, "__path__", []))
                       if module.name.startswith("test_")]
    for module in modules:
        if hasattr(module, "assert_python_ok"):
            module.assert_python_ok = in_our_interpreter(module.assert_python_ok)
    return [case for module in modules for case in vars(module).values()
            if isinstance(case, type) and issubclass(case, unittest.TestCase)
            and getattr(case, "ctx", None) == method and case.executor_type is ProcessPoolExecutor]


point_at_ours()
if __name__ in ("__main__", "__mp_main__") and len(sys.argv) == 3:
    CASES = {"queues": queue_tests, "executor": executor_tests}[sys.argv[1]](sys.argv[2])
if __name__ == "__main__":
    suite = unittest.TestSuite(
        case(name) for case in CASES for name in unittest.TestLoader().getTestCaseNames(case)
        if name not in NOT_APPLICABLE)
    result = unittest.TextTestRunner(verbosity=2).run(suite)
    print(result.testsRun - len(result.skipped))
    sys.exit(not result.wasSuccessful())
