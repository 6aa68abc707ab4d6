"""Help, versions, and command lines that make no sense."""
import os

import pytest

VERBS = ["create", "send", "recv", "complete", "stat", "drain", "rm"]


@pytest.mark.parametrize("verb", VERBS + ["stream", "topic", "limit", "call", "save", "restore"])
def test_every_spelling_of_a_verb_gives_help_with_an_example(run, verb):
    text = run(f"shmq-{verb}", "--help").stdout.decode()
    assert f"shmq-{verb} " in text.split("Example:")[1]
    assert max(map(len, text.splitlines())) <= 80
    assert run("shmq", verb, "-h").stdout.decode() == text
    assert run("shmq", "help", verb).stdout.decode() == text
    assert f"  {verb} " in run("shmq", "--help").stdout.decode()
    assert run(f"shmq-{verb}", "--version").stdout == run("shmq", "--version").stdout != b""


@pytest.mark.parametrize("line, says", [
    ("", "Usage"),
    ("frob", 'unknown verb "frob"'),
    ("create", "too few arguments"),
    ("create NAME extra", 'unexpected argument "extra"'),
    ("create NAME --frob", '"--frob"'),
    ("create NAME -x", '"-x"'),
    ("create NAME --capacity", "needs a value"),
    ("create NAME --capacity -1", '--capacity takes a whole number from 0 to 16777216, not "-1"'),
    ("create NAME --capacity 99999999999999999999", "--capacity"),
    ("send NAME --ttl 0", '--ttl takes a time above 0, not "0"'),
    ("create NAME --max-size 1X", "--max-size takes a size"),
    ("create NAME --max-size 2G", "--max-size"),
    ("create NAME --max-size 0.5", "--max-size"),
    ("create NAME --memory 1e6", "--memory"),
    ("create NAME --memory 1M --max-size 2M", "memory"),
    ("create NAME --lease nan", "--lease takes a time"),
    ("create NAME --lease 99999999999h", "--lease"),
    ("create NAME --mode 0680", "octal"),
    ("create NAME --group no-such-group", "--group"),
    ("create NAME --full drop", "drop-oldest"),
    ("create NAME --full drop-write --capacity 0", "capacity"),
    ("create NAME --containers=yes", "takes no value"),
    ("send NAME --capacity 5", "needs --create"),
    ("send NAME --create --wait 5s", "--wait=5s"),
    ("send NAME --file a b", "cannot be used together"),
    ("send NAME --file a --file b", "one file"),
    ("recv NAME --format csv", "line|nul|len32"),
    ("complete NAME --timeout 1", "--wait"),
    ("drain NAME --requeue", "--id, --pid or --older-than"),
    ("drain NAME --pid 1", "--requeue"),
    ("drain NAME --purge-dead --requeue-dead", "cannot be used together"),
    ("stat NAME --max-dead 0", "--check"),
    ("stat NAME --json --prometheus", "cannot be used together"),
])
def test_wrong_usage_is_named_and_creates_nothing(run, name, line, says):
    result = run("shmq", *line.replace("NAME", name).split(), code=2)
    assert says in result.stderr.decode()
    assert result.stdout == b""
    assert not os.path.exists(f"/dev/shm/shmq.{name}")


@pytest.mark.parametrize("verb", VERBS)
def test_bad_names_are_wrong_usage_and_are_escaped(run, verb):
    for bad in ["", "a/b", ".hidden", "x" * 201, "a\x1b[2J\nb", b"\xff\x9b"]:
        said = run("shmq", verb, bad, code=2).stderr
        assert b"name" in said and said.isascii() and b"\x1b" not in said
        assert len(said.splitlines()) == 2


@pytest.mark.parametrize("maker, line, says", [
    ("stream create", "send NAME a", "is a stream, not a channel; use shmq-stream"),
    ("stream create", "peek NAME", "is a stream, not a channel"),
    ("topic create", "recv NAME", "is a topic, not a channel; use shmq-topic"),
    ("create", "stream send NAME a", "is a channel, not a stream"),
    ("create", "topic publish NAME a", "is a channel, not a topic"),
])
def test_a_name_of_another_kind_is_called_that(run, name, maker, line, says):
    run("shmq", *maker.split(), name)
    assert says in run("shmq", *line.replace("NAME", name).split(), code=1).stderr.decode()


def test_letters_are_shown_but_not_the_marks_that_reverse_a_line(run, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    said = run("shmq-stat", "é\u202e\u2067".encode(), code=2).stderr.decode()
    assert r'"é\342\200\256\342\201\247"' in said


def test_help_that_cannot_be_written_fails(run):
    with open("/dev/full", "wb") as full:
        assert b"No space" in run("shmq-send", "--help", stdout=full, code=1).stderr
