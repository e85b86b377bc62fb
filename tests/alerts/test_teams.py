"""Alerts for a team: targets and thresholds for each project, storms, and the weekly digest."""

import json

import pytest
from sqlalchemy import event

from cacheblame_collector.alerts.delivery import deliver_next
from cacheblame_collector.alerts.digest import WEEK_US, Digests
from cacheblame_collector.alerts.evaluator import AlertEvaluator
from cacheblame_collector.alerts.settings import Alerting, ProjectAlerting
from cacheblame_collector.clock import now_us
from cacheblame_collector.detection.worker import judge_all
from tests.support.operating import Receiver, cacheblame, client_of, send, talk
from tests.support.service import wait_for

SECOND, MINUTE = 10**6, 60 * 10**6
MONDAY = 1_790_553_600  # 2026-09-28, at midnight UTC
DAY = 86_400


def feed(store, records):
    send(client_of(store), records)
    judge_all(store)


def deliver(store, alerting, moment_us):
    for target, url in alerting.destinations:
        while deliver_next(store, alerting, target, url, moment_us + SECOND):
            pass


def run(store, evaluator, alerting, later_us):
    evaluator.review(moment_us := now_us() + later_us)
    deliver(store, alerting, moment_us)


def faults(count, **options):
    """One incident for each source. The higher its number, the more it loses."""
    turns = (3 if number < count - 4 else 4 for number in range(count))
    return [
        record
        for number, length in enumerate(turns)
        for record in talk(f"talk-{number}", length, edits=range(1, length), source=f"agent-{number}", **options)
    ]


def test_a_storm_sends_its_costliest_incidents_and_sums_up_the_rest(store, receiver):
    alerting = Alerting({"webhook": receiver.url})
    evaluator, client = AlertEvaluator(store, alerting), client_of(store)
    feed(store, faults(11))
    run(store, evaluator, alerting, 11 * SECOND)
    run(store, evaluator, alerting, 22 * SECOND)
    *single, summary = receiver.accepted
    assert {alert["source"] for alert in single} == {f"agent-{number}" for number in range(7, 11)}
    assert (summary["event"], summary["title"]) == ("summary", "7 more incidents opened")
    lost_usd = client.get("/api/v1/summary").json()["lost_usd"]
    assert sum(alert["lost_usd"] for alert in receiver.accepted) == pytest.approx(lost_usd)
    assert sum(alert["summed_up"] for alert in client.get("/api/v1/alerts").json()["items"]) == 7

    for incident in client.get("/api/v1/incidents").json()["items"]:
        client.post(f"/api/v1/incidents/{incident['id']}/resolve")
    for minutes in (1, 2, 16, 40):
        run(store, evaluator, alerting, minutes * MINUTE)
    *recoveries, summary = receiver.accepted[5:]
    assert {alert["incident_id"] for alert in recoveries} == {alert["incident_id"] for alert in single}
    assert summary["title"] == "7 more incidents recovered"


def test_a_summary_counts_the_findings_without_a_price(sqlite_store, receiver):
    alerting = Alerting({"webhook": receiver.url})
    evaluator = AlertEvaluator(sqlite_store, alerting)
    feed(sqlite_store, faults(10) + talk("c", 3, edits=(1, 2), source="unpriced", model="home-made"))
    run(sqlite_store, evaluator, alerting, 11 * SECOND)
    run(sqlite_store, evaluator, alerting, 22 * SECOND)
    summary = receiver.accepted[-1]
    assert (summary["findings"], summary["unpriced_findings"]) == (14, 2)
    assert summary["details"][-1].startswith("And 2 others, with at least $")


def test_an_idle_project_costs_one_query_however_many_incidents_are_firing(sqlite_store):
    evaluator, statements = AlertEvaluator(sqlite_store, Alerting({"webhook": "unused"})), []
    feed(sqlite_store, faults(20))
    for minutes in (1, 2, 3, 31, 32):
        evaluator.review(now_us() + minutes * MINUTE)
    event.listen(sqlite_store.reader, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    evaluator.review(now_us() + 33 * MINUTE)
    assert [each.split()[-5] for each in statements if each.startswith("SELECT")] == ["projects"]


def test_a_threshold_holds_back_small_losses_but_not_unknown_ones(sqlite_store, receiver):
    alerting = Alerting({"webhook": receiver.url}, projects={"big": ProjectAlerting(min_usd=1)})
    evaluator, turns = AlertEvaluator(sqlite_store, alerting), talk("a", 9, edits=range(1, 9), project="big")
    feed(sqlite_store, turns[:4] + talk("b", 2, edits=(1,), project="small"))
    feed(sqlite_store, talk("c", 2, edits=(1,), project="big", source="unpriced", model="home-made"))
    run(sqlite_store, evaluator, alerting, 11 * SECOND)
    assert {(alert["project"], alert["source"]) for alert in receiver.accepted} == {
        ("small", None),
        ("big", "unpriced"),
    }
    feed(sqlite_store, turns[4:])
    run(sqlite_store, evaluator, alerting, 22 * SECOND)
    assert (len(receiver.accepted), receiver.accepted[-1]["findings"]) == (3, 8)


def test_each_project_has_its_own_targets_and_their_urls_stay_secret(start_service, receiver, tmp_path):
    with Receiver() as theirs:
        settings = tmp_path / "alerts.toml"
        text = f'[projects.shop]\nwebhook = "{theirs.url}"\n[projects."no alerts"]\nwebhook = ""\n'
        settings.write_text(text, encoding="utf-8-sig", newline="\r\n")
        service = start_service(
            "--alert-webhook", receiver.url, "--alert-projects", settings, "--alert-settle-seconds", 0
        )
        for project in ("no alerts", "shop", "other"):
            send(service.http, talk(project, 2, edits=(1,), project=project))
        wait_for(lambda: receiver.accepted and theirs.accepted)
        assert cacheblame("alerts", "test", "--url", service.url, "--project", "shop").exit_code == 0
    assert [(alert["project"], alert["event"]) for alert in theirs.accepted] == [("shop", "opened"), ("shop", "test")]
    assert [alert["project"] for alert in receiver.accepted] == ["other"]
    assert "Spend: $" in cacheblame("alerts", "digest", "--url", service.url, "--project", "shop").stdout
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("service.db*")).decode("latin-1")
    assert receiver.SECRET not in stored + service.log + json.dumps(service.get("/api/v1/alerts"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[projects.shop]\nslack = https://hooks.test/s3cr3t", "not valid TOML (at line 2"),
        ('[projects.shop]\nslack = "hooks.test/s3cr3t"', "project 'shop': expected an http"),
        ('[projects.shop]\nslak = "https://hooks.test/s3cr3t"', "unknown field `slak`"),
        ('[shop]\nslack = "https://hooks.test/s3cr3t"', "unknown field `shop`"),
        ("[projects.shop]\nmin_usd = -1", "min_usd"),
    ],
)
def test_a_bad_settings_file_is_refused_by_name_without_quoting_a_url(tmp_path, text, problem):
    (settings := tmp_path / "alerts.toml").write_text(text)
    result = cacheblame("serve", "--alert-projects", settings, "--port", 0, "--database", tmp_path / "unused.db")
    assert (result.exit_code, problem in result.output, "s3cr3t" in result.output) == (2, True, False)


def test_the_digest_comes_once_on_monday_with_spend_what_is_avoidable_and_what_was_fixed(store, receiver):
    start = MONDAY - 6 * DAY
    records = talk("before", 5, start=start - 5 * DAY, source="chat", release="1")
    records += talk("broken", 8, edits=range(1, 8), start=start, source="chat", release="2")
    records += talk("still", 4, edits=(2,), start=start, source="mail")
    for hour in range(1, 6):
        records += talk(f"fixed-{hour}", 5, start=start + hour * 3_600, source="chat", release="3")
    feed(store, records + talk("off", 2, start=start, project="off"))
    alerting = Alerting({"webhook": receiver.url}, projects={"off": ProjectAlerting(digest=False)})
    due_us = (MONDAY + 9 * 3_600) * SECOND
    assert Digests(store, alerting, started_us=due_us + MINUTE).send_due(due_us + 2 * MINUTE) == 0

    collectors = [Digests(store, alerting, started_us=due_us - 60 * MINUTE) for _ in range(2)]
    moments = (due_us - MINUTE, due_us, due_us + MINUTE, due_us + WEEK_US)  # the last week had no traffic
    assert [each.send_due(moment) for moment in moments for each in collectors] == [0, 0, 1, 0, 0, 0, 0, 0]
    deliver(store, alerting, due_us)
    [digest] = receiver.accepted
    week = client_of(store).get(f"/api/v1/summary?project=default&since={MONDAY - 7 * DAY}").json()
    spend, lost, avoidable, *_, fixed, still_open = digest["details"]
    assert digest["title"] == "The week from 2026-09-21 to 2026-09-27"
    assert spend.startswith(f"Spend: ${week['cost_usd']:.2f} on 37 requests, against $")
    assert lost.startswith(f"Lost to cache misses: ${week['lost_usd']:.2f}.")
    assert avoidable.startswith("Of the input bill, ")
    assert fixed.startswith("Fixed: The system prompt changes. It stopped on 2026-09-22 with release 3")
    assert still_open.startswith("Open: The system prompt changes (mail), $")
