"""/api/v1/status and /metrics."""

import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.monitoring import metrics
from cacheblame_collector.monitoring.outcomes import MAX_REASONS
from cacheblame_detector.detector import Detector
from tests.support.operating import PROMPT_TEXT, bearer, client_of, new_key, send, talk


def scrape(client, **options):
    text = client.get("/metrics", **options).raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {
        (one.name.removeprefix("cacheblame_"), *dict(sorted(one.labels.items())).values()): one.value for one in samples
    }


def counts(shortfalls):
    return {(each["project"], each["reason"]): each["count"] for each in shortfalls}


def test_the_hit_rate_leaves_out_requests_that_do_not_report_their_reads(store):
    client, silent = client_of(store), {"id": "silent", "usage": {"input_tokens": 900_000, "output_tokens": 5}}
    send(client, [*talk("a", 2), silent])
    values = scrape(client)
    assert values["hit_rate", "default"] == values["recent_hit_rate", "default"] == pytest.approx(50_000 / 100_120)


def test_metrics_agree_with_the_summary(store):
    client, project = client_of(store), 'sup"port\n\\'
    send(client, talk("a", 5, edits=(3,), project=project))
    waiting = scrape(client)
    assert waiting["pending_requests", project] == 5
    assert waiting["ingest_lag_seconds", project] > 0
    judge_all(store)
    client.post("/api/v1/snapshots", content=b"[")
    summary, values = client.get("/api/v1/summary").json(), scrape(client)
    assert values["requests_total", project] == 5
    assert values["hit_rate", project] == values["recent_hit_rate", project] == pytest.approx(summary["hit_rate"])
    assert values["cost_usd", project] == pytest.approx(summary["cost_usd"])
    for kind in ("input", "cache_read", "cache_write", "output"):
        assert values["tokens_total", kind, project] == summary[f"{kind}_tokens"]
    assert values["lost_tokens", "system_changed", project] == summary["lost_tokens"] > 0
    assert values["lost_usd", "system_changed", project] == pytest.approx(summary["lost_usd"])
    assert values["incidents", project, "open"] == 1
    assert values["pending_requests", project] == values["ingest_lag_seconds", project] == 0
    assert values["refusals_total", "unreadable"] == 1


def test_project_labels_are_bounded_and_totals_still_add_up(sqlite_store, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PROJECTS", 2)
    client = client_of(sqlite_store)
    send(client, [record for size in range(1, 6) for record in talk(f"t{size}", size, project=f"p{size}")])
    requests = {labels[1]: value for labels, value in scrape(client).items() if labels[0] == "requests_total"}
    assert requests == {"p5": 5, "p4": 4, "(other)": 6}


def test_the_manual_lists_exactly_the_metrics_there_are(sqlite_store):
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    served = re.findall(r"# TYPE (\S+)", client_of(sqlite_store).get("/metrics").text)
    assert set(served) == set(re.findall(r"`(cacheblame_\w+)`", manual))


def test_status_tells_a_sender_what_was_seen_dropped_and_rejected(store):
    client, records = client_of(store), talk("a", 3, start=1_800_000_000)
    client.headers.update(bearer(new_key(store, "ingest", "ours")))
    records[1]["usage"]["input_tokens"] = -1
    for _ in range(2):
        client.post("/api/v1/snapshots", json=records)
        client.post("/api/v1/drops", json={"project": "theirs", "counts": {"queue_full": 4, "refused": 0}})
    client.post("/api/v1/snapshots", json=records[1:2])
    status = client.get("/api/v1/status").json()
    assert (status["role"], status["project"], status["content"]) == ("ingest", "ours", "prompts")
    assert (status["requests"], status["pending"], status["last_seen"]) == (2, 2, "2027-01-15T08:00:10Z")
    assert counts(status["dropped"]) == {("ours", "queue_full"): 8}
    ((_, reason), count), *others = counts(status["rejected"]).items()
    assert ("input_tokens" in reason, count, others) == (True, 3, [])
    values = scrape(client, headers=bearer(new_key(store, "read", "ours")))
    assert (values["dropped_records_total", "ours"], values["rejected_records_total", "ours"]) == (8, 3)
    assert {labels[-1] for labels in values} == {"ours"}


def test_senders_cannot_grow_the_reasons_without_bound(sqlite_store):
    client = client_of(sqlite_store)
    for batch in range(3):
        reasons = {f"reason-{batch}-{number}": 1 for number in range(MAX_REASONS)}
        client.post("/api/v1/drops", json={"counts": reasons}).raise_for_status()
    dropped = counts(client.get("/api/v1/status").json()["dropped"])
    assert (len(dropped), sum(dropped.values())) == (MAX_REASONS + 1, 3 * MAX_REASONS)
    assert "counts" in client.post("/api/v1/drops", json={"counts": {"full": -1}}).json()["detail"]


def test_a_request_that_the_detector_fails_on_is_counted_without_quoting_it(open_store, tmp_path):
    class Choking(Detector):
        def judge(self, snapshot, *arguments, **options):
            if snapshot.id == "a-1":
                raise KeyError(PROMPT_TEXT)
            return super().judge(snapshot, *arguments, **options)

    store = open_store(tmp_path / "choking.db", detector=Choking())
    client = client_of(store)
    send(client, talk("a", 5, edits=(4,)))
    judge_all(store)
    status = client.get("/api/v1/status")
    assert [(each["count"], "KeyError" in each["reason"]) for each in status.json()["set_aside"]] == [(1, True)]
    assert PROMPT_TEXT not in status.text
    assert scrape(client)["set_aside_requests", "default"] == 1
    assert [finding["request_id"] for finding in client.get("/api/v1/findings").json()["items"]] == ["a-4"]
