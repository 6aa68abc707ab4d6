"""What the tests of shmq-stream and of its status share."""
import json
import subprocess


class Stream:
    """One stream, driven through the tools."""

    def __init__(self, name, run, spawn, wait_for):
        self.name, self.run, self.spawn, self.wait_for = name, run, spawn, wait_for

    def do(self, action, *arguments, **options):
        return self.run("shmq-stream", action, self.name, *arguments, **options)

    def start(self, action, *arguments, **options):
        return self.spawn("shmq-stream", action, self.name, *arguments, **options)

    def status(self):
        return json.loads(self.run("shmq-stat", self.name, "--json").stdout)

    def subscription(self, name):
        return next((s for s in self.status()["subscriptions"] if s["name"] == name), {})

    def problems(self):
        return [problem["kind"] for problem in self.status()["problems"]]

    def start_reader(self, subscription=None, *arguments, **options):
        """Returns once it is attached."""
        child = self.start("recv", *filter(None, [subscription]), *arguments, **options)
        self.wait_for(lambda: child.pid in [s["pid"] for s in self.status()["subscriptions"]])
        return child

    def wait_until_waiting(self, child, what):
        self.wait_for(lambda: any((p["pid"], p["waiting"]) == (child.pid, what)
                                  for p in self.status()["participants"]))

    def kill_holding(self, subscription):
        """Kills a reader that has the next message, which must be more than a pipe takes."""
        child = self.start("recv", subscription, stderr=subprocess.DEVNULL)
        assert child.stdout.read(1)
        child.kill()
        child.wait()
        return child.pid


def lines(first, last):
    return b"".join(b"%d\n" % number for number in range(first, last + 1))
