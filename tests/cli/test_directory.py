"""$SHMQ_DIR, and segments that a reboot has left in it."""
import os
import shutil
import struct
import subprocess

import pytest

BOOT_OFFSET = 40


def files(folder):
    return sorted(path.name for path in folder.iterdir())


def test_every_kind_lives_there_and_nowhere_else(run, name, own_directory, monkeypatch):
    run("shmq-send", name, "--create", "a")
    run("shmq-topic", "create", name)
    run("shmq-limit", name, "--slots", 1, "--", "true")
    assert files(own_directory) == [f"shmq-limit.{name}", f"shmq-topic.{name}", f"shmq.{name}"]
    assert run("shmq-stat").stdout.count(name.encode()) == 3
    assert run("shmq-run", "--each", "cat", "--each", "cat", input="b\n").stdout == b"b\n"
    assert run("shmq-recv", name, "-n", 1).stdout == b"a\n"
    assert f"no such channel in {own_directory}".encode() in run("shmq-recv", "x", code=1).stderr

    monkeypatch.setenv("SHMQ_DIR", "")
    run("shmq-stat", name, code=1)


def test_it_may_be_relative_or_end_in_a_slash(run, own_directory, monkeypatch):
    monkeypatch.setenv("SHMQ_DIR", own_directory.name + "/")
    run("shmq-create", "jobs", cwd=own_directory.parent)
    assert files(own_directory) == ["shmq.jobs"]


def test_a_bad_one_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SHMQ_DIR", str(tmp_path / "missing"))
    for argv in ["shmq-create", "jobs"], ["shmq-stat"], ["shmq-rm", "--orphans"]:
        assert b"/missing: No such file or directory" in run(*argv, code=1).stderr
    monkeypatch.setenv("SHMQ_DIR", "/x" * 201)
    assert b"has 402 bytes, and the most is 400" in run("shmq-create", "jobs", code=2).stderr


def test_a_set_user_id_program_ignores_it(run, name, tmp_path, monkeypatch):
    """The copy is set-group-id, which the loader treats alike, and which gains no rights."""
    if os.geteuid() != 0 or os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("cannot make a set-group-id program here")
    program = shutil.copy(shutil.which("shmq-create"), tmp_path / "shmq-create")
    os.chown(program, 0, 65534)
    os.chmod(program, 0o2710)
    monkeypatch.setenv("SHMQ_DIR", str(tmp_path))
    run(program, name)
    assert files(tmp_path) == ["shmq-create"]
    assert os.stat(f"/dev/shm/shmq.{name}").st_gid == 65534


def boot_of(path):
    return struct.unpack_from("II", path.read_bytes(), BOOT_OFFSET)


def set_boot(path, boot, check):
    with path.open("r+b") as file:
        file.seek(BOOT_OFFSET)
        file.write(struct.pack("II", boot, check))


def reboot(folder):
    for path in folder.iterdir():
        boot, check = boot_of(path)
        set_boot(path, boot ^ 1, check ^ 1)


def test_a_segment_records_this_boot(run, own_directory):
    run("shmq-create", "jobs")
    with open("/proc/sys/kernel/random/boot_id") as file:
        boot = int(file.read(8), 16)
    assert boot_of(own_directory / "shmq.jobs") == (boot, boot ^ 0xffffffff)


def test_an_earlier_boots_segment_is_refused_and_its_messages_can_be_saved(run, own_directory):
    run("shmq-send", "jobs", "--create", "a", "b")
    run("shmq-topic", "create", "news")
    run("shmq-limit", "gpu", "--slots", 1, "--", "true")
    reboot(own_directory)

    for argv in [["shmq-send", "jobs", "--create", "c"], ["shmq-recv", "jobs"],
                 ["shmq-stat", "jobs"], ["shmq-rm", "jobs"], ["shmq-topic", "publish", "news", "c"],
                 ["shmq-limit", "gpu", "--", "true"]]:
        refusal = run(*argv, code=None)
        assert refusal.returncode != 0 and b"from an earlier boot" in refusal.stderr
    assert run("shmq-drain", "jobs", "--all", "--print", code=1).stdout == b"a\nb\n"
    run("shmq-rm", "--force", "jobs", "news", "gpu")
    assert files(own_directory) == []


def test_a_segment_that_names_no_boot_opens(run, own_directory):
    run("shmq-send", "jobs", "--create", "a")
    set_boot(own_directory / "shmq.jobs", 0, 0)
    assert run("shmq-recv", "jobs", "-n", 1).stdout == b"a\n"


def test_containers_with_boot_ids_of_their_own_can_share_memory(run, name, tmp_path, monkeypatch):
    run("shmq-create", name, "--containers", "--memory", "64k")
    with open(f"/dev/shm/shmq.{name}", "rb") as file:
        assert struct.unpack_from("II", file.read(64), BOOT_OFFSET) == (0, 0)

    if subprocess.check_output(["stat", "-fc", "%T", tmp_path]) != b"tmpfs\n":
        monkeypatch.setenv("SHMQ_DIR", str(tmp_path))
        run("shmq-create", name, "--containers", "--memory", "64k")
        assert boot_of(tmp_path / f"shmq.{name}") != (0, 0)
