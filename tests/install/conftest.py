"""Fixtures for using shmq as an outsider would. $SHMQ_BIN is the build's bin folder."""
import os
import pathlib
import subprocess

import pytest


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, with more variables if given, and returns its stdout."""

    def run_to_end(*argv, **variables):
        result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=600,
                                stdin=subprocess.DEVNULL,
                                env={**os.environ, **{k: str(v) for k, v in variables.items()}})
        assert result.returncode == 0, f"{argv}:\n{result.stdout}{result.stderr}"
        return result.stdout

    return run_to_end


@pytest.fixture(scope="session")
def source():
    return pathlib.Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build():
    return pathlib.Path(os.environ["SHMQ_BIN"]).resolve().parent


@pytest.fixture(scope="session")
def prefix(run, build, tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", "/before", DESTDIR=folder)
    return (folder / "before").rename(folder / "after")


@pytest.fixture(scope="session")
def verbs(run, prefix):
    listing = run(prefix / "bin/shmq", "--help").split("Verbs:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


@pytest.fixture
def works(run):
    """Checks a build of outside/main.c."""

    def check(program, **variables):
        assert run(program, f"test-{os.getpid()}-outside", **variables) == "hello\n"

    return check


@pytest.fixture
def build_outside(run, source, works, tmp_path):
    """Builds and runs the outside project with these options, and returns its build folder."""

    def build_and_run(*options, **variables):
        out = tmp_path / "outside"
        run("cmake", "-S", source / "tests/install/outside", "-B", out, "-G", "Ninja", *options,
            **variables)
        run("cmake", "--build", out)
        for language in ["c", "cpp"]:
            for library in ["shmq", "shmq_static"]:
                program = out / f"{language}_{library}"
                works(program)
                assert ("libshmq.so.0" in run("readelf", "-d", program)) == (library == "shmq")
        return out

    return build_and_run
