"""Call sites on the collector: stored once, served, and linked to the repository and traces."""

import json

import msgspec
import pytest
from sqlalchemy import func, select

from cacheblame_collector.db import tables
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.savings import savings
from tests.support.dashboard import call, link_to, page_text, pages_of, view_at
from tests.support.planted import CALL_SITE, prompt_with, rows_of

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
LINKS = {
    "source_url": "https://git.example/shop/blob/{release}/{path}#L{line}",
    "release_url": "https://git.example/shop/commit/{release}",
    "trace_url": "https://traces.example/?id={trace_id}",
}


def ticking(turns=3, **fields):
    return rows_of([{"system": prompt_with(f"The current time is 10:{turn:02}.")} for turn in range(turns)], **fields)


def holding(store, rows):
    client = pages_of(store, [])
    assert client.post("/api/v1/exchanges", json=rows).json()["accepted"] == len(rows)
    judge_all(store)
    return client


def test_a_request_links_to_its_frames_release_and_trace(store):
    client = holding(store, ticking(call_site=CALL_SITE, trace_id=TRACE, tags={"release": "v1 #2"}))
    assert client.get("/api/v1/requests/msg_1").json()["origin"]["frames"] == [CALL_SITE["frames"][0] | {"url": None}]

    saved = call(client, "action", {"does": "links", "project": "default", "fields": LINKS})
    assert "Links saved." in saved.text
    assert client.get("/api/v1/links").json() == LINKS
    page = view_at(client, "/request?id=msg_1")
    assert link_to(page, "shop/agent.py:8") == "https://git.example/shop/blob/v1%20%232/shop/agent.py#L8"
    assert link_to(page, TRACE) == f"https://traces.example/?id={TRACE}"
    assert client.get("/api/v1/requests/msg_1").json()["origin"]["release_url"].endswith("/commit/v1%20%232")
    assert LINKS["trace_url"] in json.dumps(view_at(client, "/links"))


def test_a_frame_gets_no_link_without_a_release_or_with_a_path_that_leaves_the_repository(sqlite_store):
    rows = ticking(call_site=CALL_SITE)
    rows[1] |= {"tags": {"release": "1"}, "call_site": {"frames": [{"path": "../../../other/x.py", "line": 1}]}}
    client = holding(sqlite_store, rows)
    client.put("/api/v1/links", json=LINKS).raise_for_status()
    for name in ("msg_0", "msg_1"):
        assert client.get(f"/api/v1/requests/{name}").json()["origin"]["frames"][0]["url"] is None
    assert "shop/agent.py:8 answer" in page_text(client, "/request?id=msg_0").replace("  ", " ")


@pytest.mark.parametrize(
    "template",
    ["javascript:alert({trace_id})", "https://{trace_id}/", "https://t.example/{path}", "https://t.example/"],
)
def test_a_bad_template_is_refused_by_name(template, sqlite_store):
    client = pages_of(sqlite_store, [])
    refused = client.put("/api/v1/links", json={"trace_url": template})
    assert (refused.status_code, "trace_url must" in refused.json()["detail"]) == (422, True)
    action = {"does": "links", "project": "default", "fields": {"trace_url": template}}
    assert "Nothing was changed. trace_url must" in call(client, "action", action).text


def test_a_call_site_is_stored_once_at_every_content_setting_and_goes_with_its_requests(tmp_path):
    from cacheblame_cli.storage import open_store

    def stored_texts():
        with store.read() as connection:
            return connection.scalar(select(func.count()).select_from(tables.texts))

    with open_store(str(tmp_path / "none.db"), content="none") as store:
        holding(store, ticking(12, tags={"project": "without"}))
        for_prompts = stored_texts()
        client = holding(store, ticking(12, call_site=CALL_SITE, tags={"conversation": "a"}))
        assert stored_texts() == 2 * for_prompts + 1
        assert client.get("/api/v1/requests/msg_11?project=default").json()["origin"]["libraries"] == ["anthropic"]
        client.delete("/api/v1/conversations/a").raise_for_status()
        assert stored_texts() == for_prompts


def test_an_incidents_page_has_the_call_site_the_command_the_code_and_the_brief(store):
    client = holding(store, ticking(call_site=CALL_SITE))
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    shown = page_text(client, f"https://cache.example/incidents/{incident['id']}")
    assert "shop/agent.py:8" in shown
    assert f"cacheblame blame {incident['id']} --url https://cache.example Copy" in shown
    assert "With the anthropic SDK:" in shown
    assert "## Check that it is fixed" in shown


def test_a_recommendation_has_its_code_and_brief(store):
    client = holding(store, ticking(6, marked=False, call_site=CALL_SITE))
    stable, markers = msgspec.to_builtins(savings(store, Filter()).recommendations)
    assert "+The current time is 10:0" in client.get(f"/api/v1/briefs/{stable['id']}/markdown").text
    code = client.get(f"/api/v1/briefs/{markers['id']}").json()["snippet"]["code"]
    assert "cache_control" in code
    assert "fix=" + stable["id"] in link_to(view_at(client, "/savings"), "Get the code")
    assert code in page_text(client, f"/savings?fix={markers['id']}")
