"""pip installs the package in each way, into a new environment. It gets its tools from PyPI."""
import os
import shutil
import sys
from pathlib import Path

import pytest
import shmq

ROOT = Path(__file__).parents[2]
USE = """
import shmq, shmq.aio
with shmq.ProcessPoolExecutor(1) as pool:
    print(pool.submit(abs, -7).result(), shmq.__version__, shmq.__path__[0])
"""


@pytest.fixture
def call(run, tmp_path):
    """Runs a command where this build's package cannot be found, and compiles quickly."""
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    settings |= {"PATH": os.defpath, "SKBUILD_CMAKE_BUILD_TYPE": "None"}
    return lambda *argv: run(*argv, env=settings, cwd=tmp_path, timeout=600).stdout.decode()


@pytest.fixture
def clone(call, tmp_path):
    folder = tmp_path / "clone"
    shutil.copytree(ROOT, folder, ignore=lambda parent, names: [
        name for name in names if Path(parent) == ROOT and name.startswith((".", "build", "dist"))])
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in ["init"], ["add", "."], ["commit", "-m", "Add everything"]:
        call(*git, *command)
    return folder


@pytest.fixture
def environment(call, tmp_path):
    def make(name, *requirements):
        call(sys.executable, "-m", "venv", name)
        call(tmp_path / name / "bin/pip", "install", *requirements)
        return tmp_path / name

    return make


@pytest.fixture
def check_installs(call, environment, name):
    def check(source):
        home = environment("a new environment", source)
        result, version, folder = call(home / "bin/python", "-c", USE).strip().split(" ", 2)
        assert (result, version) == ("7", shmq.__version__) and folder.startswith(str(home))
        assert {"py.typed", "_native.pyi"} <= set(os.listdir(folder))
        call(home / "bin/shmq", "send", name, "--create", "a", "b")
        assert call(home / "bin/python", "-m", "shmq", "recv", name, "--count", "1") == "a\n"
        assert call(home / "bin/shmq-recv", name, "--count", "1") == "b\n"
        return Path(folder)

    return check


def test_a_clone(clone, check_installs):
    check_installs(clone)


def test_a_git_url(clone, check_installs):
    check_installs(f"git+{clone.as_uri()}")


def test_the_source_archive(clone, call, environment, check_installs):
    call(environment("tools", "build") / "bin/python", "-m", "build", "--sdist", clone)
    check_installs(*clone.glob("dist/*.tar.gz"))


def test_a_repaired_wheel_needs_no_system_package(clone, call, environment, check_installs,
                                                  tmp_path):
    tools = environment("tools", "auditwheel", "patchelf") / "bin"
    call(tools / "pip", "wheel", clone)
    call("env", f"PATH={tools}:{os.defpath}", "auditwheel", "repair", *tmp_path.glob("*.whl"))
    package = check_installs(*tmp_path.glob("wheelhouse/*manylinux*.whl"))
    for binary in *package.glob("_native*.so"), package / "bin/shmq":
        needed = [line.split() for line in call("ldd", binary).splitlines() if "=>" in line]
        from_system = {words[0] for words in needed if "shmq.libs" not in " ".join(words)}
        assert from_system <= {"libc.so.6", "libm.so.6", "libpthread.so.0", "librt.so.1"}
