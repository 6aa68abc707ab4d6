"""The installed completion, by pressing Tab in real shells on a terminal."""
import os
import select
import subprocess

import pytest

NAME = f"test-{os.getpid()}"

# Ctrl-T prints the line as it stands, between << and >>, and clears it.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], r"""
source "$SHARE/bash-completion/completions/shmq"
show() { printf '<%s%s>%s\n' '<' "$READLINE_LINE" '>'; READLINE_LINE=; }
bind -x '"\C-t": show'
"""),
    "zsh": (["zsh", "-f", "-i"], r"""
fpath=($SHARE/zsh/site-functions $fpath)
autoload compinit && compinit -D -u
show() { printf '<%s%s>%s\n' '<' "$BUFFER" '>'; BUFFER=; }
zle -N show
bindkey -e '^T' show
"""),
}


@pytest.fixture(scope="module")
def objects(run, prefix):
    shmq = prefix / "bin/shmq"
    run(shmq, "create", f"{NAME}-channel")
    run(shmq, "stream", "subscribe", f"{NAME}-stream", "archive", "--create")
    run(shmq, "topic", "create", f"{NAME}-topic")
    run(shmq, "limit", f"{NAME}-limiter", "--slots", 1, "--", "true")
    stray = f"/dev/shm/shmq.{NAME}-$(not a name)"
    open(stray, "x").close()
    yield
    os.unlink(stray)
    run(shmq, "rm", f"{NAME}-channel", f"{NAME}-topic", f"{NAME}-limiter", f"{NAME}-stream")


@pytest.fixture(scope="module", params=SHELLS)
def press_tab(request, prefix, objects, tmp_path_factory):
    """Types a line and Tab, and returns what the line has become."""
    argv, setup = SHELLS[request.param]
    home = tmp_path_factory.mktemp("home")
    (home / "setup").write_text(setup + "PS1=ready:\n")
    (home / "report.txt").touch()
    keyboard, terminal = os.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", *argv], stdin=terminal, stdout=terminal, stderr=terminal, cwd=home,
        env=dict(PATH=f"{prefix}/bin:{os.environ['PATH']}", SHARE=prefix / "share", HOME=home,
                 TERM="xterm"))
    os.close(terminal)

    def type_until(keys, end):
        os.write(keyboard, keys.encode())
        seen = b""
        while end not in seen:
            assert select.select([keyboard], [], [], 60)[0], seen
            seen += os.read(keyboard, 4096)
        return seen.decode()

    def press(line):
        return type_until(f"{line}\t\x14", b">>").split("<<")[1].split(">>")[0].rstrip()

    try:
        type_until("source ./setup\n", b"ready:")
        yield press
    finally:
        shell.kill()
        shell.wait()
        os.close(keyboard)


# What follows the | is what Tab adds, and @ stands for the start of the objects' names.
@pytest.mark.parametrize("case", [
    "shmq dr|ain",
    "shmq help br|idge",
    "shmq create x --cap|acity",
    "shmq-create x --full drop-o|ldest",
    "shmq-create x --full=drop-n|ewest",
    "shmq-send @-|channel",
    "shmq send --timeout 5s --create @-|channel",
    "shmq-send x @-|",
    "shmq-send x --file rep|ort.txt",
    "shmq-send x --file=rep|ort.txt",
    "shmq-recv -n 1 x y @-|channel",
    "shmq-stat @-t|opic",
    "shmq-rm @-l|imiter",
    "shmq-stat @-s|tream",
    "shmq-stream recv @-|stream",
    "shmq-stream recv @-stream |archive",
    "shmq-stream seek @-stream archive o|ldest",
    "shmq-stream subscribe x y --slow l|atest",
    "shmq-topic uns|ubscribe",
    "shmq-topic subscribe @-|topic",
    "shmq-topic subscribe x @-|channel",
    "shmq-limit @-|limiter",
    "shmq-limit x --slots 1 -- shmq-dr|ain",
    "shmq-limit x --slots 1 -- cat rep|ort.txt",
    "shmq-work x --out @-|channel",
    "shmq-rm --orp|hans",
    "shmq-stat --check --min-r|eaders",
    "shmq-bridge req|ueue",
    "shmq-bridge push x y z --cacert rep|ort.txt",
    "shmq-bridge push x y @-s|",
    "shmq-run --each shmq-rec|v",
    "shmq-run -j 2 -- shmq-dr|ain",
    "shmq-run -- cat rep|ort.txt",
    "shmq-run --output-format r|aw",
    "shmq-work @-|channel",
    "shmq-call @-|channel",
    "shmq-send x --prio|rity",
    "shmq-send x --producer @-|",
    "shmq-work x -- shmq-dr|ain",
    "shmq bridge pull unix:///run/redis.sock x @-|channel",
    "shmq-bench --rou|nds",
])
def test_tab(press_tab, case):
    typed, added = case.replace("@", NAME).split("|")
    assert press_tab(typed) == typed + added
