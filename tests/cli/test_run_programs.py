"""shmq-run -- PROGRAM ARG...: its arguments, its output and what becomes of its failures."""
import gzip
import os
import signal

import pytest
from pipelines import AWAIT_GO, SHOUT, channels, feed, finish, len32, lines
from pipelines import needs_namespaces, on_terminal
from pipelines import numbers, read, seq

SHOW = ["--", "printf", "<%s>"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(text):
    return ["--", "sh", "-c", text, "sh"]


@pytest.mark.parametrize("path, parts", [
    ("a/b.c/d.tar.gz", "a/b.c/d.tar d.tar.gz a/b.c d.tar"),
    ("name", "name name . name"),
    ("a.b/c", "a.b/c c a.b c"),
    ("./.profile", "./.profile .profile . .profile"),
    ("/top.x", "/top top.x / top"),
    ("a//b/", "a//b/ b a b"),
    ("/", "/ / / /"),
    ("..", ".. .. . .."),
])
def test_placeholders_take_a_path_apart(run, path, parts):
    done = run("shmq-run", "--", "echo", "{.}", "{/}", "{//}", "{/.}", input=path)
    assert done.stdout == lines([parts])


@pytest.mark.parametrize("words, printed", [
    ([], b"<{.}>"),
    (["x{}y{}", ""], b"<x{.}y{.}><>"),
    (["{{}}", "{a}", "{{.Id}}", "{"], b"<{}><{a}><{{.Id}}><{><{.}>"),
    (["-k", "--", "--help"], b"<-k><--><--help><{.}>"),
])
def test_only_the_placeholders_of_the_command_are_replaced(run, words, printed):
    assert run("shmq-run", *SHOW, *words, input="{.}\n").stdout == printed


@pytest.mark.parametrize("words, complaint", [
    (["gzip"], b"goes after --"),
    (["--"], b"no stage"),
    (["--", ""], b"empty"),
    (["--", "./{}"], b"program's name"),
    (["-n", 0, "--", "echo"], b"--max-args"),
    (["-n", 2, "--each", "cat"], b"--max-args"),
    (["--tag", "--pipe", "cat"], b"--tag"),
    (["--tag", "--output-format", "len32", "--", "echo"], b"no lines"),
    (["--stderr", "group", "--filter", "cat"], b"--stderr"),
    (["--output-format", "raw", "--filter", "cat"], b"raw"),
    (["-j", "0%", "--", "echo"], b"50%"),
    (["-j", "5%%", "--", "echo"], b"50%"),
])
def test_wrong_usage_ends_without_reading_the_input(spawn, words, complaint):
    child = spawn("shmq-run", *words)
    assert child.wait(60) == 2
    assert complaint in child.stderr.read()


@pytest.mark.parametrize("program, complaint", [
    ("no-such-command", b"command not found"),
    ("./text", b"not executable"),
    ("/", b"not executable"),
])
def test_a_program_that_cannot_run_ends_the_run_at_once(spawn, name, tmp_path, program, complaint):
    (tmp_path / "text").touch()
    child = spawn("shmq-run", "--name", name, "--", program)
    assert child.wait(60) == 1
    assert b"cannot start: " + complaint in child.stderr.read()
    assert not channels(name)


def test_a_script_needs_no_first_line_even_with_many_arguments(run, tmp_path):
    (tmp_path / "count").write_text("echo $#\n")
    (tmp_path / "count").chmod(0o755)
    assert run("shmq-run", "-n", 50000, "--", "./count", input=seq(50000)).stdout == b"50000\n"


@pytest.mark.parametrize("jobs", [1, 40], ids=["small", "large"])
def test_a_program_inherits_just_what_it_would_from_a_shell(run, jobs):
    job = "readlink /proc/self/fd/0; ls /proc/self/fd; exec grep ^Sig[BI] /proc/self/status"
    ours = run("bash", "-c", 'exec "$@" 7</dev/null 99</dev/null', "sh", "shmq-run", "-j", jobs,
               *script(job), input=seq(50))
    theirs = run("bash", "-c", 'exec sh -c "$0" </dev/null 7</dev/null 99</dev/null', job)
    assert ours.stdout == theirs.stdout * 50


# ---- Lists ----

@pytest.mark.parametrize("saved", [
    b"a b\nc\n", b"a b\r\nc\r\n", b"\xef\xbb\xbfa b\nc\n", b"\na b\n\n\nc\n\n", b"a b\nc",
    b"a b\n \t\r\nc\n",
    b"\xef\xbb\xbf\r\na b\r\n\r\n\xef\xbb\xbfc\r",
])
def test_a_saved_list_gives_the_clean_list_s_result(run, saved):
    done = run("shmq-run", "-k", *SHOW, input=saved)
    assert (done.stdout, done.stderr) == (b"<a b><c>", b"")


@pytest.mark.parametrize("saved, cause", [(b"a \nb \n", b"space"), (b"a\rb\rc", b"carriage")])
def test_what_may_belong_to_a_name_is_kept_with_one_warning(run, saved, cause):
    done = run("shmq-run", "-k", "--", "echo", input=saved)
    assert done.stdout == saved.rstrip(b"\n") + b"\n"
    assert cause in done.stderr and done.stderr.count(b"\n") == 1


def test_nul_records_keep_every_byte(run):
    done = run("shmq-run", "-0", "-k", *SHOW, input=b"\xef\xbb\xbfa\r\0\0\xff\xfeb\n")
    assert (done.stdout, done.stderr) == (b"<\xef\xbb\xbfa\r><><\xff\xfeb\n>", b"")


@pytest.mark.parametrize("stage", [["--", "touch"], ["--each", 'touch "$1"']])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_refused_by_name(run, tmp_path, stage, mark, encoding):
    done = run("shmq-run", *stage, input=f"{mark}a\r\nb\r\n".encode(encoding), code=1)
    assert b"UTF-16" in done.stderr and not os.listdir(tmp_path)


@pytest.mark.parametrize("saved, cause", [
    (b"a\r\nb\r\n", b"CRLF"), (b"\xef\xbb\xbfa\nb\n", b"BOM"), (b"a\n\nb\n\n", b"empty"),
])
def test_each_warns_once_of_a_saved_list(run, saved, cause):
    done = run("shmq-run", "-k", "--each", 'echo "$1"', input=saved)
    assert done.stdout == saved
    assert cause in done.stderr and done.stderr.count(b"\n") == 1


@pytest.mark.parametrize("stage, warning", [
    (["--each", "echo {}"], b"-- PROGRAM {}"),
    (["--each", 'read answer; echo "${1}"'], b"also read its stdin"),
    (["--", "sh", "-c", "echo {}"], b"part of its script"),
    (["--", "bash", "-euo", "pipefail", "-c", "echo {}"], b"part of its script"),
    (["--", "bash", "--rcfile", "x", "+O", "extglob", "-c", "echo {}"], b"part of its script"),
    (["--", "sh", "-c", "--", "echo {}"], b"part of its script"),
    (["--", "sh", "-c", "-e", "echo {}"], b"part of its script"),
    (["--", "env", "X=1", "/bin/sh", "-c", "echo {}"], b"part of its script"),
    (["--", "env", "bash", "-co", "pipefail", 'echo "$1"', "bash", "{}"], None),
    (["--each", "awk '{print $1}'"], None),
    (["--each", 'echo "it\'s $1" {}'], None),
    (["--each", 'cat </dev/null; echo "$1"'], None),
    (["--", "sh", "-c", 'echo "$1"', "sh", "{}"], None),
])
def test_a_likely_mistake_gets_one_warning(run, stage, warning):
    err = run("shmq-run", *stage, input=seq(5)).stderr
    assert warning in err and err.count(b"\n") == 1 if warning else err == b""


def test_the_help_says_what_each_hashes(run):
    assert b"sha256sum hashes a name" in b" ".join(run("shmq-run", "--help").stdout.split())


# ---- Batches ----

def test_a_batch_waits_until_it_is_full_or_the_input_ends(spawn):
    child = spawn("shmq-run", "--capacity", 1, "-n", 3, "--", "echo")
    feed(child, seq(4))
    assert child.stdout.readline() == b"1 2 3\n"
    feed(child, b"5\n")
    assert finish(child, 0)[0] == b"4 5\n"


def test_a_batch_stays_within_the_system_s_limit(run):
    data = lines(f"{n:01000}" for n in range(6000))
    done = run("shmq-run", "-k", "-n", 10000, *script('echo >&2; printf "%s\\n" "$@"'), "{}", "{}",
               input=data)
    assert sorted(done.stdout.split()) == sorted(data.split() * 2)
    assert 6 <= len(done.stderr) < 200


@pytest.mark.parametrize("bad", [b"a\0b", b"x" * 200000], ids=["nul", "long"])
def test_what_cannot_be_an_argument_fails_without_its_batch(run, tmp_path, bad):
    done = run("shmq-run", "-k", "-n", 9, "--failed", "failed", *SHOW,
               input=b"1\n2\n" + bad + b"\n3\n", code=1)
    assert (done.stdout, read(tmp_path / "failed")) == (b"<1><2><3>", bad + b"\n")


def test_a_killed_batch_is_tried_again_whole(run):
    job = 'echo "$@"; [ $SHMQ_ATTEMPT = 4 ] || kill -9 $$'
    assert run("shmq-run", "-k", "-n", 3, *script(job), input=seq(5)).stdout == b"1 2 3\n4 5\n"


# ---- Failures ----

def test_a_failure_is_reported_on_a_line_of_its_own(run):
    done = run("shmq-run", *script("printf 50%% >&2; exit 3"), input="a\n", code=1)
    assert done.stderr.startswith(b"50%\nshmq-run: ")


@pytest.mark.parametrize("first_line", [b"#!/bin/sh\r", b"#!/no/such/shell"])
def test_a_script_whose_interpreter_is_missing_is_told_so(run, tmp_path, first_line):
    (tmp_path / "job").write_bytes(first_line + b"\necho\n")
    (tmp_path / "job").chmod(0o755)
    assert b"interpreter is missing" in run("shmq-run", "--", "./job", input="a\n", code=1).stderr


@pytest.mark.parametrize("options, tries", [
    ([], 1),
    (["--max-deliveries", 2], 2),
    (["--on-error", "retry"], 5),
    (["--on-error", "abort"], 1),
    (["--on-error", "continue", "--max-deliveries", 3], 1),
])
@pytest.mark.parametrize("order", [[], ["-k"]])
def test_an_error_keeps_its_output_and_is_retried_if_asked(run, tmp_path, options, order, tries):
    job = "echo $SHMQ_ATTEMPT | tee -a tries; exit 127"
    done = run("shmq-run", *options, *order, "--failed", "failed", *script(job), input="a", code=1)
    assert (done.stdout, read(tmp_path / "tries")) == (lines([tries]), seq(tries))
    assert read(tmp_path / "failed") == b"a\n" and b"exit status 127" in done.stderr


@pytest.mark.parametrize("death", ["kill -9 $$", "sh -c 'kill $$'; exit", "sleep 600"])
def test_a_killed_job_is_tried_again_without_its_output(run, death):
    job = f"echo $SHMQ_ATTEMPT; [ $SHMQ_ATTEMPT != 1 ] || {{ {death}; }}"
    timeout = ["--job-timeout", "1s"] if "sleep" in death else []
    assert run("shmq-run", *timeout, *script(job), input="a\n").stdout == b"2\n"


def test_a_job_that_is_always_killed_leaves_no_output(run):
    done = run("shmq-run", "--max-deliveries", 2, *script("echo x; kill -9 $$"), input="a", code=1)
    assert done.stdout == b"" and b"after 2 attempts" in done.stderr


def test_a_failed_job_is_not_in_the_job_log(run):
    words = ["shmq-run", "-k", "--joblog", "log", "--resume", *script("echo $1; [ $1 != 2 ]")]
    assert run(*words, input=seq(3), code=1).stdout == seq(3)
    assert run(*words, input=seq(3), code=1).stdout == b"2\n"


# ---- Output ----

@pytest.mark.parametrize("options, out", [
    (["--output-format", "raw", "--each", 'printf "$1"'], b"ab"),
    (["--output-format", "nul", "--each", 'printf "$1"'], b"a\0b\0"),
    (["--output-format", "line", "--", "printf"], b"a\nb\n"),
    (["--output-format", "nul", "--filter", "tr '\\n' '\\0'"], b"a\0b\0"),
    (["--each", 'printf "$1\\037é"'], "a\x1fé\nb\x1fé\n".encode()),
    (["--each", "cat", "--", "printf"], b"ab"),
])
def test_the_output_is_framed_apart_from_the_input(run, options, out):
    assert run("shmq-run", "-k", *options, input="a\nb\n").stdout == out


def test_a_worker_s_results_are_framed_as_the_output_is(run):
    done = run("shmq-run", "-j", 1, "--output-format", "len32", "--worker", SHOUT, input="a\nb\n")
    assert done.stdout == len32(b"A", b"B")


@pytest.mark.parametrize("block", [[], ["--block", "64k"]])
def test_a_binary_file_goes_through_pipe_as_it_came(run, block):
    data = os.urandom(300000) + b"x"
    packed = run("shmq-run", "-k", *block, "--pipe", "gzip", input=data).stdout
    assert gzip.decompress(packed) == data


def test_tags_go_before_each_line_however_it_was_written(run):
    job = "printf a; printf 'b\\n\\nc\\n'; echo oops >&2; seq 200000"
    done = run("shmq-run", "-k", "--tag", "-n", 2, *script(job), input="x\ny\nz\n")
    said = ["ab", "", "c", *range(1, 200001)]
    assert done.stdout == lines(f"{tag}\t{line}" for tag in ("x y", "z") for line in said)
    assert done.stderr == b"x y\toops\nz\toops\n"


@pytest.mark.parametrize("stage", [["--", "sh", "-c"], ["--stderr", "group", "--each"]])
def test_stderr_is_kept_together_and_in_order(run, stage):
    job = ("echo $SHMQ_ID >&2; touch began$SHMQ_ID; until [ -e began3 ]; do sleep 0.01; done; "
           "yes $SHMQ_ID | head -n 700000 >&2")
    parts = [b"%d\n" % n * 700001 for n in (1, 2, 3)]
    assert run("shmq-run", "-j", 3, "-k", *stage, job, input=seq(3)).stderr == b"".join(parts)
    err = run("shmq-run", "-j", 3, *stage, job, input=seq(3)).stderr
    assert all(part in err for part in parts)


def test_live_stderr_comes_while_the_job_runs(spawn):
    child = spawn("shmq-run", "--stderr", "live", *script(f"echo $1 >&2; {AWAIT_GO}"))
    feed(child, b"a\n")
    assert child.stderr.readline() == b"a\n"


def test_an_abort_shows_the_stderr_of_unfinished_jobs(spawn, wait_for, tmp_path):
    child = spawn("shmq-run", "-k", "-j", 2, *script(f"echo $1 >&2; echo >>began; {AWAIT_GO}"))
    feed(child, seq(2))
    wait_for(lambda: len(read(tmp_path / "began")) == 2)
    child.send_signal(signal.SIGHUP)
    assert finish(child, 129)[1].startswith(b"1\n2\n")


@pytest.mark.parametrize("answer", ["tr -d '\\n' </dev/zero", "yes | tr -d '\\n'"])
def test_a_last_filter_s_endless_line_is_refused(run, answer):
    done = run("shmq-run", "--max-size", "1k", "--filter", answer, input="a\n", code=1)
    assert b"maximum size of %d bytes" % (1024 + (16 << 20)) in done.stderr


def test_back_pressure_reaches_stdin(spawn, stat, wait_for, name):
    endless = spawn("yes", "x" * 100000)
    spawn("shmq-run", "--name", name, "--capacity", 4, "--", "echo", stdin=endless.stdout)
    wait_for(lambda: channels(name) and stat(f"{name}.0")["queued"] == 4)
    assert max(stat(f"{name}.0")["sent"] for _ in range(20)) < 100


# ---- Variables and slots ----

@pytest.mark.parametrize("stage, values", [
    (["--", "sh", "-c"], b"1 1 1"), (["--each"], b"1 1 1"), (["--pipe"], b"1 1 1"),
    (["--filter"], b"1 1 1"), (["--worker"], b"1 0 1"),
])
def test_every_kind_of_job_gets_its_variables(run, tmp_path, stage, values):
    rest = SHOUT if stage == ["--worker"] else "cat"
    run("shmq-run", "-j", 1, *stage, f"echo $SHMQ_SLOT $SHMQ_ID $SHMQ_ATTEMPT >>seen; {rest}",
        input="a\n", env={**os.environ, "SHMQ_SLOT": "outer"})
    assert read(tmp_path / "seen") == values + b"\n"


def test_no_two_jobs_share_a_slot(run):
    job = "mkdir $SHMQ_SLOT && echo $SHMQ_SLOT $SHMQ_ID && rmdir $SHMQ_SLOT"
    out = run("shmq-run", "-k", "-j", 3, *script(job), input=seq(60)).stdout.split()
    assert set(out[::2]) == {b"1", b"2", b"3"} and out[1::2] == seq(60).split()


def slots(run, *command):
    """The first pass starts up to eight jobs, each in the lowest free slot."""
    return max(numbers(run(*command, *script("echo $SHMQ_SLOT"), input=seq(8)).stdout))


@pytest.mark.parametrize("share, count", [("1%", 1), ("100%", 1), ("150%", 2), ("300%", 3)])
def test_jobs_may_be_a_share_of_the_cores(run, share, count):
    core = min(os.sched_getaffinity(0))
    assert slots(run, "taskset", "-c", core, "shmq-run", "-j", share) == count


@needs_namespaces
@pytest.mark.parametrize("groups, files, cores", [
    ("0::/a/b", "echo max 100000 >a/b/cpu.max; echo 50000 100000 >a/cpu.max", 1),
    ("0::/elsewhere", "echo 100000 100000 >cpu.max", 1),
    ("3:cpu,cpuacct:/", "echo 9000 | tee cpu/cpu.cfs_quota_us >cpu/cpu.cfs_period_us", 1),
    ("0::/a", "echo 150000 100000 >a/cpu.max", 2),
    ("0::/a", "echo max 100000 >a/cpu.max", 8),
])
def test_the_default_jobs_respect_a_cpu_quota(run, groups, files, cores):
    fake = (f"mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir -p a/b cpu; {files}; "
            f'echo {groups} >groups; mount --bind groups /proc/$$/cgroup; exec "$@"')
    found = slots(run, "unshare", "-m", "sh", "-ec", fake, "sh", "shmq-run")
    assert found == min(cores, len(os.sched_getaffinity(0)))


def test_progress_leaves_a_program_s_output_as_it_is(run):
    seen = on_terminal(run, "shmq-run", "-k", "--progress", "--rate", "2/s", "--", "printf", "<%s>",
                       input=seq(2))
    assert b"<1><2>\r\nshmq-run: 2 done" in seen
