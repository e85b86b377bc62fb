"""Which releases are compared, and which of their prompts."""

import re

import pytest

from cacheblame_collector.detection.worker import judge_all
from tests.support.dashboard import RULES, conversation, link_to, page_text, pages_of, tool, view_at
from tests.support.operating import talk

START = 1_700_000_040  # on a whole minute
TITLES = "Write a title of five words for this conversation."


def stored(store, *conversations):
    client = pages_of(store, [])
    client.post("/api/v1/exchanges", content=b"\n".join(conversations)).raise_for_status()
    judge_all(store)
    return client


def changes(client):
    return client.get("/api/v1/compare?before=1&after=2").json()["changes"]


@pytest.mark.parametrize("tags", [{"source": "agent"}, {}])
def test_later_title_calls_do_not_hide_a_clock_in_the_main_prompt(store, tags):
    traffic = []
    for release, system, hours in (("1", RULES, 9), ("2", f"It is 10:42.\n{RULES}", 4)):
        traffic.append(conversation(f"main{release}", [{"system": system}], hours_ago=hours, release=release, **tags))
        titles = [{"system": TITLES, "tools": [tool("name_it")]}] * 30
        traffic.append(conversation(f"titles{release}", titles, hours_ago=hours - 1, release=release, **tags))
    client = stored(store, *traffic)
    (change,) = changes(client)
    assert [line for line in change["diff"].splitlines()[2:] if line[0] in "+-"] == ["+It is 10:42."]
    assert "It is 10:42." in page_text(client, "/releases")


def test_neither_a_rare_variant_nor_a_new_prompt_is_taken_for_a_change(sqlite_store):
    rare = [{}] * 5 + [{"tools": [tool("lookup"), tool("refund")]}]
    client = stored(
        sqlite_store,
        conversation("a", [{}] * 6, hours_ago=9, release="1"),
        conversation("b", rare, hours_ago=4, release="2"),
        conversation("c", [{"system": TITLES, "tools": [tool("name_it")]}], hours_ago=3, release="2"),
    )
    assert changes(client) == []
    assert "Not compared: 1 prompt" in page_text(client, "/releases")


def test_the_default_pair_is_of_one_project_and_in_the_order_of_its_first_requests(store):
    releases = [("shop", "v9", 0), ("shop", "v10", 20), ("shop", "a-fix", 40), ("docs", "d1", 600)]
    talks = [talk(name, 1, start=START + later, project=project, release=name) for project, name, later in releases]
    client = pages_of(store, [each[0] for each in talks])
    assert [each["release"] for each in client.get("/api/v1/releases").json()["items"]] == ["v9", "v10", "a-fix", "d1"]
    assert re.search("Project shop .*Before v10 .*After a-fix", page_text(client, "/releases"))
    assert "v10" in page_text(client, link_to(view_at(client, "/releases?after=typo"), "Compare the latest two"))
