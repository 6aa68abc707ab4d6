"""What becomes of the processes that jobs start, at the process limit, and after a killed run."""
import glob
import gzip
import os
import shutil
import signal
import tempfile

import pytest
from pipelines import AWAIT_GO, SHOUT, feed, finish, is_running, needs_namespaces, numbers, read
from pipelines import seq

# Each leaves the job's group, and writes its pid to the file "pid".
STAY = "sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600'"
LEAVERS = {
    "timeout": f"timeout 600 {STAY}",
    "setsid": f"setsid {STAY}",
    "daemon": f"setsid -f {STAY} >/dev/null 2>&1",
    "no environment": f"env -i setsid {STAY}",
    "nested": f"timeout 600 setsid timeout 600 {STAY}",
}
AWAIT_PID = "until [ -e pid ]; do sleep 0.01; done"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("stage", [["--", "bash", "-c"], ["--each"]])
def test_a_job_s_helpers_finish(run, tmp_path, stage):
    job = "seq 100000 | tee >(sleep 0.1; gzip >$SHMQ_ID.gz; echo helped) >/dev/null"
    job = job if "bash" in stage else f"bash -c '{job}'"
    done = run("shmq-run", "--linger", "10m", *stage, job, input=seq(3))
    assert (done.stdout, done.stderr) == (b"helped\n" * 3, b"")
    assert all(gzip.decompress(read(tmp_path / f"{n}.gz")) == seq(100000) for n in (1, 2, 3))


def test_a_filter_s_helpers_finish(run, tmp_path):
    run("shmq-run", "--linger", "10m", "--filter", "cat; (sleep 0.1; touch done) &", input="a\n")
    assert (tmp_path / "done").exists()


@pytest.mark.parametrize("leaver", [STAY, *LEAVERS.values()], ids=["in the group", *LEAVERS])
def test_a_helper_that_stays_is_killed_and_reported(run, tmp_path, leaver):
    done = run("shmq-run", "--linger", "20ms", "--each", f"{leaver} & {AWAIT_PID}; echo ok",
               input="a\n")
    assert done.stdout == b"ok\n" and b'the job for "a" left running' in done.stderr
    assert not is_running(read(tmp_path / "pid"))


@pytest.mark.parametrize("leaver", LEAVERS)
def test_what_left_the_group_is_gone_before_the_retry(run, leaver):
    job = (f"if [ $SHMQ_ATTEMPT = 1 ]; then {LEAVERS[leaver]} & {AWAIT_PID}; kill -9 $$; fi; "
           "kill -0 $(cat pid) 2>/dev/null && echo alive || echo gone")
    assert run("shmq-run", "--each", job, input="a\n").stdout == b"gone\n"


@pytest.mark.parametrize("kind, leaver", [*(("--each", leaver) for leaver in LEAVERS),
                                          ("--filter", "timeout"), ("--worker", "timeout")])
def test_what_left_the_group_ends_with_an_abort(spawn, wait_for, tmp_path, kind, leaver):
    child = spawn("shmq-run", "-j", 1, "--grace", "50ms", kind, f"{LEAVERS[leaver]}; sleep 600")
    feed(child, b"a\n")
    pid = wait_for(lambda: read(tmp_path / "pid"))
    child.send_signal(signal.SIGHUP)
    finish(child, 129)
    assert not is_running(pid)


def test_an_orphan_is_not_missed_while_it_execs(run, tmp_path):
    (tmp_path / "again").write_text("#!/bin/sh\nexec ./again\n")
    (tmp_path / "again").chmod(0o755)
    job = "setsid -f sh -c 'echo $$; exec ./again >/dev/null 2>&1' | head -n 1"
    done = run("shmq-run", "-j", 1, "--linger", 0, "--each", job, input=seq(50))
    missed = [pid for pid in numbers(done.stdout) if is_running(pid)]
    for pid in missed:
        os.kill(pid, signal.SIGKILL)
    assert not missed and done.stderr.count(b"left running") == 50


def test_another_job_s_orphan_is_left_alone(run):
    first = f"{LEAVERS['daemon']}; {AWAIT_GO}; kill $(cat pid) && echo lived"
    job = f"case $1 in 1) {first};; 2) {AWAIT_PID}; exit 1;; 3) touch go;; esac"
    done = run("shmq-run", "-j", 2, "--max-deliveries", 1, "--each", job, input=seq(3), code=1)
    assert done.stdout == b"lived\n"


def test_children_that_the_run_began_with_are_left_alone(run):
    done = run("bash", "-c", "exec shmq-run -k -- echo < <(seq 50 &) > >(exec wc -l)")
    assert (done.stdout, done.stderr) == (b"50\n", b"")


@needs_namespaces
@pytest.mark.parametrize("orphan", ["true", "sleep 600", "env -i setsid true >/dev/null"])
def test_orphans_are_reaped_by_a_container_s_first_process(run, orphan):
    count = "until [ $(ls -d /proc/[0-9]* | wc -l) -lt 8 ]; do sleep 0.01; done; echo reaped"
    done = run("unshare", "-pf", "--kill-child", "--mount-proc", "shmq-run", "-j", 1, "--linger", 0,
               "--each", f"if [ $1 = 30 ]; then {count}; else {orphan} & fi", input=seq(30))
    assert done.stdout == b"reaped\n"


@pytest.fixture
def limited(run):
    """Runs shmq-run as a user of its own, who may have only so many processes."""
    if os.geteuid() != 0:
        pytest.skip("it needs another user")
    user = 3000000 + os.getpid()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shmq = shutil.copy(shutil.which("shmq"), folder)
        yield lambda limit, *words, **options: run(
            "prlimit", f"--nproc={limit}", shmq, "run", *words, user=user, cwd="/",
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}, **options)


@pytest.mark.parametrize("stage", [["--", "sh", "-c", "echo $0; exec sleep 0.05"],
                                   ["--filter", "exec cat"]])
def test_at_the_process_limit_fewer_run_at_once(limited, stage):
    done = limited(6, "-j", 30, *stage, input=seq(40))
    assert numbers(done.stdout) == list(range(1, 41))
    assert done.stderr.count(b"limit on processes") == 1


def test_a_limit_that_leaves_no_room_ends_the_run(limited):
    done = limited(1, "--grace", "50ms", "--", "echo", input="a\n", code=1)
    assert b"leaves no room" in done.stderr


@pytest.mark.parametrize("stages", [["--each", "cat"], ["--worker", SHOUT, "--worker", SHOUT]])
def test_a_new_run_removes_the_channels_of_killed_runs_only(spawn, run, wait_for, name, stages):
    def start(*options):
        child = spawn("shmq-run", *options, *stages)
        feed(child, b"1\n")
        assert child.stdout.readline() == b"1\n"
        return child

    def left_by(child):
        return glob.glob(f"/dev/shm/shmq.run-{child.pid}-*")

    live, killed, named = start(), start(), start("--name", name)
    count = len(left_by(live))
    assert len(left_by(killed)) == count > 0
    for child in killed, named:
        child.kill()
        child.wait()
    wait_for(lambda: run("shmq-run", "--", "true") and not left_by(killed))
    assert len(left_by(live)) == len(glob.glob(f"/dev/shm/shmq.{name}.*")) == count
    finish(live, 0)
