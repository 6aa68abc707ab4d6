"""Every peer of the benchmark is really measured, once tools/dev full has installed them all."""
import json


def test_no_contender_is_skipped(run):
    report = run("shmq-bench", "--json", "--rounds=1", "--duration=20ms", timeout=280).stdout
    absent = [(case["name"], contender) for case in json.loads(report)["cases"]
              for contender in case["contenders"] if contender["status"] != "measured"]
    assert absent == []
