"""shmq-bench runs, checks its bytes, reports truly and cleans up. Nothing here depends on speed."""
import contextlib
import glob
import json
import mmap
import os
import re
import shutil
import signal
import statistics
import struct
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

REPORT = Path(__file__).parents[2] / "tools/bench/report.py"
QUICK = ("--rounds", "1", "--duration", "5ms")


@pytest.fixture
def bench(run):
    def measure(*arguments, **options):
        return json.loads(run("shmq-bench", "--json", *arguments, timeout=600, **options).stdout)

    return measure


@pytest.fixture
def fake_cat(tmp_path):
    """An environment in which the lines case runs this script in place of cat."""

    def install(script):
        (tmp_path / "cat").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "cat").chmod(0o755)
        return {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return install


def by_name(items):
    return {item["name"]: item for item in items}


def judged(contender, target):
    """The median that the target looked at."""
    return contender.get(target["placement"], contender)["median"]


def session_members(session):
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            members += [pid] if os.getsid(pid) == session else []
    return members


def files_of(trial):
    return glob.glob(f"/dev/shm/*{trial}*") + glob.glob(f"/tmp/{trial}*")


def mappings(session):
    text = ""
    for pid in session_members(session):
        with contextlib.suppress(OSError):
            text += Path(f"/proc/{pid}/maps").read_text()
    return text


def is_mapped(session, path):
    """A channel's mapping may not show its name, so this goes by the inode."""
    try:
        inode = f" {os.stat(path).st_ino} "
        return any(inode in line and "/dev/shm/" in line for line in mappings(session).splitlines())
    except OSError:
        return False


def channels_of(session):
    return [path for path in glob.glob("/dev/shm/shmq.shmq-bench-*") if is_mapped(session, path)]


def test_every_case_runs_and_the_report_draws_it(bench, run, tmp_path):
    report = bench(*QUICK)
    listed = run("shmq-bench", "--list").stdout.decode().splitlines()
    assert list(by_name(report["cases"])) == [line.split()[0] for line in listed[::2]]
    for case in report["cases"]:
        ours = case["contenders"][0]
        assert ours["status"] == "measured" or re.search("/dev/shm|Python", ours["reason"]), ours
        for contender in case["contenders"]:
            assert contender["status"] in ("measured", "skipped"), contender

    (tmp_path / "results.json").write_text(json.dumps(report))
    page, chart = tmp_path / "page.md", tmp_path / "chart.svg"
    page.write_text("above\n<!-- results -->\nstale\n<!-- end of results -->\nbelow\n")
    readme = Path(shutil.copy(page, tmp_path / "readme.md"))
    run(sys.executable, REPORT, tmp_path / "results.json", "--chart", chart, "--page", page,
        "--readme", readme)
    rows = [row for row in readme.read_text("utf-8").splitlines() if re.match(r"\| \w", row)]
    assert len(rows) == 8 and all("**" in row for row in rows)
    text = page.read_text("utf-8")
    assert text.startswith("above\n") and text.endswith("below\n") and "stale" not in text
    assert all(case["title"] in text.replace("\\|", "|") for case in report["cases"])
    assert "textbook" in ElementTree.parse(chart).getroot().itertext()


def test_medians_and_verdicts_follow_from_the_samples(bench):
    case, = bench("64b", "--peers", "textbook,pipe", "-r", "4", "-d", "5ms")["cases"]
    contenders = by_name(case["contenders"])
    assert list(contenders) == ["shmq", "textbook", "pipe"]
    for contender in contenders.values():
        samples = contender["samples"]
        assert len(samples) == 4 and min(samples) > 0
        assert (contender["min"], contender["max"]) == (min(samples), max(samples))
        assert contender["median"] == pytest.approx(statistics.median(samples), rel=1e-4)

    without_peers, textbook = case["targets"]
    assert (without_peers["verdict"], without_peers["value"]) == ("undecided", None)
    ratio = judged(contenders["shmq"], textbook) / judged(contenders["textbook"], textbook)
    assert textbook["value"] == pytest.approx(ratio, rel=1e-4)
    assert textbook["verdict"] == ("met" if textbook["value"] >= 5 else "missed")


def test_a_ratio_compares_samples_from_one_placement_of_the_cores(bench):
    case, = bench("round-trip", "--peers", "bare", "-r", "9", "-d", "2ms")["cases"]
    for contender in case["contenders"]:
        placed = list(zip(contender["samples"], contender["placements"], strict=True))
        assert set(contender["placements"]) <= {"near", "far", "unknown"}
        for placement in "near", "far":
            samples = [sample for sample, where in placed if where == placement]
            assert contender.get(placement, {}).get("samples", []) == samples

    target, = case["targets"]
    fewest = {placement: min(c["placements"].count(placement) for c in case["contenders"])
              for placement in ("near", "far")}
    best = max(fewest, key=fewest.get)
    assert target["placement"] == (best if fewest[best] >= 3 else None)
    ours, bare = (judged(contender, target) for contender in case["contenders"])
    assert target["value"] == pytest.approx(ours / bare, rel=1e-4)


def test_on_one_core_the_placement_is_unknown(run):
    core = str(min(os.sched_getaffinity(0)))
    output = run("taskset", "-c", core, "shmq-bench", "64b", "-p", "pipe", "--json", *QUICK).stdout
    for contender in json.loads(output)["cases"][0]["contenders"]:
        assert contender["placements"] == ["unknown"]


def test_a_target_is_not_met_against_only_some_of_its_peers(bench):
    case, = bench("4to4", "--peers", "socket,pipe", *QUICK)["cases"]
    target = case["targets"][0]
    assert target["baseline"] == max(case["contenders"][1:], key=lambda c: c["median"])["name"]
    assert target["verdict"] in ("missed", "undecided")


def test_a_baseline_is_another_library_and_has_a_target(bench, spawn, wait_for, tmp_path):
    other = shutil.copy(Path(os.environ["SHMQ_BIN"], "../lib/libshmq.so"), tmp_path)
    options = "--baseline", other, "--peers", "baseline"
    rate, time, lines = bench("64b", "round-trip", "lines", *options, *QUICK)["cases"]
    assert list(by_name(lines["contenders"])) == ["shmq"]
    if "ASan" in rate["contenders"][1].get("reason", ""):
        pytest.skip(rate["contenders"][1]["reason"])
    for case, goal in (rate, ("at least", 0.95)), (time, ("at most", 1.05)):
        ours, theirs = case["contenders"]
        target = case["targets"][-1]
        assert (target["comparison"], target["bound"]) == goal
        assert target["value"] == pytest.approx(ours["median"] / theirs["median"], rel=1e-4)

    child = spawn("shmq-bench", "64b", *options, "-r", "1000", "-d", "50ms")
    wait_for(lambda: other in mappings(child.pid))
    os.killpg(child.pid, signal.SIGTERM)
    child.wait(60)


def test_a_baseline_that_is_no_library_is_not_measured(bench):
    case, = bench("64b", "--baseline", __file__, "-p", "baseline", *QUICK, code=None)["cases"]
    assert re.search("invalid ELF header|ASan", case["contenders"][1]["reason"])
    assert case["targets"][-1]["verdict"] == "undecided"


def test_depth_is_the_same_for_all(bench):
    case, = bench("4k", "--peers", "textbook,bare", "--depth", "16", *QUICK)["cases"]
    assert [c["details"]["depth"]["median"] for c in case["contenders"]] == [16, 16, 16]


def test_the_table_gives_each_ratio_and_its_target(run):
    text = run("shmq-bench", "one-core", *QUICK).stdout.decode()
    assert "x pipe, target at most 1.5x pipe" in text and "p99.9_ns" in text


def test_wrong_output_fails_the_run(bench, fake_cat):
    case, = bench("lines", *QUICK, env=fake_cat("exec tr a b"), code=1)["cases"]
    assert "not those that went in" in by_name(case["contenders"])["cat"]["reason"]
    assert case["targets"][0]["verdict"] == "undecided"


def damage_payloads(memory):
    """Changes a byte here and there, in lines that hold one word eight times as a payload's do."""
    for at in range(4096, len(memory) - 128, 1 << 16):
        word, following = struct.unpack_from("=Q56xQ", memory, at)
        if following == word + 1 and memory[at:at + 64] == struct.pack("=Q", word) * 8:
            memory[at + 63] ^= 1


def test_a_damaged_message_fails_the_run(spawn, wait_for):
    child = spawn("shmq-bench", "1m", "--peers", "mq", "-r", "1", "-d", "50s", "--json")
    segment, = wait_for(lambda: channels_of(child.pid))
    with open(segment, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        wait_for(lambda: damage_payloads(memory) or child.poll() is not None)
    assert child.returncode == 1
    shmq, = json.loads(child.stdout.read())["cases"][0]["contenders"]
    assert "wrong bytes" in shmq["reason"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(spawn, wait_for, number):
    child = spawn("shmq-bench", "4to4", "-d", "50s")
    segment, = wait_for(lambda: channels_of(child.pid))
    trial = segment.removeprefix("/dev/shm/shmq.").removesuffix("-flow")
    assert len(files_of(trial)) == 2
    os.killpg(child.pid, number)
    assert child.wait(60) == 128 + number
    assert not session_members(child.pid) and not files_of(trial)


def test_without_its_modules_it_skips_those_peers(run, tmp_path):
    program = shutil.copy(shutil.which("shmq-bench"), tmp_path)
    case, = json.loads(run(program, "batch", "--json", *QUICK).stdout)["cases"]
    skipped = {c["name"] for c in case["contenders"] if c["status"] == "skipped"}
    assert skipped == {"boost", "zeromq", "iceoryx"}


def test_it_calls_the_shared_library(run):
    symbols = run("nm", "--dynamic", "--undefined-only", shutil.which("shmq-bench")).stdout
    assert b" shmq_send@" in symbols


@pytest.mark.parametrize("arguments, cause", [
    (["nothing"], b'no case "nothing"'),
    (["--peers", "pipe,pip"], b'no peer "pip"'),
    (["--baseline", "nothing.so"], b'baseline "nothing.so": No such file'),
    (["--rounds", "0"], b"--rounds"),
    (["--duration", "soon"], b"--duration"),
])
def test_bad_usage_is_named(run, arguments, cause):
    assert cause in run("shmq-bench", *arguments, code=2).stderr
