"""Creating, ending, inspecting and draining channels, and the exceptions."""
import dataclasses
import errno
import os
import pickle
import re
import resource
from pathlib import Path

import pytest
import shmq

HEADER = Path(__file__).parents[2] / "include/shmq/shmq.h"


def test_each_error_code_has_one_class():
    codes = re.findall(r"SHMQ_E[A-Z]+ = (-\d+)", HEADER.read_text())
    classes = shmq.Error.__subclasses__()
    assert sorted(kind.code for kind in classes) == sorted(map(int, codes))
    assert all(kind.__name__ in shmq.__all__ for kind in classes)


def test_errors_are_also_the_fitting_built_ins(name):
    def raises(built_in, own, call, *arguments):
        with pytest.raises(built_in) as failure:
            call(*arguments)
        copy = pickle.loads(pickle.dumps(failure.value))
        assert type(failure.value) is type(copy) is own and str(copy) == str(failure.value)
        return failure.value

    assert raises(FileNotFoundError, shmq.NotFoundError, shmq.Reader, name).errno == errno.ENOENT
    raises(ValueError, shmq.InvalidError, shmq.create, "no/slashes")
    shmq.create(name, shmq.Config(max_size=1, single_writer=True))
    assert name in str(raises(FileExistsError, shmq.ExistsError, shmq.create, name))
    with shmq.Writer(name) as writer:
        raises(OSError, shmq.BusyError, shmq.Writer, name)
        raises(ValueError, shmq.TooBigError, writer.send, b"ab")
        shmq.complete(name)
        raises(EOFError, shmq.ClosedError, writer.send, b"a")
    raises(ValueError, shmq.CanceledError, writer.send, b"a")
    Path(shmq._native.directory(), f"shmq.{name}").write_bytes(bytes(4096))
    raises(Exception, shmq.CorruptError, shmq.stat, name)


def test_a_system_error_keeps_its_errno(ends, name):
    ends()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        for call in shmq.Reader, shmq.wait, shmq.stat:
            with pytest.raises(shmq.SystemCallError) as failure:
                call(name)
            assert failure.value.errno == errno.EMFILE
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_every_setting_reaches_the_channel(name):
    config = shmq.Config(
        capacity=3, max_size=500, memory=8192, lease=1.5, full="drop-oldest", max_deliveries=7,
        mode=0o640, group=os.getgid(), writers=2, spare_slots=11, max_participants=9,
        single_writer=True, single_reader=True, containers=True)
    with shmq.Writer(name, create=config) as writer:
        assert writer.config == config == shmq.stat(name).config


@pytest.mark.parametrize("asked, made", [(None, 2), (1, 1), (2, 2)])
def test_the_format_is_the_newest_unless_asked(name, asked, made):
    shmq.create(name, shmq.Config(format=asked))
    assert shmq.stat(name).config.format == made


def test_the_defaults_are_the_librarys(new_name):
    ours, librarys = new_name(), new_name()
    shmq.create(ours, shmq.Config())
    shmq.create(librarys)
    assert shmq.stat(ours).config == shmq.stat(librarys).config


@pytest.mark.parametrize("settings", [
    dict(capacity=-1), dict(capacity=2**40), dict(mode=2**32), dict(full="drop"), dict(lease=-1),
    dict(capacity=1.5), dict(max_size="1M"),
])
def test_a_bad_setting_creates_nothing(name, settings):
    with pytest.raises((shmq.InvalidError, TypeError)):
        shmq.create(name, shmq.Config(**settings))
    with pytest.raises(TypeError, match="Config"):
        shmq.Reader(name, create=settings)
    assert name not in shmq.channels()


def test_only_a_writer_that_ends_well_counts(name):
    shmq.create(name, shmq.Config(writers=1))
    with pytest.raises(KeyError), shmq.Writer(name):
        raise KeyError
    shmq.Writer(name).abandon()
    shmq.Writer(name)
    assert shmq.stat(name).state == "open"
    with shmq.Writer(name):
        pass
    assert shmq.stat(name).state == "done"


def test_wait_lasts_until_all_is_settled(ends, name, in_thread):
    writer, reader = ends()
    writer.send(b"a")
    shmq.complete(name)
    result = in_thread(shmq.wait, name)
    with reader.recv(), pytest.raises(shmq.TimedOutError):
        shmq.wait(name, 0.15)
    assert result.result(60) is None


def test_abort_fails_everybody_and_keeps_the_messages(ends, name):
    writer, reader = ends()
    writer.send(b"a")
    shmq.abort(name, "enough")
    for call in reader.recv, lambda: writer.send(b"b"), lambda: shmq.wait(name):
        with pytest.raises(shmq.FailedError, match="enough"):
            call()
    status = shmq.stat(name)
    assert (status.state, status.aborted, status.error, status.queued) == (
        "failed", True, "enough", 1)


def test_remove_refuses_a_channel_in_use_unless_forced(ends, name):
    _, reader = ends()
    with pytest.raises(shmq.BusyError):
        shmq.remove(name)
    assert name in shmq.channels()
    shmq.remove(name, force=True)
    assert name not in shmq.channels()
    with pytest.raises(shmq.FailedError):
        reader.recv()


def test_an_unlinked_channel_lasts_while_it_has_two_ends(ends, name):
    writer, reader = ends()
    shmq.unlink(name)
    writer.send(b"a")
    reader.recv().ack()
    writer.close()
    with pytest.raises(shmq.NotFoundError, match="unlinked"):
        reader.recv(60)


def test_stat_counts_each_state(ends, name):
    writer, reader = ends()
    writer.send_batch([b"%d" % n for n in range(10)], tag=5)
    batch = reader.recv_batch(6)
    batch[0].ack()
    for message in batch[1:3]:
        message.dead_letter("bad")
    reservation = writer.reserve(1)
    status = shmq.stat(name, messages=True)
    assert (status.sent, status.acked, status.dead, status.leased, status.queued,
            status.reserved) == (10, 1, 2, 3, 4, 1)
    assert [(p.role, p.pid, p.holding, p.alive, p.waiting) for p in status.participants] == [
        ("writer", os.getpid(), 1, True, None), ("reader", os.getpid(), 3, True, None)]
    assert dataclasses.asdict(status.messages[0]).items() >= dict(
        id=2, tag=5, size=1, state="dead", deliveries=1, sender=os.getpid(), reason="bad",
        preview=b"1").items()
    assert shmq.stat(name).messages == ()
    reservation.cancel()


def test_drain_frees_only_what_was_saved(ends, name):
    writer, reader = ends()
    writer.send_batch([b"", b"queued"], tag=3)
    reader.recv().dead_letter("bad")
    with pytest.raises(ZeroDivisionError):
        shmq.drain(name, all=True, save=lambda message: 1 / 0)
    assert shmq.drain(name, all=True, dry_run=True).freed == 2
    saved = []
    assert shmq.drain(name, purge_dead=True, save=saved.append).freed == 1
    assert saved == [shmq.SavedMessage(id=1, tag=3, deliveries=1, reason="bad", data=b"")]
    reader.recv().dead_letter()
    assert shmq.drain(name, requeue_dead=True).dead_requeued == 1
    assert shmq.drain(name, all=True).freed_bytes == 6


@pytest.mark.parametrize("option, freed", [("discard", b"a"), ("from_crashed", b"abc")])
def test_drain_frees_what_the_crashed_touched(ends, name, python, option, freed):
    ends()
    python("""
        import os
        writer, reader = shmq.Writer(name), shmq.Reader(name)
        writer.send_batch([b"a", b"b", b"c"])
        reader.recv()
        os._exit(0)
    """).wait(60)
    saved = []
    assert shmq.drain(name, save=saved.append, **{option: True}).crashed == 2
    assert b"".join(m.data for m in saved) == freed
