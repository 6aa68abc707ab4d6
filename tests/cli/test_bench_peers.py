"""Every peer of the benchmark is really measured, once tools/dev full has installed them all."""
import json
import os

# No distribution packages these, so they are measured only where their modules were built.
UNPACKAGED = ["aeron", "iceoryx2"]


def test_no_contender_is_skipped(run):
    report = run("shmq-bench", "--json", "--rounds=1", "--duration=20ms", timeout=600).stdout
    modules = os.path.join(os.environ["SHMQ_BIN"], "../lib/shmq-bench")
    unbuilt = [peer for peer in UNPACKAGED if not os.path.exists(f"{modules}/{peer}.so")]
    absent = [(case["name"], contender) for case in json.loads(report)["cases"]
              for contender in case["contenders"]
              if contender["status"] != "measured" and contender["name"] not in unbuilt]
    assert absent == []
