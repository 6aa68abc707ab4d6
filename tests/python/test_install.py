"""The package as users get it: from cmake --install, with types that are true."""
import os
import site
import sys
from pathlib import Path

import pytest
import shmq

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["SHMQ_BIN"]).parent
USE = """
import sys, shmq, shmq.aio
with shmq.Writer(sys.argv[1], create=shmq.Config()) as writer:
    writer.send(b"hello")
print(bytes(shmq.Reader(sys.argv[1]).recv()).decode(), shmq.__version__, shmq.__path__[0])
"""


@pytest.fixture
def check_installed(run, name):
    def check(folder):
        result = run(sys.executable, "-c", USE, name, env={"PYTHONPATH": str(folder)})
        assert result.stdout.decode() == f"hello {shmq.__version__} {folder}/shmq\n"
        sources = [path.name for path in (ROOT / "src/python/shmq").iterdir() if path.is_file()]
        assert set(sources) <= set(os.listdir(folder / "shmq"))

    return check


@pytest.mark.parametrize("prefix", ["/usr", "/usr/local", "/opt/shmq"])
def test_cmake_installs_where_python_looks(run, tmp_path, check_installed, prefix):
    run("cmake", "--install", BUILD / "src/python", "--prefix", prefix,
        env={**os.environ, "DESTDIR": str(tmp_path)})
    [folder] = [marker.parents[1] for marker in tmp_path.rglob("py.typed")]
    check_installed(folder)
    real = f"/{folder.relative_to(tmp_path)}"
    assert real.startswith(f"{prefix}/lib")
    if prefix != "/opt/shmq" and sys.prefix == "/usr":
        assert real in site.getsitepackages()


def test_the_stubs_match_the_extension(run, tmp_path):
    result = run(sys.executable, "-m", "mypy.stubtest", "shmq._native", cwd=tmp_path, code=None,
                 timeout=600)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
