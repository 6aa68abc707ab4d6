"""What the bridge's tests share. Every stream is called "s", and every group "g"."""
import select

# The rules that docs/bridge.md gives.
ACL = ["~s", "~s:*", "+@stream", "+@hash", "+eval", "+type", "+del", "+ping", "+select"]
LIST_ACL = [*ACL, "+@list"]


def numbers(count, first=0):
    return [b"%d" % number for number in range(first, first + count)]


def lines(payloads):
    return b"".join(payload + b"\n" for payload in payloads)


def push(name, redis, *options):
    return ("shmq-bridge", "push", name, redis.url, "s", *options)


def pull(redis, name, *options):
    return ("shmq-bridge", "pull", redis.url, "s", name, "--group", "g", *options)


def end_stream(redis):
    """As a producer that is not a bridge does."""
    redis("HSET", "s:pushers", "test", "done")


def finish(child, code=0):
    """Waits for the exit code, and returns the rest of stderr."""
    errors = child.communicate(timeout=60)[1].decode()
    assert child.returncode == code, errors
    return errors


def next_report(child):
    """The next line on stderr. Reads no further, so finish() gets the rest."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([child.stderr], [], [], 60)[0], "nothing was reported"
        byte = child.stderr.raw.read(1)
        assert byte, f"it exited after {line!r}"
        line += byte
    return line.decode()
