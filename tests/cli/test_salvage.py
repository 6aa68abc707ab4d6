"""The way out of a damaged channel, as its errors tell it. The offsets are docs/format.md's."""
import pytest

WRITERS_LOCK = 512


@pytest.mark.parametrize("offset, junk", [
    (0, b"x" * 4096),
    (64, b"\x07"),
    (WRITERS_LOCK, b"x" * 56),
], ids=["first page", "settings", "lock"])
def test_the_error_names_the_drain_that_saves_the_messages(run, name, offset, junk):
    lines = b"small\n" + b"large" * 1000 + b"\n"
    run("shmq-send", name, "--create", input=lines)
    with open(f"/dev/shm/shmq.{name}", "r+b") as file:
        file.seek(offset)
        file.write(junk)

    assert f"shmq-drain {name} --all --print".encode() in run("shmq-recv", name, code=1).stderr
    saved = run("shmq-drain", name, "--all", "--print", code=1)
    assert saved.stdout == lines
    assert b"2 messages were saved" in saved.stderr
    run("shmq-rm", "--force", name)
