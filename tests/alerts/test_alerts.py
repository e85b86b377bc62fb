"""When alerts are raised and how they are delivered, on a clock that the tests move."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame_collector.alerts import delivery
from cacheblame_collector.alerts.delivery import deliver_next
from cacheblame_collector.alerts.evaluator import AlertEvaluator
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.clock import now_us
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.incidents.states import set_state
from cacheblame_collector.ingest.snapshots import ingest
from tests.support.operating import PROMPT_TEXT, bearer, client_of, new_key, send, talk
from tests.support.servers import unserved_socket

MINUTE = 60


class Rig:
    def __init__(self, store, receiver, target="webhook"):
        self.store, self.receiver, self.target = store, receiver, target
        self.alerting = Alerting({target: receiver.url}, service_url="https://cache.test")
        self.client = client_of(store, alerting=self.alerting)
        self.watch = AlertEvaluator(store, self.alerting)

    def feed(self, records):
        send(self.client, records)
        judge_all(self.store)

    def after(self, seconds):
        """Runs the workers that long from now, and returns the events received so far."""
        moment = now_us() + seconds * 10**6
        self.watch.review(moment)
        while deliver_next(self.store, self.alerting, self.target, self.receiver.url, moment + 10**5):
            pass
        return self.receiver.events if self.target == "webhook" else None

    @property
    def incident(self):
        (incident,) = self.client.get("/api/v1/incidents").json()["items"]
        return incident

    def set_state(self, state):
        set_state(self.store, "default", self.incident["id"], state)

    def deliveries(self):
        return [each for alert in self.client.get("/api/v1/alerts").json()["items"] for each in alert["deliveries"]]


@pytest.fixture
def rig(sqlite_store, receiver):
    return Rig(sqlite_store, receiver)


def test_an_incident_alerts_once_as_it_opens_recovers_and_regresses(store, receiver):
    rig, turns = Rig(store, receiver), talk("a", 30, edits=(2, 3, 4, 20), environment="production")
    rig.feed(turns[:4])
    assert rig.after(0) == []
    assert rig.after(11) == ["opened"]
    rig.feed(turns[4:20])
    assert rig.after(29 * MINUTE) == ["opened"]
    assert rig.after(31 * MINUTE) == ["opened", "recovered"]
    assert rig.after(40 * MINUTE) == ["opened", "recovered"]
    rig.feed(turns[20:22])
    assert rig.after(41 * MINUTE) == rig.after(42 * MINUTE) == ["opened", "recovered", "regressed"]
    assert [alert["findings"] for alert in receiver.accepted] == [2, 3, 1]
    assert len({alert["id"] for alert in receiver.accepted}) == 3
    assert PROMPT_TEXT not in json.dumps(receiver.accepted)


def test_an_alert_gives_the_cause_the_pace_and_a_link(rig):
    rig.feed(talk("a", 7, edits=range(1, 7), pace=100))  # six findings, at a pace of 36 an hour
    rig.after(11)
    (alert,), incident = rig.receiver.accepted, rig.incident
    assert (alert["cause"], alert["title"]) == ("system_changed", incident["title"])
    assert alert["lost_usd"] == pytest.approx(incident["lost_usd"])
    assert alert["usd_per_hour"] == pytest.approx(6 * incident["lost_usd"])
    assert alert["link"] == f"https://cache.test/incidents/{incident['id']}?project=default"


def test_an_unknown_price_is_not_called_zero(rig):
    rig.feed(talk("a", 3, edits=(1, 2), model="home-made"))
    rig.after(11)
    assert [(alert["lost_usd"], alert["usd_per_hour"]) for alert in rig.receiver.accepted] == [(None, None)]


def test_an_idle_application_has_not_recovered(rig):
    rig.feed(talk("a", 4, edits=(2,)))
    assert rig.after(11) == rig.after(600 * MINUTE) == ["opened"]


@pytest.mark.parametrize("others", [{"environment": "staging"}, {"environment": "production", "source": "other"}])
def test_healthy_traffic_of_another_workload_is_no_recovery(rig, others):
    rig.feed(talk("a", 3, edits=(2,), environment="production", start=time.time() - 600))
    rig.feed(talk("b", 30, **others))
    assert rig.after(11) == rig.after(60 * MINUTE) == ["opened"]
    rig.feed(talk("c", 6, environment="production"))
    assert rig.after(61 * MINUTE) == ["opened", "recovered"]


def test_a_regression_names_the_release_that_brought_it_back(rig):
    rig.feed(talk("a", 9, edits=(2,), release="1.0", start=time.time() - 300))
    assert rig.after(11) + rig.after(31 * MINUTE) == ["opened", "opened", "recovered"]
    rig.feed(talk("b", 3, edits=(2,), release="1.2"))
    rig.after(32 * MINUTE)
    assert [alert["release"] for alert in rig.receiver.accepted] == ["1.0", "1.0", "1.2"]
    assert rig.receiver.accepted[-1]["details"][0].endswith("with release 1.2.")


def test_resolving_recovers_and_a_later_finding_regresses(rig):
    rig.feed(talk("a", 3, edits=(2,)))
    rig.after(11)
    rig.set_state("resolved")
    assert rig.after(12) == rig.after(13) == ["opened", "recovered"]
    rig.feed(talk("b", 3, edits=(2,), start=time.time()))
    assert rig.after(30) == ["opened", "recovered", "regressed"]


def test_a_regression_is_told_even_if_its_resolving_went_unseen(rig):
    rig.feed(talk("a", 3, edits=(2,)))
    rig.after(11)
    rig.set_state("resolved")
    rig.feed(talk("b", 3, edits=(2,), start=time.time()))
    assert rig.after(30) == rig.after(31) == ["opened", "regressed"]


def test_a_finding_withdrawn_while_it_settles_raises_nothing(rig):
    first, second, third = talk("a", 3, edits=(2,))
    second["dimensions"] = third["dimensions"]  # so the edit came earlier, and cost nothing
    rig.feed([first, third])
    assert rig.incident["cause"] == "system_changed"
    assert rig.after(0) == []
    rig.feed([second])
    assert rig.after(60) == []


def test_a_fuller_record_of_the_same_miss_is_no_recovery(rig):
    *turns, last = talk("a", 3, edits=(2,))
    rig.feed([*turns, last | {"usage": last["usage"] | {"output_tokens": None}}])
    assert rig.after(11) == ["opened"]
    assert send(rig.client, [last])["accepted"] == 1
    assert rig.after(12) == ["opened"]
    judge_all(rig.store)
    assert rig.after(30) == ["opened"]


def test_a_finding_from_the_future_does_not_silence_its_incident(rig):
    rig.feed(talk("ahead", 3, edits=(2,), start=5e9))
    assert rig.after(11) == []
    rig.feed(talk("a", 9, edits=(2,)))
    assert rig.after(12) == ["opened"]
    assert rig.after(31 * MINUTE) == ["opened", "recovered"]


def test_a_muted_incident_is_silent(rig):
    rig.feed(talk("a", 12, edits=(2,)))
    rig.set_state("muted")
    rig.feed(talk("b", 12, edits=(2,)))
    assert rig.after(11) == rig.after(60 * MINUTE) == []


def test_imported_history_is_silent_but_its_incident_can_still_alert(rig):
    history = [
        read_plain(json.dumps(record).encode(), "prompts", default_time_us=0) for record in talk("a", 4, edits=(2,))
    ]
    ingest(rig.store, [msgspec.structs.replace(snapshot, imported=True) for snapshot in history])
    judge_all(rig.store)
    assert rig.incident["findings"] == 1
    assert rig.after(11) == []
    rig.feed(talk("b", 3, edits=(2,)))
    assert rig.after(11) == ["opened"]
    assert rig.receiver.accepted[0]["findings"] == 1


def test_turning_alerts_on_does_not_announce_old_incidents(rig):
    rig.feed(talk("a", 3, edits=(2,)))
    assert rig.after(25 * 60 * MINUTE) == []


def test_expiries_alert_only_when_they_are_many_and_go_on(rig):
    start = time.time() - 3_000
    for number in range(12):
        rig.feed(talk(f"burst-{number}", 2, start=start + number, pace=400))
    assert (rig.incident["cause"], rig.incident["findings"]) == ("expired", 12)
    assert rig.after(11) == []
    rig.feed(talk("later", 2, start=start + 1_000, pace=400))
    assert rig.after(11) == ["opened"]


def test_a_trickle_of_expiries_never_alerts(rig):
    rig.feed(talk("slow", 30, pace=600))
    assert (rig.incident["cause"], rig.incident["findings"]) == ("expired", 29)
    assert rig.after(11) == []


def test_several_collectors_send_one_alert(store, database_url, open_store, receiver):
    rigs = [Rig(store, receiver), *(Rig(open_store(database_url), receiver) for _ in range(3))]
    rigs[0].feed([record for number in range(10) for record in talk(f"t{number}", 2, edits=(1,), project=f"p{number}")])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda rig: rig.after(11), rigs))
    rigs[0].after(12)
    assert sorted(alert["project"] for alert in receiver.accepted) == [f"p{number}" for number in range(10)]


def test_a_failed_delivery_is_retried_later_and_in_order(rig):
    rig.receiver.status = 500
    rig.feed(talk("a", 3, edits=(2,)))
    rig.after(11)
    rig.set_state("resolved")
    rig.after(12)
    assert [alert["event"] for alert in rig.receiver.refused] == ["opened"]
    assert [(each["state"], each["error"]) for each in rig.deliveries()] == [
        ("pending", None),
        ("pending", "answered 500"),
    ]
    rig.receiver.status = 200
    assert rig.after(14) == ["opened", "recovered"]
    assert rig.receiver.accepted[0] == rig.receiver.refused[0]
    assert [(each["state"], each["attempts"]) for each in rig.deliveries()] == [("delivered", 1), ("delivered", 2)]


def test_a_delivery_is_given_up_after_a_day(rig):
    rig.receiver.status = 404
    rig.feed(talk("a", 3, edits=(2,)))
    for hours in (1, 26, 27):
        rig.after(hours * 60 * MINUTE)
    assert [(each["state"], each["attempts"]) for each in rig.deliveries()] == [("failed", 2)]


def test_a_delivery_cut_short_by_a_crash_is_made_again(rig, monkeypatch):
    rig.feed(talk("a", 3, edits=(2,)))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(delivery, "_send", lambda *_: sys.exit())
        rig.after(11)
    assert rig.after(12) == []
    assert rig.after(40) == ["opened"]


def test_names_stay_text_in_slack(sqlite_store, receiver):
    rig, name = Rig(sqlite_store, receiver, "slack"), "<!channel> *a* <https://other.test|b> :x: &|>"
    rig.feed(talk("a", 3, edits=(2,), project=name, environment=name))
    rig.after(11)
    (message,) = receiver.accepted
    _, facts, link = (block["text"] for block in message["blocks"])
    assert (facts["type"], facts["emoji"], message["mrkdwn"]) == ("plain_text", False, False)
    assert name in facts["text"]
    assert " an hour" in facts["text"]
    assert "<" not in message["text"]
    assert [link["text"].count(mark) for mark in "<|>*"] == [1, 1, 1, 0]
    assert PROMPT_TEXT not in json.dumps(message)


def test_a_test_alert_reports_each_target_and_never_its_url(sqlite_store, receiver):
    held, dead = unserved_socket(hanging=False)
    with held:
        alerting = Alerting({"webhook": receiver.url, "slack": f"{dead}/{receiver.SECRET}"})
        client = client_of(sqlite_store, alerting=alerting)
        answer = client.post("/api/v1/alerts/test")
    assert [each["state"] for each in answer.json()["deliveries"]] == ["delivered", "failed"]
    assert "cannot connect" in answer.text
    assert receiver.events == ["test"]
    assert receiver.SECRET not in answer.text + client.get("/api/v1/alerts").text + repr(alerting)
    assert "--alert-webhook" in client_of(sqlite_store).post("/api/v1/alerts/test").json()["detail"]


def test_the_log_is_paged_and_scoped(store, receiver):
    rig = Rig(store, receiver)
    rig.feed([record for name in "abc" for record in talk(name, 2, edits=(1,), project=name)])
    rig.after(11)
    first = rig.client.get("/api/v1/alerts", params={"limit": 2}).json()
    rest = rig.client.get("/api/v1/alerts", params={"limit": 2, "cursor": first["next"]}).json()
    assert sorted(alert["project"] for alert in first["items"] + rest["items"]) == ["a", "b", "c"]
    assert rest["next"] is None
    scoped = rig.client.get("/api/v1/alerts", headers=bearer(new_key(store, "read", "b"))).json()
    assert [alert["project"] for alert in scoped["items"]] == ["b"]
