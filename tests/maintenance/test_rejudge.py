"""Judging stored traffic again: on request, and after an upgrade."""

import json
import time

from cacheblame_collector.alerts.evaluator import AlertEvaluator
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance import rejudge
from cacheblame_collector.maintenance.rejudge import Upgrade
from cacheblame_detector.results import DETECTOR_VERSION
from tests.support.operating import bearer, cacheblame, client_of, send, talk
from tests.support.released import ADMIN_KEY, restore
from tests.support.service import wait_for
from tests.support.stored import assert_nothing_dangles, assert_totals_equal_rows, rows


def alerts_raised(store):
    return AlertEvaluator(store, Alerting({"webhook": "unused"})).review(now_us() + 11 * 10**6)


def test_the_command_applies_a_threshold_both_ways_without_an_alert_or_a_lost_mute(store, database_url):
    client = client_of(store)
    send(client, talk("a", 4, edits=(2, 3), environment="muted") + talk("b", 4, edits=(2,), environment="firing"))
    judge_all(store)
    muted = client.get("/api/v1/incidents?environment=muted").json()["items"][0]["id"]
    client.post(f"/api/v1/incidents/{muted}/mute")
    assert alerts_raised(store) == 1

    def rejudged(*options):
        done = cacheblame("database", "rejudge", "--database", database_url, "--json", *options)
        assert json.loads(done.stdout) == {"rejudged_requests": 8, "repriced_requests": 0}
        assert alerts_raised(store) == 0
        assert_totals_equal_rows(store)
        return [(each["state"], each["findings"]) for each in client.get("/api/v1/incidents").json()["items"]]

    assert rejudged("--min-tokens", 100_000) == []
    assert rejudged() == [("muted", 2), ("open", 1)]
    send(client, talk("c", 3, edits=(2,), environment="firing", start=time.time()))
    judge_all(store)
    assert alerts_raised(store) == 1


def test_an_upgrade_keeps_links_states_and_history_and_raises_no_alert(database_url, open_store, monkeypatch):
    answers = restore(database_url)
    store = open_store(database_url)
    client = client_of(store)
    client.headers.update(bearer(ADMIN_KEY))
    found_us = max(row.found_us for row in rows(store, tables.findings))
    evaluator = AlertEvaluator(store, Alerting({"webhook": "unused"}))
    monkeypatch.setattr(rejudge, "_STEP", 40)
    Upgrade(store).step()  # and then the collector is restarted
    upgrade = Upgrade(store)
    while upgrade.step():
        evaluator.review(found_us + 60 * 10**6)

    assert {row.detector_version for row in rows(store, tables.projects)} == {DETECTOR_VERSION}
    assert [row.detector_version for row in rows(store, tables.verdicts)].count(1) == 1  # its baseline is gone
    # The release had yet to tell that the firing incidents which are resolved have recovered.
    new_alerts = client.get("/api/v1/alerts").json()["items"][: -len(answers["alerts"]["items"])]
    resolved = {each["id"] for each in client.get("/api/v1/incidents?state=resolved").json()["items"]}
    assert {(alert["event"], alert["incident_id"] in resolved) for alert in new_alerts} == {("recovered", True)}
    for old in answers["incidents"]["items"]:
        new = client.get(f"/api/v1/incidents/{old['id']}").json()
        assert new["cause"] == old["cause"]
        assert old["state"] == "open" or new["state"] == old["state"]
        assert client.get("/api/v1/findings", params={"incident_id": old["id"]}).json()["items"]
    shop = client.get("/api/v1/incidents?project=shop&environment=&cause=system_changed").json()["items"]
    assert {each["state"] for each in shop} == {"muted"}
    assert {each["source"]: each["findings"] for each in shop} == {"orders": 8, "billing": 3}  # 2 are not stored
    [tenants] = client.get("/api/v1/incidents?project=shop&cause=tools_changed").json()["items"]
    assert (tenants["title"], tenants["findings"]) == ("The tool search_* changes", 6)
    assert min(each["first_seen"] for each in shop) == answers["incidents"]["items"][0]["first_seen"]
    customers = client.get("/api/v1/breakdown?by=tag:customer&project=shop").json()["items"]
    counts = {each["value"]: (each["summary"]["requests"], each["findings"]) for each in customers}
    assert (counts["acme"], counts["zenith"]) == ((4, 3), (4, 3))
    stored = {row.id: row.findings for row in rows(store, tables.incidents) if row.findings}
    from_rollups = client.get("/api/v1/incidents?since=2020-01-01").json()["items"]
    assert {each["id"]: each["findings"] for each in from_rollups} == stored
    assert_nothing_dangles(store)


def test_a_collector_upgrades_verdicts_by_itself(start_service, tmp_path):
    restore(database := str(tmp_path / "released.db"))
    service = start_service(database=database, key=ADMIN_KEY)
    wait_for(lambda: "requests of project 'shop' again" in service.log)
    assert service.get("/api/v1/summary")["requests"] == 185
