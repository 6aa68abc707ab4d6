"""Everyday recipes for xargs and GNU parallel, whose bytes shmq-run must give too."""
import os
import random
import re
import shlex
import shutil

import pytest
from pipelines import kill_at_random, lines, read

NAMES = ["plain.txt", "two words.txt", "it's.log", 'say "hi".txt', "$(touch x).txt", "a;b&c.tar.gz",
         "back\\slash.txt", "*.txt", "{}.txt", "naïve.log", "sub dir/deep.er/file.txt",
         "sub dir/README", " lead and trail .txt", "empty.txt", "binary.bin", "no newline.txt"]
NAMES += [f"more/{n}.dat" for n in range(24)]

XARGS = "xargs -d '\\n'"
PARALLEL = "parallel --will-cite -k"

# Each is the input, their command, and what follows "shmq-run -k". Some of the jobs fail.
RECIPES = {
    "checksums": ("names", f"{XARGS} -n 1 sha256sum", "-- sha256sum"),
    "checksums in batches": ("names0", "xargs -0 -n 7 md5sum", "-0 -n 7 -- md5sum"),
    "gzip to stdout": ("names", f"{XARGS} -n 1 gzip -nc", "-- gzip -nc {}"),
    "concatenate": ("names0", "xargs -0 cat", "-0 -n 1000 -- cat"),
    "first bytes": ("names", f"{XARGS} -I{{}} head -c 10 {{}}", "-- head -c 10 {}"),
    "totals of batches": ("names", f"{XARGS} -n 3 wc -c", "-n 3 -- wc -c"),
    "grep that often fails": ("names", f"{XARGS} -n 1 grep -Hc 777", "-- grep -Hc 777"),
    "a missing file": ("missing", f"{XARGS} -n 2 wc -l", "-n 2 -- wc -l"),
    "compare with one file": ("names", f"{XARGS} -I{{}} cmp {{}} plain.txt", "-- cmp {} plain.txt"),
    "inside an argument": ("names", f"{XARGS} -I{{}} dd if={{}} count=1 status=none",
                           "-- dd if={} count=1 status=none"),
    "tar": ("names0", "xargs -0 -n 5 tar -cf - --no-unquote", "-0 -n 5 -- tar -cf - --no-unquote"),
    "a script with $1": ("names", f"{XARGS} -n 1 sh -c 'base64 <\"$1\" && echo done' sh",
                         "-- sh -c 'base64 <\"$1\" && echo done' sh"),
    "stdin is empty": ("names", f"{XARGS} -n 1 cat -", "-- cat -"),
    "parts of paths": ("names", f"{PARALLEL} -q printf '%s|' {{}} {{.}} {{/}} {{//}} {{/.}}",
                       "-- printf '%s|' {} {.} {/} {//} {/.}"),
    "tagged": ("texts", f"{PARALLEL} --tag head -n 2", "--tag -- head -n 2"),
    "context for each": ("names", f"{PARALLEL} -j 1 -X -n 4 echo pre-{{/}}-post",
                         "-n 4 -- echo pre-{/}-post"),
    "copies": ("names", f"{PARALLEL} cp {{}} made/{{/.}}.bak", "-- cp {} made/{/.}.bak"),
    "gzip with --each": ("names", f"{XARGS} -n 1 gzip -nc", "--each 'gzip -nc \"$1\"'"),
    "text from -0": ("names0", "xargs -0 -n 1 wc -c",
                     "-0 --output-format raw --each 'wc -c \"$1\"'"),
}


# Jobs can be too quick to meet any kill. This stands in for a recipe's program, and makes the first
# attempt at the first job wait, after its work, until it is killed or a line comes from the FIFO.
STAND_IN = """#!/bin/sh
PATH=${PATH#*:}
[ "$SHMQ_ID $SHMQ_ATTEMPT" = "1 1" ] || exec "${0##*/}" "$@"
(exec "${0##*/}" "$@")
status=$?
read line <"${0%/*}/fifo"
exit $status
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    chance = random.Random(1)
    odd = {"empty.txt": b"", "binary.bin": chance.randbytes(1500000), "no newline.txt": b"a\nb"}
    for name in NAMES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(odd.get(name, lines(range(chance.randrange(2, 2000)))))
    (folder / "names").write_bytes(lines(NAMES))
    (folder / "names0").write_bytes(lines(NAMES).replace(b"\n", b"\0"))
    (folder / "texts").write_bytes(lines(name for name in NAMES if name not in odd))
    (folder / "missing").write_bytes(lines([*NAMES[:3], "not there", *NAMES[3:]]))
    return folder


def take_made(folder):
    made = {path.name: path.read_bytes() for path in (folder / "made").glob("*")}
    shutil.rmtree(folder / "made", ignore_errors=True)
    (folder / "made").mkdir()
    return made


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_bytes_are_theirs_also_while_jobs_are_killed(run, spawn, files, tmp_path, recipe):
    source, theirs, ours = RECIPES[recipe]
    take_made(files)
    expected = run(*shlex.split(theirs), input=read(files / source), cwd=files, code=None,
                   env={**os.environ, "PARALLEL_HOME": str(tmp_path)})
    made = take_made(files)
    assert expected.stdout or made

    def start(*options, **settings):
        with open(files / source) as names, open(tmp_path / "out", "wb") as out, \
                open(tmp_path / "err", "wb") as err:
            return spawn("shmq-run", "-k", "-j", 3, "--failed", tmp_path / "failed", *options,
                         *shlex.split(ours), stdin=names, stdout=out, stderr=err, cwd=files,
                         **settings)

    def check(child):
        assert child.wait(60) == (expected.returncode != 0), read(tmp_path / "err")
        assert read(tmp_path / "out") == expected.stdout
        assert take_made(files) == made
        assert not (files / "x").exists()

    check(start())
    said = read(tmp_path / "err").splitlines(keepends=True)
    assert b"".join(line for line in said if not line.startswith(b"shmq-run")) == expected.stderr

    stand_in = tmp_path / re.search(r"(?:-- |--each ')(\w+)", ours)[1]
    stand_in.write_text(STAND_IN)
    stand_in.chmod(0o755)
    os.mkfifo(tmp_path / "fifo")
    with open(tmp_path / "fifo", "r+b", buffering=0) as fifo:
        child = start("--on-error", "continue", "--max-deliveries", 0,
                      env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
        assert kill_at_random(child, most=4, pause=0.001)
        fifo.write(b"\n")
        check(child)
