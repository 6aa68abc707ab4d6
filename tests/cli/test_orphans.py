"""shmq-rm --orphans, after runs that were really killed."""
import signal

import pytest


@pytest.fixture
def start_run(spawn, own_directory):
    """Starts a run, and returns it with its channels' names once it is at work."""

    def start(*options):
        before = set(own_directory.iterdir())
        child = spawn("shmq-run", "--max-size", "1k", *options, "--each", "cat", "--each", "cat")
        child.stdin.write(b"x\n")
        child.stdin.flush()
        assert child.stdout.readline() == b"x\n"
        files = set(own_directory.iterdir()) - before
        return child, sorted(file.name.removeprefix("shmq.") for file in files)

    return start


def orphans(run, *options):
    return [line.split("\t")[0]
            for line in run("shmq-rm", "--orphans", *options).stdout.decode().splitlines()]


def test_it_takes_a_killed_runs_channels_and_no_others(run, start_run, own_directory, stat,
                                                       wait_for):
    (killed, left), (stopped, _), (named, _) = start_run(), start_run(), start_run("--name", "mine")
    run("shmq-send", f"run-{killed.pid}-abcdef.9", "--create", "a person made this one")
    everything = {file.name for file in own_directory.iterdir()}
    stopped.send_signal(signal.SIGSTOP)
    for child in (killed, named):
        child.kill()
        child.wait()

    wait_for(lambda: orphans(run, "--dry-run") == left)
    assert [problem["kind"] for problem in stat(left[0])["problems"]] == ["orphan"]
    assert b"shmq-rm --orphans" in run("shmq-stat", left[0]).stdout
    assert left and orphans(run) == left and orphans(run) == []
    assert everything - {file.name for file in own_directory.iterdir()} == {
        f"shmq.{name}" for name in left}


def test_a_lack_of_room_mentions_orphans_if_there_are_any(run, start_run, wait_for):
    def refusal():
        """A limit on files' sizes stands in for a full folder."""
        return run("sh", "-c", "trap '' XFSZ; ulimit -f 8; exec shmq-create large", code=1).stderr

    child, left = start_run()
    assert b"orphans" not in refusal()
    child.kill()
    wait_for(lambda: orphans(run, "--dry-run") == left)
    assert b'"shmq-rm --orphans" would free' in refusal()


@pytest.mark.parametrize("words", ["", "--orphans jobs", "--orphans --force", "jobs --dry-run"])
def test_wrong_usage_removes_nothing(run, own_directory, words):
    run("shmq-create", "jobs")
    run("shmq-rm", *words.split(), code=2)
    assert (own_directory / "shmq.jobs").exists()
