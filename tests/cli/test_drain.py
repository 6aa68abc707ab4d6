"""shmq-drain: each option frees or requeues what it says, and nothing else."""
import json

import pytest


@pytest.fixture
def wreck(run, spawn, hold, name, stat, wait_for, dead_letter):
    """A channel with one message of each kind, and three crashes that nobody has recovered."""
    run("shmq-create", name)
    dead_letter(name, "dead")
    run("shmq-send", name, "held", "orphan", "queued")
    live = hold(name, "lease", 1)
    doomed = [hold(name, "lease", 1), hold(name, "reserve", 1000), spawn("shmq-send", name)]
    doomed[2].stdin.write(b"tainted\n")
    doomed[2].stdin.flush()
    wait_for(lambda: stat(name)["queued"] == 2)
    for child in reversed(doomed):
        child.kill()
        child.wait()
    return live


def states(status):
    return {m["preview"]: m["state"] for m in status["messages"] if m["state"] != "reserved"}


RECOVERED = dict(dead="dead", held="leased", orphan="queued", queued="queued", tainted="queued")


@pytest.mark.parametrize("options, freed", [
    ([], []),
    (["--discard"], ["orphan"]),
    (["--from-crashed"], ["tainted"]),
    (["--purge-dead"], ["dead"]),
    (["--all"], ["dead", "orphan", "queued", "tainted"]),
])
def test_it_frees_and_prints_only_what_was_asked(run, wreck, name, stat, options, freed):
    before = states(stat(name, "--messages"))
    foreseen = run("shmq-drain", name, "--print", "--json", "--dry-run", *options)
    assert states(stat(name, "--messages")) == before and stat(name)["orphaned"] == 2

    done = run("shmq-drain", name, "--print", "--json", *options)
    assert done.stdout.decode().split() == freed and foreseen.stdout == done.stdout
    report = json.loads(done.stderr)
    assert report == {**json.loads(foreseen.stderr), "dry_run": False}
    assert dict(crashed=3, reservations_freed=1, freed=len(freed)).items() <= report.items()
    after = stat(name, "--messages")
    assert states(after) == {k: v for k, v in RECOVERED.items() if k not in freed}
    assert (after["orphaned"], after["reserved"], after["drained"]) == (0, 0, len(freed))


def test_the_summary_is_in_words(run, wreck, name):
    assert b"would requeue 1 lease" in run("shmq-drain", name, "--dry-run").stdout
    assert b"requeued 1 lease of crashed readers" in run("shmq-drain", name).stdout
    assert run("shmq-drain", name).stdout == f"{name}: nothing to do\n".encode()


@pytest.mark.parametrize("selection, state", [
    ("--id 2", "queued"), ("--id 4", "leased"), ("--pid PID", "queued"), ("--pid 1", "leased"),
    ("--older-than 0", "queued"), ("--older-than 1h", "leased"), ("--id 2 --pid 1", "leased")])
def test_requeue_takes_back_the_leases_that_match(run, wreck, name, stat, selection, state):
    run("shmq-drain", name, "--requeue", *selection.replace("PID", str(wreck.pid)).split())
    assert states(stat(name, "--messages"))["held"] == state


def test_dead_letters_can_be_tried_again(run, name, stat, dead_letter):
    run("shmq-create", name)
    dead_letter(name, b"a\nb")
    run("shmq-drain", name, "--requeue-dead")
    assert stat(name, "--messages")["messages"][0]["deliveries"] == 0
    assert run("shmq-drain", name, "--all", "--print", "-0").stdout == b"a\nb\0"


def test_nothing_is_freed_that_could_not_be_saved(run, name, stat):
    run("shmq-send", name, "--create", "a", "b")
    with open("/dev/full", "wb") as full:
        said = run("shmq-drain", name, "--all", "--print", stdout=full, code=1).stderr
    assert b"No space" in said and stat(name)["queued"] == 2


def test_a_signal_while_printing_frees_nothing(run, spawn, name, stat):
    run("shmq-send", name, "--create", input=b"x" * 500000)
    drain = spawn("shmq-drain", name, "--all", "--print")
    drain.stdout.read(1)
    drain.terminate()
    assert drain.wait(60) == 143 and stat(name)["queued"] == 1
