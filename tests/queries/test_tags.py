"""Cost by any tag, against sums of the records that were sent."""

import random
from collections import Counter

import pytest

from cacheblame_collector.db import tables
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance.deletion import delete_conversation
from cacheblame_collector.maintenance.rejudge import rejudge
from cacheblame_collector.maintenance.retention import prune
from cacheblame_detector.detector import Detector
from cacheblame_detector.results import Thresholds
from tests.support.dashboard import link_to, pages_of, view_at
from tests.support.operating import bearer, client_of, new_key, send, talk
from tests.support.stored import rows

START, DAY = 1_790_035_200, 86_400


def traffic(conversations):
    """Three days, with more customers than the 200 values that rollups keep apart for a built-in tag."""
    rng, records = random.Random(3), []
    for number in range(conversations):
        tags = {"customer": f"corp:{number % 230}", "plan": rng.choice(["free", "pro"]), "source": rng.choice("ab")}
        tags = {name: value for name, value in tags.items() if rng.random() < 0.9}
        start = START + rng.randrange(DAY if number < 260 else 3 * DAY)
        records += talk(f"talk-{number}", 2, edits=(1,) * (number % 3 == 0), start=start, **tags)
    return records


def chosen(records, since=0, until=2e9, **tags):
    return [
        each
        for each in records
        if since <= each["time"] < until and all(each["tags"].get(name, "") == value for name, value in tags.items())
    ]


def is_miss(record):
    return record["id"].endswith("-1") and not record["usage"]["cache_read_tokens"]


def split(client, name, **params):
    shares = client.get("/api/v1/breakdown", params={"by": f"tag:{name}", **params}).raise_for_status().json()["items"]
    return {each["value"]: (each["summary"]["requests"], each["findings"]) for each in shares}


def expected_split(records, name):
    counts, misses = (
        Counter(each["tags"].get(name, "") for each in some) for some in (records, filter(is_miss, records))
    )
    return {value: (count, misses[value]) for value, count in counts.items()}


def filled(store, conversations):
    client, records = client_of(store), traffic(conversations)
    send(client, records)
    judge_all(store)
    return client, records


def test_every_total_and_list_is_exact_for_any_tags_and_period(store):
    client, records = filled(store, 330)
    filters = [{"customer": "corp:6"}, {"plan": ""}, {"plan": "pro", "customer": "corp:9"}]
    filters += [{"plan": "free", "source": "a"}, {"customer": "corp:9", "conversation": "talk-9"}]
    period = {"since": START + 1_234, "until": START + 2 * DAY + 4_321}  # from rollups of both spans, and from rows
    for tags in filters:
        params = {**period, "tag": [f"{name}:{value}" for name, value in tags.items()]}
        own = chosen(records, **period, **tags)

        def items(path, params=params, **more):
            return client.get(f"/api/v1/{path}", params=params | more).raise_for_status().json()["items"]

        totals = client.get("/api/v1/summary", params=params).json()
        written = sum(each["usage"]["cache_write_tokens"] for each in own)
        assert (totals["requests"], totals["cache_write_tokens"]) == (len(own), written)
        assert totals["lost_tokens"] == 50_000 * sum(map(is_miss, own))
        assert split(client, "customer", **params) == expected_split(own, "customer")
        assert sum(slot["summary"]["requests"] for slot in items("series", zone="Asia/Kolkata")) == len(own)
        assert sum(each["findings"] for each in items("incidents")) == sum(map(is_miss, own))
        latest = sorted(own, key=lambda each: -each["time"])
        assert [each["tags"] for each in items("requests", limit=5)] == [each["tags"] for each in latest[:5]]
        assert len(items("findings", limit=1_000)) == sum(map(is_miss, own))
        if tags:
            assert {each["id"] for each in items("conversations", limit=1_000)} == {
                each["tags"]["conversation"] for each in own
            }
    assert split(client, "customer", **period) == expected_split(chosen(records, **period), "customer")
    shares = client.get("/api/v1/breakdown?by=tag:plan").json()["items"]
    whole = client.get("/api/v1/summary").json()
    assert sum(each["summary"]["cost_usd"] for each in shares) == pytest.approx(whole["cost_usd"])
    assert split(client, "conversation") == expected_split(records, "conversation")
    assert client.get("/api/v1/tags").json() == {"items": ["customer", "plan"]}


def test_totals_by_tag_follow_deletion_a_fuller_record_and_judging_again_and_outlive_retention(
    store, open_store, database_url
):
    client, records = filled(store, 30)
    delete_conversation(store, "default", "talk-0")
    records = [each for each in records if each["tags"]["conversation"] != "talk-0"]
    first, last = talk("late", 2, edits=(1,), start=START, customer="corp:late")
    for batch in ([first, last | {"usage": last["usage"] | {"output_tokens": None}}], [last]):
        send(client, batch)
        judge_all(store)
    expected = expected_split([*records, first, last], "customer")
    assert split(client, "customer") == expected
    rejudge(open_store(database_url, detector=Detector(Thresholds(tokens=10**6))))
    assert split(client, "customer") == {value: (count, 0) for value, (count, _) in expected.items()}
    rejudge(store)
    while prune(store, (START + 4 * DAY) * 10**6):
        pass
    assert (split(client, "customer"), rows(store, tables.request_tags)) == (expected, [])


def test_the_tags_page_leads_to_one_customer_s_pages(sqlite_store):
    client = pages_of(sqlite_store, talk("a", 3, edits=(1,), customer="a&b:c") + talk("b", 2, customer="other"))
    overview = link_to(view_at(client, "/tags"), "a&b:c")
    conversations = view_at(client, link_to(view_at(client, overview), "Conversations"))
    assert (bool(link_to(conversations, "a")), link_to(conversations, "b")) == (True, None)


def test_a_tag_must_be_well_formed_and_cannot_name_another_project(sqlite_store):
    client = client_of(sqlite_store)
    assert "NAME:VALUE" in client.get("/api/v1/summary?tag=acme").json()["detail"]
    assert client.get("/api/v1/summary?source=a&tag=source:b").status_code == 422
    assert client.get("/api/v1/breakdown?by=customer").status_code == 422
    ours = bearer(new_key(sqlite_store, "read", "ours"))
    assert client.get("/api/v1/summary?tag=project:theirs", headers=ours).status_code == 403
