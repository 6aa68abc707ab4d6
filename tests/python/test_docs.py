"""The manual's code runs, and the types that the package declares are true."""
import re
import sys
from pathlib import Path

import pytest
import shmq

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
OUTPUTS = [b"1 hello\n2 big\n3 world\n", b"", b"".join(b"%d\n" % n for n in range(10))]


@pytest.mark.parametrize("block, output", zip(BLOCKS, OUTPUTS, strict=True),
                         ids=["plain", "views", "asyncio"])
def test_a_block_of_the_page_runs(run, name, block, output):
    script = re.sub(r'"(jobs|frames|events)"', repr(name), block)
    result = run(sys.executable, "-X", "dev", "-c", script)
    assert (result.stdout, result.stderr) == (output, b"")
    assert name not in shmq.channels()


def test_the_page_names_every_exception():
    assert [k for k in shmq.Error.__subclasses__() if f"`{k.__name__}`" not in PAGE] == []
