"""A run at the most workers. It takes the whole machine, so it is apart from the other tests."""
from pipelines import SHOUT, numbers, seq


def test_a_thousand_workers_finish(run):
    with open(SHOUT, "rb") as program:
        workers = 64 if b"__asan_init" in program.read() else 1024  # those would take gigabytes
    done = run("shmq-run", "-j", workers, "--worker", "exec " + SHOUT, input=seq(5000))
    assert (numbers(done.stdout), done.stderr) == (list(range(1, 5001)), b"")
