"""Channels that are missing, foreign, too new or forbidden, and a /dev/shm with no room."""
import os
import shutil
import subprocess

import pytest

VERBS = ["send", "recv", "complete", "stat", "drain", "rm"]
VERSION_OFFSET = 8
NOBODY = 65534


def refusal(run, verb, name):
    result = run("shmq", verb, name, code=1)
    message, *hints = result.stderr.decode().splitlines()
    assert message.startswith(f"shmq-{verb}: ") and name in message and result.stdout == b""
    assert all(line.startswith("hint: ") for line in hints)
    return message


@pytest.mark.parametrize("verb", VERBS)
def test_a_missing_channel(run, name, verb):
    refusal(run, verb, name)


@pytest.mark.parametrize("damage", [
    lambda file: file.truncate(0),
    lambda file: file.truncate(5000),
    lambda file: file.write(b"not shmq" * 1000),
], ids=["empty", "cut short", "foreign"])
def test_a_broken_segment_is_refused_until_removed_by_force(run, name, damage):
    run("shmq-create", name)
    with open(f"/dev/shm/shmq.{name}", "r+b") as file:
        damage(file)
    for verb in VERBS:
        refusal(run, verb, name)
    run("shmq-rm", "--force", name)
    run("shmq-create", name)


def test_a_segment_from_a_newer_shmq(run, name):
    run("shmq-create", name)
    with open(f"/dev/shm/shmq.{name}", "r+b") as file:
        file.seek(VERSION_OFFSET)
        file.write(b"\x63")
    for verb in VERBS:
        assert "version 99" in refusal(run, verb, name)


def test_a_full_dev_shm_fails_at_creation_and_leaves_nothing(run):
    private = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=2M none /dev/shm && eval "$0"']
    if run(*private, "true", code=None).returncode != 0:
        pytest.skip("may not mount a /dev/shm of its own")
    result = run(*private, "shmq-create big; echo $?; shmq-send big --create a; echo $?; "
                 "ls /dev/shm; shmq-stat --json; shmq-create small --memory 64k")
    assert result.stdout.split() == [b"1", b"1", b"[]"]
    assert result.stderr.count(b"lower --memory") == 2


@pytest.fixture
def as_nobody(run):
    """Runs a verb as another user, through a descriptor, as that user may not reach the build."""
    with open(shutil.which("shmq"), "rb") as program:
        def run_verb(*argv, code=0):
            return run(f"/proc/self/fd/{program.fileno()}", *argv, code=code, user=NOBODY,
                       group=NOBODY, extra_groups=[], pass_fds=[program.fileno()], cwd="/")
        try:
            subprocess.run(["true"], user=NOBODY, group=NOBODY, extra_groups=[])
        except OSError:
            pytest.skip("may not become another user")
        yield run_verb


def test_another_user_is_refused_by_default(run, name, as_nobody):
    run("shmq-create", name)
    for verb in VERBS:
        assert b"permission" in as_nobody(verb, name, code=1).stderr.lower()
    assert name.encode() in as_nobody("stat").stdout
    assert os.path.exists(f"/dev/shm/shmq.{name}")


def test_read_permission_is_enough_to_look(run, name, as_nobody, crash):
    run("shmq-send", name, "--create", "--mode", "0644", "a")
    crash(name, "lease", 1)
    assert b"crashed holding 1" in as_nobody("stat", name).stdout
    assert b"would requeue 1" in as_nobody("drain", name, "--dry-run").stdout
    as_nobody("recv", name, code=1)


def test_a_group_may_share_it(run, name, as_nobody):
    run("shmq-create", name, "--mode", "0660", "--group", NOBODY)
    as_nobody("send", name, "--complete", "a")
    assert run("shmq-recv", name).stdout == b"a\n"
