"""What the tests of the metrics and of the alert rules share."""
import pathlib
import shutil

import pytest

DOCS = pathlib.Path(__file__).parents[2] / "docs"
ALERTS = DOCS / "examples/alerts.yml"

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is missing")


def parse(text):
    return dict(line.split() for line in text.splitlines() if not line.startswith("#"))


def samples(run, *names):
    return parse(run("shmq-stat", "--prometheus", *names).stdout.decode())
