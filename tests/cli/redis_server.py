"""A Redis of a test's own, and a small client for it. $SHMQ_TEST_REDIS names another program."""
import contextlib
import os
import pathlib
import socket
import subprocess

PROGRAM = os.environ.get("SHMQ_TEST_REDIS", "redis-server")
# The settings that docs/bridge.md gives for losing nothing.
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--aof-load-truncated", "no")


class Refusal(Exception):
    pass


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def decode(file):
    line = file.readline()
    kind, text = line[:1], line[1:-2]
    if not line:
        raise ConnectionError("Redis hung up")
    if kind == b"-":
        raise Refusal(text.decode())
    if kind == b"+":
        return text
    number = int(text)
    if kind == b":":
        return number
    if number < 0:
        return None
    return file.read(number + 2)[:-2] if kind == b"$" else [decode(file) for _ in range(number)]


def as_dict(pairs):
    return {name.decode(): value for name, value in zip(pairs[::2], pairs[1::2])}


@contextlib.contextmanager
def reserved_port():
    """A loopback port that no other test gets. It refuses connections until Redis listens."""
    with socket.socket() as keeper:
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.bind(("127.0.0.1", 0))
        yield keeper.getsockname()[1]


class Redis:
    """Call it to run a command. It listens on a socket in its folder, and on no port."""

    def __init__(self, folder, spawn, wait_for):
        self.folder, self.spawn, self.wait_for = folder, spawn, wait_for
        self.path = f"{folder}/redis.sock"
        self.url = f"unix://{self.path}"
        self.process = None
        self.preamble = []  # commands that each connection starts with

    def launch(self, *options):
        self.process = self.spawn(PROGRAM, "--port", 0, "--unixsocket", self.path, "--save", "",
                                  "--dir", self.folder, "--logfile", "redis.log", *options)

    def start(self, *options):
        self.launch(*options)
        self.wait_for(self.answers)
        return self

    def answers(self):
        assert self.process.poll() is None, "redis-server has exited"
        try:
            return self("PING")
        except (OSError, Refusal):
            return False

    def is_loading(self):
        try:
            return b"\nloading:1" in self("INFO", "persistence")
        except OSError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log_file(self):
        """The append-only file that takes new writes."""
        return max(pathlib.Path(self.folder).rglob("appendonly*.aof"), key=os.path.getmtime)

    def mend_log(self):
        """Cuts off what a kill left half written. Under this name, the server is the checker."""
        subprocess.run(["redis-check-aof", "--fix", self.log_file()], executable=PROGRAM,
                       input=b"y\n", stdout=subprocess.DEVNULL, timeout=60, check=True)

    def pipeline(self, commands):
        commands = self.preamble + list(commands)
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.settimeout(60)
            connection.connect(self.path)
            connection.sendall(b"".join(encode(*command) for command in commands))
            return [decode(replies) for _ in commands][len(self.preamble):]

    def __call__(self, *command):
        return self.pipeline([command])[0]

    def add(self, stream, payloads):
        return self.pipeline(("XADD", stream, "*", "data", payload) for payload in payloads)

    def entries(self, stream):
        return [as_dict(fields) for _, fields in self("XRANGE", stream, "-", "+")]

    def payloads(self, stream):
        return [entry["data"] for entry in self.entries(stream)]

    def pending(self, stream, group):
        """How many each consumer has. Empty while there is no such group."""
        try:
            holders = self("XPENDING", stream, group)[3] or []
        except Refusal as refusal:
            assert "NOGROUP" in str(refusal)
            return {}
        return {name.decode(): int(count) for name, count in holders}

    def calls(self, command):
        """How many times the command has run."""
        _, found, rest = self("INFO", "commandstats").partition(b"cmdstat_%b:calls=" % command)
        return int(rest.split(b",")[0]) if found else 0

    def wait_for_calls(self, command, count):
        """Lets a bridge go round its loop, for a test that something does not happen."""
        goal = self.calls(command) + count
        self.wait_for(lambda: self.calls(command) >= goal)
