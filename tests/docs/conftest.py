"""Runs examples against an installation of the build whose bin folder is $SHMQ_BIN."""
import os
import pathlib
import re
import subprocess
import sys

import pytest

# Examples use names such as "jobs", so each has a /dev/shm of its own. It also has no network, and
# its processes end with it.
APART = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
OWN_SHM = "mount -t tmpfs tmpfs /dev/shm"

SCENE = pathlib.Path(__file__).with_name("scene.sh")
PRINTS = re.compile(r"^(.+?) +# prints (.+)$", re.MULTILINE)


def assert_shows(shown, printed):
    """White space is all alike, and ... stands for any text."""
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
    assert re.fullmatch(pattern, " ".join(printed.split())), f"it printed:\n{printed}"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment of a user who has installed shmq."""
    root = tmp_path_factory.mktemp("installed")
    build = pathlib.Path(os.environ["SHMQ_BIN"]).parent
    subprocess.run(["cmake", "--install", build, "--prefix", "/usr"], check=True,
                   env={**os.environ, "DESTDIR": root})
    [library] = root.rglob("libshmq.so.0")
    packages = ":".join(str(file.parents[1]) for file in root.rglob("shmq/__init__.py"))
    return {**os.environ, "PYTHONPATH": packages,
            "PATH": f"{root}/usr/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": library.parent, "PKG_CONFIG_PATH": library.parent / "pkgconfig",
            "CMAKE_PREFIX_PATH": root / "usr", "MANPATH": root / "usr/share/man"}


@pytest.fixture
def shell(installed, tmp_path):
    """Runs commands for an example, and checks them against what it shows."""
    if subprocess.run([*APART, *OWN_SHM.split()], capture_output=True).returncode != 0:
        pytest.skip("may not make namespaces")

    def run(example, commands):
        shown = []

        def capture(line):
            shown.append(line[2])
            return f"{{ {line[1]}; }} >.printed{len(shown)} 2>&1"

        for name, text in example.files.items():
            (tmp_path / name).write_text(text)
        commands = PRINTS.sub(capture, commands.replace("\\\n", ""))
        # bash -e passes over failures in the background, and to the left of &&.
        commands = re.sub(r"(?m)(?<= )&(?= *$| +#)", "& started+=($!)", commands)
        commands = re.sub(r"(?m)^.* && .*[^|&\n]$", r"\g<0>\n[ $? = 0 ]", commands)
        script = "\n".join([
            OWN_SHM, f"source '{SCENE}'",
            "start_redis" if "redis" in commands else "",
            f"{{ :\n{example.given}\n}} >&2",
            commands,
            'for job in "${started[@]}"; do wait "$job"; done',
        ]).replace("redis://queue.example", f"unix://{tmp_path}/redis.sock")
        result = subprocess.run([*APART, "bash", "-e", "-o", "pipefail", "-c", script],
                                cwd=tmp_path, env=installed, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, errors="replace", timeout=60)
        printed = [file.read_text() for file in sorted(tmp_path.glob(".printed*"),
                                                       key=lambda file: int(file.name[8:]))]
        assert result.returncode == 0, "\n".join([example.code, result.stderr, *printed])
        for pair in zip(shown, printed, strict=True):
            assert_shows(*pair)
        if example.output is not None:
            assert_shows(example.output, result.stdout)

    return run
