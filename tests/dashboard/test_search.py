"""Filters, search and sorting, on both databases."""

import re

import pytest

from cacheblame_collector.queries import conversations
from tests.support.dashboard import page_text, pages_of
from tests.support.operating import talk


def listed(client, path, **params):
    return [item["id"] for item in client.get(f"/api/v1/{path}", params=params).raise_for_status().json()["items"]]


@pytest.mark.parametrize("few_requests", [1, 2_000])
def test_a_subagent_s_source_and_model_find_its_conversation(store, monkeypatch, few_requests):
    monkeypatch.setattr(conversations, "_FEW_REQUESTS", few_requests)
    scout = talk("scout", 2, pace=1, model="claude-haiku-4-5", conversation="with-scout", agent="a", source="scouting")
    client = pages_of(store, talk("with-scout", 3, source="main") + scout + talk("alone", 3, source="main"))
    for query in ("source=scouting", "model=claude-haiku-4-5"):
        text = page_text(client, f"/conversations?{query}")
        assert ("with-scout" in text, "alone" in text) == (True, False)
    assert listed(client, "conversations", source="main", model="claude-haiku-4-5") == []


def test_search_finds_every_word_that_a_row_shows_in_any_case(store):
    tags = {"project": "Бухгалтерия", "environment": "Éte-(1)", "source": "ΟΔΟΣ", "release": "100%"}
    client = pages_of(store, talk("Ärger", 3, edits=(2,), **tags) + talk("idle", 2, pace=900, project="plain"))
    (edited,) = listed(client, "incidents", cause="system_changed")
    for words in ("System prompt changed", "бухгалтерия", "éTE-(1)", "οδος", "0%", "OPEN БУХ"):
        assert listed(client, "incidents", search=words) == [edited], words
    for words in ("ärger", "бухгалтерия", "οδος sonnet", "100%"):
        assert listed(client, "conversations", search=words) == ["Ärger"], words
    assert listed(client, "incidents", search="é.e") == listed(client, "conversations", search="ä[") == []


def test_lists_are_sorted_by_the_chosen_column(store):
    talks = [talk(f"c{n}", 2 + n, edits=range(1, n + 1), start=1e9 - n * 99, environment=f"e{n}") for n in (1, 2, 3)]
    client = pages_of(store, [record for each in talks for record in each])
    for sort, order in (
        ("findings", "321"),
        ("lost_usd", "321"),
        ("first_seen", "123"),
        ("last_seen&order=asc", "321"),
    ):
        assert "".join(re.findall(r" e(\d) open", page_text(client, f"/incidents?sort={sort}"))) == order
    for sort, order in (("requests", "321"), ("cost_usd", "321"), ("last_seen", "123")):
        assert "".join(re.findall(r" c(\d) ", page_text(client, f"/conversations?sort={sort}"))) == order
