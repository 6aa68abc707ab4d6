"""The Debian package, and programs built against what it unpacks to."""
import re
import shutil
import sys

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="this is not a Debian system")

STRICT = ["-Wall", "-Wextra", "-pedantic-errors", "-Werror"]
COMPILERS = ["gcc -std=c11 -xc", "clang -std=c11 -xc", "g++ -std=c++11 -xc++",
             "clang++ -std=c++20 -xc++"]


@pytest.fixture(scope="module")
def deb(run, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("sh", "-c", 'umask 077; cpack "$@"', "sh",
        "--config", build / "CPackConfig.cmake", "-B", folder)
    [file] = folder.glob("shmq_*.deb")
    return file


@pytest.fixture(scope="module")
def usr(run, deb):
    run("dpkg-deb", "--extract", deb, deb.parent / "root")
    return deb.parent / "root/usr"


@pytest.fixture
def lib(usr):
    [library] = usr.rglob("libshmq.so.0")
    return library.parent


@pytest.fixture
def pkg_config(run, lib):
    return lambda *options: run("pkg-config", *options, "shmq",
                                PKG_CONFIG_LIBDIR=lib / "pkgconfig").split()


def test_it_depends_on_what_it_links_and_no_more(run, deb):
    depends = re.sub(r"\(.*?\)|,", "", run("dpkg-deb", "--field", deb, "Depends")).split()
    names = {re.match(r"\D+", package)[0] for package in depends}
    assert names == {"libbsd", "libc", "libhiredis", "libjansson", "libmd", "libssl"}


def test_its_files_are_roots_and_where_debian_looks(run, deb, usr):
    for line in run("dpkg-deb", "--contents", deb).splitlines():
        mode, owner = line.split()[:2]
        assert owner == "root/root" and mode[1:] in ("rw-r--r--", "rwxr-xr-x", "rwxrwxrwx"), line
    for file in ["doc/shmq/copyright", "man/man1/shmq-stat.1.gz", "man/man7/shmq.7.gz",
                 "zsh/vendor-completions/_shmq", "bash-completion/completions/shmq-send"]:
        assert (usr / "share" / file).is_file()


def test_every_verb_runs(run, usr, verbs, pkg_config):
    [version] = pkg_config("--modversion")
    for verb in verbs:
        assert run(usr / f"bin/shmq-{verb}", "--version") == f"shmq {version}\n"


def test_python_imports_it(run, build, usr):
    if not (build / "python").exists():
        pytest.skip("the Python package was not built")
    folder = usr / "lib/python3/dist-packages"
    found = run(sys.executable, "-B", "-c", "import shmq; print(shmq.__file__)", PYTHONPATH=folder)
    assert found == f"{folder}/shmq/__init__.py\n"


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_header_stands_alone(run, usr, compiler):
    headers = sorted(usr.glob("include/shmq/*.h"))
    assert headers
    for header in headers:
        run(*compiler.split(), *STRICT, "-fsyntax-only", "-I", usr / "include", header)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_pkg_config(run, source, lib, pkg_config, works, tmp_path, compiler):
    run(*compiler.split(), *STRICT, source / "tests/install/outside/main.c", "-o", tmp_path / "a",
        *pkg_config("--cflags", "--libs"))
    works(tmp_path / "a", LD_LIBRARY_PATH=lib)
    assert "shmq_send@SHMQ_0.1" in run("nm", "--dynamic", tmp_path / "a")


def test_pkg_config_for_a_static_program(run, source, pkg_config, works, tmp_path):
    run("gcc", "-static", source / "tests/install/outside/main.c", "-o", tmp_path / "a",
        *pkg_config("--static", "--cflags", "--libs"))
    works(tmp_path / "a")


def test_find_package(usr, build_outside):
    out = build_outside(f"-DCMAKE_PREFIX_PATH={usr}")
    assert f"shmq_DIR:PATH={usr}/" in (out / "CMakeCache.txt").read_text()
