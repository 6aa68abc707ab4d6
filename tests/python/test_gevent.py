"""What the manual tells gevent's users to do."""
import pytest

pytest.importorskip("gevent")


@pytest.mark.parametrize("wait", ["gevent.get_hub().threadpool.apply(reader.recv)", "receive()"])
def test_other_greenlets_run_during_a_wait(python, wait):
    child = python(f"""
        from gevent import monkey
        monkey.patch_all()
        import gevent, gevent.socket

        def receive():
            while True:
                try:
                    return reader.recv(0)
                except shmq.TimedOutError:
                    gevent.socket.wait_read(reader.fileno())

        reader = shmq.Reader(name, create=shmq.Config())
        gevent.spawn_later(0.05, shmq.Writer(name).send, b"hello")
        print(bytes({wait}).decode())
    """)
    assert child.communicate(timeout=60)[0] == b"hello\n"


def start_executor(python, options):
    return python(f"""
        from gevent import monkey
        monkey.patch_all({options})
        import os
        with shmq.ProcessPoolExecutor(2) as pool:
            print(sum(pool.map(abs, range(100))), pool.submit(os._exit, 3).exception().exit_code)
    """).communicate(timeout=60)


def test_the_executor_works_with_real_threads_and_forks(python):
    assert start_executor(python, "thread=False, os=False, signal=False")[0] == b"4950 3\n"


@pytest.mark.parametrize("options", ["", "thread=False"])
def test_the_executor_refuses_other_patching(python, options):
    assert b"with gevent, use monkey.patch_all(thread=False, " in start_executor(python, options)[1]
