"""A long conversation with many subagents."""

import re

import pytest

from cacheblame_collector.db.store import Store
from cacheblame_collector.maintenance.retention import prune
from cacheblame_migrations import upgrade
from tests.support.dashboard import link_to, page_text, pages_of, view_at
from tests.support.operating import talk

START = 1.7e9
PAGE = "/conversation?id=long"


def subagent(name, turns, start):
    tags = {"conversation": "long", "agent": name, "source": f"source-{name}"}
    return talk(name, turns, start=start, pace=0.01, model="claude-haiku-4-5", **tags)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """1,100 requests of the main agent, with two early misses. Then eight subagents, of which the last is busiest."""
    store = Store(tmp_path_factory.mktemp("long") / "long.db")
    upgrade(store)
    records = talk("long", 1_100, edits=(10, 20), start=START)
    for number in range(8):
        records += subagent(f"helper{number}", 30 if number == 7 else 2, START + 6_000 + number)
    yield pages_of(store, records)
    store.close()


def test_requests_have_their_true_numbers_and_any_can_be_jumped_to(client):
    assert "1 to 25 of 1,144 requests" in page_text(client, PAGE)
    text = page_text(client, f"{PAGE}&at=1,001")
    assert "1,001 to 1,025 of 1,144 requests" in text
    assert "Requests 1,001 to 1,144" in text
    back = link_to(view_at(client, "/request?id=long-700"), "long")
    assert "701 to 725 of 1,144" in page_text(client, back)


def test_the_list_of_misses_has_all_that_the_tile_counts(client):
    text = page_text(client, f"{PAGE}&only=misses")
    assert "Misses 2 " in text
    assert re.findall(r"(\d+) Nov 14, 2023, \S+ +System prompt changed", text) == ["11", "21"]


def test_each_agent_has_its_cost_and_the_busiest_their_own_charts(client):
    assert "Subagent helper7 30 requests" in page_text(client, f"{PAGE}&chart_page=3")
    cost = client.get("/api/v1/summary", params={"source": "source-helper7"}).json()["cost_usd"]
    assert re.search(rf"helper7 0 30 \S+ \${cost:.2f}", page_text(client, PAGE))
    only = page_text(client, link_to(view_at(client, PAGE), "helper7"))
    assert "1 to 25 of 30 requests" in only
    assert "Requests 1,115" not in only
    assert " 1,115 Nov 14" in only


def test_numbers_stay_true_when_retention_deletes_the_first_requests(store):
    client = pages_of(store, talk("long", 10, start=START, pace=100) + subagent("helper", 2, START + 2_000))
    while prune(store, int((START + 350) * 1e6)):
        pass
    text = page_text(client, PAGE)
    assert "retention has deleted its first 4 requests" in text
    assert re.findall(r"(\d+) Nov 14, 2023, \S+ (?!to)", text.split("Diff")[1]) == [str(n) for n in range(5, 13)]
