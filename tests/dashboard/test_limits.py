"""Two admins with the limits form open."""

import json

import pytest

from tests.support.dashboard import call, pages_of

SEEN = {"tool_result": 50_000, "message": 200_000, "tools": {"search": 5_000}}
FORM = {"tool_result": "50,000", "message": "200,000", "tool-search": "search", "size-search": "5,000"}


@pytest.fixture
def client(sqlite_store):
    client = pages_of(sqlite_store, [])
    client.put("/api/v1/limits", json=SEEN).raise_for_status()
    return client


def save(client, edits):
    action = {"does": "limits", "project": "default", "fields": FORM | edits, "seen": json.dumps(SEEN)}
    return call(client, "action", action).raise_for_status().text


def test_edits_to_different_limits_are_both_kept(client):
    save(client, {"tool_result": "30,000", "tool-": "fetch", "size-": "700"})
    assert "Limits saved" in save(client, {"message": "90,000", "tool-search": "", "size-search": ""})
    limits = client.get("/api/v1/limits").json()
    assert (limits["tool_result"], limits["message"], limits["tools"]) == (30_000, 90_000, {"fetch": 700})


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"tool_result": "30,000"}, {"tool_result": "10"}, "set One tool result to 30,000"),
        ({"tool-search": "", "size-search": ""}, {"size-search": "10"}, "removed the limit of search"),
        ({"size-search": "10"}, {"tool-search": "", "size-search": ""}, "set the limit of search to 10"),
    ],
)
def test_the_second_edit_to_one_limit_is_refused_with_the_first(client, first, second, words):
    save(client, first)
    stored = client.get("/api/v1/limits").json()
    assert words in save(client, second | {"message": "1"})
    assert client.get("/api/v1/limits").json() == stored
