"""shmq-send --producer, and looking at and forgetting what a channel remembers."""
import random

import pytest
from pipelines import finish, seq


def test_killed_and_run_again_it_delivers_the_file_exactly(run, spawn, name, tmp_path):
    data = b"".join(b"%d %s\n" % (n, b"x" * random.choice([0, 50, 300])) for n in range(60000))
    (tmp_path / "in").write_bytes(data)
    run("shmq-create", name, "--capacity", 64)
    reader = spawn("shmq-recv", name)
    got = b""
    for _ in range(40):
        with open(tmp_path / "in") as file:
            sender = spawn("shmq-send", name, "--producer", "import", stdin=file)
        got += reader.stdout.read(random.randrange(50000, 150000))
        sender.kill()
        assert sender.wait() == -9
    with open(tmp_path / "in") as file:
        last = spawn("shmq-send", name, "--producer", "import", "--complete", stdin=file)
    assert got + reader.stdout.read() == data
    assert b"skipped" in finish(last, 0)[1]
    run("shmq-send", name, "--producer", "import", "--complete", input=data)


def test_arguments_and_whole_files_resume_too(run, name):
    run("shmq-send", name, "--create", "--producer", "p", "a", "b")
    run("shmq-send", name, "--producer", "p", "--priority", 1, "a", "b", "c")
    for _ in range(2):
        run("shmq-send", name, "--producer", "q", "--file", "-", input="whole")
    run("shmq-complete", name)
    assert run("shmq-recv", name).stdout.split() == [b"c", b"a", b"b", b"whole"]


def test_a_failure_counts_lines_from_the_start_of_the_input(run, name):
    run("shmq-send", name, "--create", "--max-size", 3, "--producer", "p", input=seq(2))
    assert b"line 4 " in run("shmq-send", name, "--producer", "p", input="1\n2\n3\nlong\n",
                             code=1).stderr


def test_a_shorter_input_is_refused_until_the_name_is_forgotten(run, stat, name):
    run("shmq-send", name, "--create", "--producer", "p", input=seq(3))
    refused = run("shmq-send", name, "--producer", "p", "--complete", "new", code=1)
    assert b"--forget-producer p" in refused.stderr
    assert b"would forget 1 producer" in run("shmq-drain", name, "--forget-producer", "p",
                                             "--dry-run").stdout
    assert stat(name)["producers"] == [dict(name="p", sequence=3, pid=None)]
    run("shmq-drain", name, "--forget-producer", "p")
    assert b"no such producer" in run("shmq-drain", name, "--forget-producer", "p", code=1).stderr
    run("shmq-send", name, "--producer", "p", "new")
    assert stat(name)["sent"] == 4


def test_a_name_has_one_live_writer_and_stat_shows_it(run, spawn, stat, wait_for, name):
    run("shmq-create", name)
    sender = spawn("shmq-send", name, "--producer", "p")
    sender.stdin.write(b"a\n")
    sender.stdin.flush()
    wait_for(lambda: stat(name)["producers"] == [dict(name="p", sequence=1, pid=sender.pid)])
    run("shmq-send", name, "--producer", "p", "a", "b", code=1)
    run("shmq-drain", name, "--forget-producer", "p", code=1)
    assert f"{sender.pid} 1 p" in " ".join(run("shmq-stat", name).stdout.decode().split())
    assert f'shmq_producer_sent_total{{channel="{name}",producer="p"}} 1\n' in run(
        "shmq-stat", name, "--prometheus").stdout.decode()


@pytest.mark.parametrize("options", [("--producer", "a/b"), ("--producer", ""),
                                     ("--producer", "p", "--full", "drop-oldest"),
                                     ("--producer", "p", "--capacity", 0)])
def test_what_cannot_be_counted_is_refused(run, name, options):
    assert b"producer" in run("shmq-send", name, "--create", *options, "a", code=None).stderr


def test_forwards_from_removed_channels_are_shown_and_can_be_forgotten(
        run, stat, hold, name, new_name):
    run("shmq-create", name, "--max-participants", 1)
    for _ in range(stat(name)["forwards_most"]):
        source = new_name()
        run("shmq-send", source, "--create", "a")
        hold(source, "forward-and-keep", name).communicate()
        run("shmq-rm", "--force", source)
    status = stat(name)
    assert status["forwards_remembered"] == 4
    assert "forwards-full" in [problem["kind"] for problem in status["problems"]]
    assert b"4 of 4 inputs" in run("shmq-stat", name).stdout
    assert b"forgot 4 forwarded inputs" in run("shmq-drain", name, "--forget-forwards").stdout
    assert stat(name)["forwards_remembered"] == 0
