"""The benchmark's Python reader notices what it is meant to."""
import runpy
from pathlib import Path

import pytest

Stream = runpy.run_path(str(Path(__file__).parents[2] / "tools/bench/peers/queues.py"))["Stream"]


@pytest.mark.parametrize("spoil", [
    lambda a, b: [b, a],
    lambda a, b: [a, b""],
    lambda a, b: [a, b[:-1]],
    lambda a, b: [a, b[:-1] + bytes([b[-1] ^ 1])],
], ids=["reordered", "lost", "short", "damaged"])
def test_a_spoilt_lap_ends_the_measurement(spoil):
    stream = Stream(size=64, depth=1)
    assert stream.check_lap(map(memoryview, stream.lap))
    with pytest.raises(SystemExit, match="wrong bytes"):
        stream.check_lap(map(memoryview, spoil(*stream.lap)))
