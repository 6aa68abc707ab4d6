"""The manual's code runs, and the types that the package declares are true."""
import re
import sys
from pathlib import Path

import pytest
import shmq

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
OUTPUTS = {
    "plain": b"1 hello\n2 big\n3 world\n",
    "exactly once": b"URGENT ONE TWO\n",
    "views": b"",
    "streams": b"1 tick\n2 tock\n",
    "calls": b"HELLO\n",
    "topics and limiters": b"1\n1\n",
    "asyncio": b"".join(b"%d\n" % n for n in range(10)),
}


@pytest.mark.parametrize("block, output", zip(BLOCKS, OUTPUTS.values(), strict=True), ids=OUTPUTS)
def test_a_block_of_the_page_runs(run, own_directory, block, output):
    result = run(sys.executable, "-X", "dev", "-c", block)
    assert (result.stdout, result.stderr) == (output, b"")
    assert list(own_directory.iterdir()) == []


def test_the_page_names_every_exception():
    assert [k for k in shmq.Error.__subclasses__() if f"`{k.__name__}`" not in PAGE] == []
