"""The example service and alert rules, from real channels through "promtool test rules"."""
import json
import re
import shlex
import time

import pytest
from metrics import ALERTS, DOCS, needs_promtool, parse, samples

pytestmark = needs_promtool


def assert_fires(run, folder, history, expected):
    """Gives promtool a scrape for each minute, and checks what fires at the last. Each was
    collected in its own minute, or "age" minutes before."""
    clock = "shmq_collected_timestamp_seconds"
    history = [{**scrape, clock: 60 * (minute - scrape.get("age", 0))} if scrape else {}
               for minute, scrape in enumerate(history)]
    series = [dict(series=key, values=" ".join(str(each.get(key, "stale")) for each in history))
              for key in {key for scrape in history for key in scrape} - {"age"}]
    query = dict(expr='group by (alertname) (ALERTS{alertstate="firing"})',
                 eval_time=f"{len(history) - 1}m",
                 exp_samples=[dict(labels=f'{{alertname="Shmq{alert}"}}', value=1)
                              for alert in expected])
    test = dict(interval="1m", input_series=series, promql_expr_test=[query])
    (folder / "test.yml").write_text(json.dumps(dict(rule_files=[str(ALERTS)], tests=[test])))
    run("promtool", "test", "rules", folder / "test.yml")


@pytest.fixture
def collect(run, own_directory, tmp_path):
    """Runs the shipped service's command, and returns the samples in its file."""
    unit = (DOCS / "examples/shmq-metrics.service").read_text().replace("$$", "$")
    [variable], [command] = (re.findall(f"^{key}=(.*)", unit, re.M)
                             for key in ("Environment", "ExecStart"))

    def scrape():
        run("env", *shlex.split(variable), *shlex.split(command), cwd=tmp_path)
        return parse((tmp_path / "shmq.prom").read_text())

    return scrape


def test_the_rules_fire_on_real_metrics(run, troubled, tmp_path):
    assert_fires(run, tmp_path, [samples(run, troubled)] * 6, ["NoReaders", "DeadLetters"])


def test_the_service_and_the_rules_notice_a_missing_channel(run, collect, tmp_path):
    assert_fires(run, tmp_path, [collect()] * 4, ["ChannelBroken"])
    for channel in ("jobs", "other"):
        run("shmq-create", channel)
    both = [collect()] * 4
    assert_fires(run, tmp_path, both, [])
    run("shmq-rm", "other")
    assert_fires(run, tmp_path, both + [collect()] * 4, ["ChannelVanished"])


def test_a_finished_or_temporary_channel_may_vanish(run, spawn, collect, tmp_path, wait_for):
    for channel in ("jobs", "finished"):
        run("shmq-create", channel)
    run("shmq-complete", "finished")
    pipeline = spawn("shmq-run", "--each", "cat")
    before = wait_for(lambda: (found := collect()) and "run-" in str(found) and found)
    pipeline.communicate()
    run("shmq-rm", "finished")
    assert_fires(run, tmp_path, [before] * 4 + [collect()] * 4, [])


def test_the_rules_notice_metrics_that_are_stale_or_gone(run, collect, tmp_path):
    run("shmq-create", "jobs")
    healthy = collect()
    assert abs(int(healthy["shmq_collected_timestamp_seconds"]) - time.time()) < 60
    assert_fires(run, tmp_path, [{**healthy, "age": age} for age in range(5)], ["MetricsStale"])
    assert_fires(run, tmp_path, [healthy] * 3 + [{}] * 5, ["MetricsAbsent"])


@pytest.mark.parametrize("metric, value, alert", [
    ("troubled_participants", 1, "Trouble"), ("oldest_queued_seconds", 301, "BackedUp"),
    ("oldest_lease_seconds", 601, "ReaderStuck"), ("crashes_total", 1, "Crashes"),
    ("dropped_total", 1, "Dropping"), ("damaged_slots", 1, "ChannelBroken")])
def test_each_other_rule_follows_its_metric(run, collect, tmp_path, metric, value, alert):
    run("shmq-create", "jobs")
    healthy, key = collect(), f'shmq_{metric}{{channel="jobs"}}'
    assert key in healthy
    assert_fires(run, tmp_path, [healthy] * 3 + [{**healthy, key: value}] * 4, [alert])


def test_the_rules_for_streams_fire(run, collect, tmp_path):
    run("shmq-create", "jobs")
    run("shmq-stream", "subscribe", "full", "away", "--create", "--memory", "4k")
    run("shmq-stream", "send", "full", "--timeout", 0, input="x" * 99 + "\n" * 9999, code=3)
    run("shmq-stream", "create", "broken")
    run("shmq-stream", "complete", "broken", "--error", "oops")
    assert_fires(run, tmp_path, [collect()] * 4, ["StreamBroken", "StreamHeldBack"])
