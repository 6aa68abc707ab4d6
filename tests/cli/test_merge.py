"""shmq-recv with several channels."""
import signal


def test_it_keeps_each_channels_order_and_ends_when_all_have(run, spawn, new_name):
    names = [new_name() for _ in range(3)]
    for name, capacity in zip(names, [0, 1, 64]):
        run("shmq-create", name, "--capacity", capacity)
    reader = spawn("shmq-recv", *names)
    for i, name in enumerate(names):
        spawn("sh", "-c", f'seq -f "{i} %g" 500 | shmq-send "$0" --complete', name)
    pairs = [line.split() for line in reader.communicate(timeout=60)[0].splitlines()]
    assert reader.returncode == 0
    for i in range(3):
        assert [int(n) for source, n in pairs if int(source) == i] == list(range(1, 501))


def test_a_busy_channel_does_not_starve_another(run, stat, new_name):
    busy, quiet = new_name(), new_name()
    run("shmq-send", busy, "--create", input="x\n" * 1000)
    run("shmq-send", quiet, "--create", "y")
    assert sorted(run("shmq-recv", busy, quiet, "--count", 2).stdout.split()) == [b"x", b"y"]
    assert stat(busy)["queued"] == 999


def test_a_failed_channel_is_reported_and_the_others_are_still_read(run, spawn, new_name):
    failed, healthy = new_name(), new_name()
    run("shmq-create", failed)
    run("shmq-create", healthy)
    run("shmq-complete", failed, "--error", "disk full")
    reader = spawn("shmq-recv", failed, healthy)
    assert b"disk full" in reader.stderr.readline()
    run("shmq-send", healthy, "late", "--complete")
    assert (reader.wait(60), reader.stdout.read()) == (1, b"late\n")


def test_an_idle_merge_ends_by_timeout_or_signal(run, spawn, stat, wait_for, new_name):
    names = [new_name(), new_name()]
    run("shmq-recv", *names, "--create", "--timeout", "20ms", code=3)
    reader = spawn("shmq-recv", *names)
    wait_for(lambda: [p["waiting"] for p in stat(names[1])["participants"]] == ["message"])
    reader.terminate()
    assert reader.wait(60) == 128 + signal.SIGTERM


def test_too_many_or_missing_channels_take_nothing(run, stat, name, new_name):
    run("shmq-send", name, "--create", "kept")
    assert b"the most is 63" in run("shmq-recv", *[name] * 64, code=2).stderr
    assert run("shmq-recv", name, new_name(), code=1).stdout == b""
    assert stat(name)["queued"] == 1
