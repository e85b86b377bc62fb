import time

import pytest

from cacheblame_collector.detection.worker import judge_all
from tests.support.dashboard import call, pages_of
from tests.support.operating import send, talk


@pytest.mark.parametrize("state", ["resolved", "muted"])
def test_undo_leaves_a_regressed_incident_exactly_as_it_was(sqlite_store, state):
    def act(**fields):
        action = {"does": "state", "project": "default", "incident": incident["id"], "fields": fields}
        return call(client, "action", action).raise_for_status().json()["response"]["toast"]["children"]

    client = pages_of(sqlite_store, talk("first", 3, edits=(2,)))
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    act(state="resolved")
    send(client, talk("again", 3, edits=(2,), start=time.time(), pace=0.001))
    judge_all(sqlite_store)
    time.sleep(0.01)  # so that its last miss is in the past
    before = client.get("/api/v1/incidents").json()
    assert before["items"][0]["state"] == "regressed"

    _, form = act(state=state)["props"]["children"]
    assert client.get("/api/v1/incidents").json()["items"][0]["state"] == state
    act(undo=form["props"]["children"][0]["props"]["value"])
    assert client.get("/api/v1/incidents").json() == before
