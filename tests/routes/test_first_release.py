"""The `incidents` command of version 0.1.0 keeps working."""

import msgspec
import pytest

from cacheblame.transport.http import USER_AGENT
from cacheblame_collector.detection.worker import judge_all
from tests.support.dashboard import conversation, pages_of
from tests.support.operating import talk


@pytest.mark.parametrize(
    ("sender", "billed_as", "names"),
    [
        ("cacheblame", "cache_creation_input_tokens", ("unexplained", "unknown")),
        ("cacheblame", "input_tokens", ("marker_missing", "app")),
        (USER_AGENT, "cache_creation_input_tokens", ("provider_miss", "provider")),
        (USER_AGENT, "input_tokens", ("marker_ignored", "app")),
    ],
)
def test_a_miss_has_names_that_the_command_knows(sqlite_store, sender, billed_as, names):
    calls = list(map(msgspec.json.decode, conversation("evicted", [{}] * 3, hours_ago=1).splitlines()))
    usage = calls[-1]["response"]["usage"]
    usage[billed_as] += usage["cache_read_input_tokens"]
    usage["cache_read_input_tokens"] = 0
    client = pages_of(sqlite_store, [])
    client.post("/api/v1/exchanges", json=calls).raise_for_status()
    judge_all(sqlite_store)
    client.headers["User-Agent"] = sender
    (listed,) = client.get("/api/v1/incidents").json()["items"]
    shown = client.get(f"/api/v1/incidents/{listed['id']}").json()
    assert {(each["cause"], each["owner"]) for each in (listed, shown, shown["latest"])} == {names}


@pytest.mark.parametrize(("sender", "status"), [("cacheblame", 200), (USER_AGENT, 422)])
def test_only_that_command_may_send_a_limit_for_one_incident(sqlite_store, sender, status):
    client = pages_of(sqlite_store, talk("a", 2, edits=(1,)))
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    answer = client.get(f"/api/v1/incidents/{incident['id']}?limit=100", headers={"User-Agent": sender})
    assert answer.status_code == status
