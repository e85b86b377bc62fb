"""The HTTP API of a real collector. Tests share it, each with a project of its own."""

import base64
import time
from dataclasses import replace
from urllib.parse import quote

import pytest

from cacheblame_collector.access.keys import Keyring
from tests.support.fleet import HOUR, SECOND, START, Call
from tests.support.service import Service

CHANGES = {
    "system_prompt": ("Be brief.", "Be thorough.", "system_changed", "thorough"),
    "tool_schemas": ([{"name": "grep"}], [{"name": "grep"}, {"name": "fetch"}], "tools_changed", "fetch"),
    "model": ("claude-sonnet-4-5", "claude-opus-4-5", "model_changed", "opus"),
    "fast_mode": (False, True, "settings_changed", "true"),
    "cache_control": ({"ttl": "5m"}, {"ttl": "1h"}, "settings_changed", "1h"),
    "global_cache_strategy": ("none", "system_prompt", "settings_changed", "system_prompt"),
    "betas": ([], ["files-api"], "settings_changed", "files-api"),
    "auto_mode": (False, True, "settings_changed", "true"),
    "overage": (False, True, "settings_changed", "true"),
    "cached_mc": (False, True, "settings_changed", "true"),
    "effort": ("high", "low", "settings_changed", "low"),
    "extra_body": ({}, {"region_hint": 7}, "settings_changed", "region_hint"),
}


@pytest.fixture(scope="module")
def api(filled_store, tmp_path_factory):
    store = filled_store([])
    keyring = Keyring(store)
    log = tmp_path_factory.mktemp("api") / "log"
    service = Service(store.path or store.url.render_as_string(hide_password=False), log)
    service.as_key = lambda role, project: service.client(keyring.create(role, project)[1])
    service.key = keyring.create("admin", None)[1]
    try:
        yield service.start()
    finally:
        service.kill()


def send(api, *snapshots):
    receipt = api.http.post("/api/v1/snapshots", json=snapshots).raise_for_status().json()
    assert receipt["rejected"] == []
    api.settle()


def send_break(api, project, name="msg", time_us=START, **fields):
    first = Call(f"{name}-0", time_us, project=project, **fields)
    send(api, first.plain(), first.then(f"{name}-1", "system_changed", system=f"Secret of {project}.").plain())
    return api.get("/api/v1/incidents", project=project)["items"][0]["id"]


def test_each_of_the_twelve_dimensions_is_named_with_its_diff(api):
    before = {name: change[0] for name, change in CHANGES.items()}
    for name, (_, new, _, _) in CHANGES.items():
        first = Call(f"{name}-0", START, project="twelve", conversation=name)
        second = first.then(f"{name}-1", "broken")
        pair = [first.plain() | {"dimensions": before}, second.plain() | {"dimensions": before | {name: new}}]
        api.http.post("/api/v1/snapshots", json=pair).raise_for_status()
    api.settle()
    found = {each["request_id"]: each for each in api.get("/api/v1/findings", project="twelve")["items"]}
    assert len(found) == 12
    for name, (_, _, cause, word) in CHANGES.items():
        finding = found[f"{name}-1"]
        assert (finding["cause"], finding["dimensions"], finding["drop"]) == (cause, [name], False)
        diff = api.http.get(f"/api/v1/findings/{name}-1/diff")
        assert diff.headers["content-type"] == "text/plain; charset=utf-8"
        assert any(word in line for line in diff.text.splitlines() if line[:1] == "+" and line[:3] != "+++"), diff.text
        assert api.http.get(f"/api/v1/incidents/{finding['incident_id']}/diff").text == diff.text


@pytest.mark.parametrize(
    ("cached", "fall", "flagged"), [(20_000, 2_000, 0), (20_000, 2_001, 1), (100_000, 5_000, 0), (100_000, 5_001, 1)]
)
def test_a_fall_must_exceed_both_thresholds(api, cached, fall, flagged):
    first = Call("a", START, read=cached, write=0, project=f"fall-{fall}")
    send(api, first.plain(), first.then("b", read=cached - fall, write=fall, system="Edited.").plain())
    assert [each["drop"] for each in api.get("/api/v1/findings", project=first.project)["items"]] == [True] * flagged


def test_times_are_read_in_each_form_and_with_an_unescaped_offset(api):
    send_break(api, "times")
    for since in ("2026-10-30T00:00:10Z", "2026-10-30T05:30:10+05:30", START // SECOND + 10, START // 1_000 + 10_000):
        assert api.http.get(f"/api/v1/summary?project=times&since={since}").json()["requests"] == 1
    assert api.get("/api/v1/summary", project="times", until="2026-10-30")["requests"] == 0


def test_a_series_spans_the_stored_time_unless_told_otherwise(api):
    send(api, Call("a", START, project="series").plain(), Call("b", START + 30 * HOUR, project="series").plain())
    slots = api.get("/api/v1/series", project="series", zone="Asia/Kolkata", slots=2)["items"]
    assert [(slot["since_us"], slot["summary"]["requests"]) for slot in slots] == [
        (START, 1),
        (START + 37 * HOUR // 2, 1),
    ]
    assert api.get("/api/v1/series", project="nobody") == {"items": []}


def test_an_incident_is_resolved_regresses_and_is_muted_and_reopened(api):
    incident = send_break(api, "states")

    def states(*wanted):
        return [each["state"] for each in api.get("/api/v1/incidents", project="states", state=wanted)["items"]]

    assert api.http.post(f"/api/v1/incidents/{incident}/resolve").json()["state"] == "resolved"
    assert states("open", "regressed") == []
    send_break(api, "states", "again", int(time.time() + 60) * SECOND, conversation="later")
    assert states("open", "regressed") == ["regressed"]
    assert api.http.post(f"/api/v1/incidents/{incident}/mute").json()["state"] == "muted"
    assert api.http.post(f"/api/v1/incidents/{incident}/reopen").json()["state"] == "open"
    assert api.as_key("read", "states").post(f"/api/v1/incidents/{incident}/mute").status_code == 403


def test_limits_belong_to_a_project_and_an_ingest_key_only_reads_them(api):
    sender = api.as_key("ingest", "limits")
    assert sender.get("/api/v1/limits").json()["tool_result"] == 50_000
    changed = api.http.put(
        "/api/v1/limits?project=limits", content='\ufeff{"tool_result": 9000, "tools": {"a\\u0000": 5}}'
    )
    assert (changed.json()["tool_result"], changed.json()["message"]) == (9_000, 200_000)
    assert sender.get("/api/v1/limits").json() == changed.json()
    assert api.get("/api/v1/limits")["tools"] == {}
    assert sender.put("/api/v1/limits", json={}).status_code == 403
    for body, cause in [({"tool_results": 1}, "tool_results"), ({"message": -1}, "message"), ([], "object")]:
        refusal = api.http.put("/api/v1/limits?project=limits", json=body)
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)
    assert sender.get("/api/v1/limits").json() == changed.json()


def test_a_key_of_one_project_finds_nothing_of_another(api):
    send_break(api, "mine", "own", conversation="own")
    theirs = send_break(api, "theirs", "their", conversation="their", release="their-release")
    key = api.get("/api/v1/requests/their-1")["request"]["key"]
    own = api.as_key("admin", "mine")
    for path in ("summary", "findings", "incidents", "requests", "conversations", "projects", "releases", "budgets"):
        assert "their" not in own.get(f"/api/v1/{path}").raise_for_status().text
        assert own.get(f"/api/v1/{path}?project=theirs").status_code == 403
    assert own.get("/api/v1/summary").json()["requests"] == 2
    for path in (
        *(f"incidents/{theirs}", f"incidents/{theirs}/diff", "findings/their-1/diff", f"requests/{key}"),
        *("diff?new=own-1&old=their-1", "conversations/their", "compare?before=their-release&after=their-release"),
    ):
        assert (api.http.get(f"/api/v1/{path}").status_code, own.get(f"/api/v1/{path}").status_code) == (200, 404)
    assert own.post(f"/api/v1/incidents/{theirs}/mute").status_code == 404
    assert own.delete("/api/v1/conversations/their").status_code == 404
    assert own.delete("/api/v1/projects/theirs").status_code == 403


@pytest.mark.parametrize("name", ["a/b?c#d%2F e", "заявка/diff"])
def test_awkward_names_can_be_asked_for(api, name):
    send_break(api, "names", name, conversation=name)
    escaped = quote(name, safe="")
    assert "+Secret of names." in api.http.get(f"/api/v1/findings/{escaped}-1/diff").text
    assert len(api.get(f"/api/v1/conversations/{escaped}")["requests"]) == 2


def test_a_conversation_or_project_is_deleted_only_when_it_is_named_beyond_doubt(api):
    send_break(api, "gone", conversation="shared")
    send_break(api, "kept", conversation="shared")
    send(api, replace(Call("other", START + HOUR), project="gone").plain())
    assert api.http.delete("/api/v1/conversations/shared").status_code == 409
    assert api.as_key("read", "gone").delete("/api/v1/conversations/shared").status_code == 403
    assert api.http.delete("/api/v1/conversations/shared?project=gone").json()["deleted_requests"] == 2
    assert api.get("/api/v1/findings", project="gone")["items"] == []
    assert api.http.delete("/api/v1/projects/").status_code == 404
    assert api.http.delete("/api/v1/projects/gone").json().items() >= {"project": "gone", "deleted_requests": 1}.items()
    assert [api.get("/api/v1/summary", project=name)["requests"] for name in ("gone", "kept")] == [0, 2]


def cursor(json):
    return base64.urlsafe_b64encode(json.encode()).decode()


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("findings?limit=1001", "limit"),
        (f"findings?limit={10**40}", "limit"),
        ("findings?cause=gremlins", "cause"),
        ("summary?since=yesterday", "since"),
        ("summary?until=2027-02-30", "until"),
        (f"summary?until={'9' * 5_000}", "until"),
        ("summary?since=2027-01-02&until=2027-01-01", "since"),
        ("series?zone=../x", "zone"),
        ("series?zone=Asia", "zone"),
        ("series?zone=%00", "zone"),
        ("compare?before=a", "after"),
        ("incidents?state=closed", "state"),
        ("incidents?cursor=%00é", "cursor"),
        ("findings?cursor=" + cursor(f'["findings by time", [{10**30}, 1, "a"]]'), "cursor"),
        ("findings?cursor=" + cursor('["findings by time", [1, "x"]]'), "cursor"),
        ("findings?cursor=" + cursor("[" * 2_000), "cursor"),
    ],
    ids=lambda value: value[:32],
)
def test_a_bad_parameter_is_refused_by_name(api, query, named):
    refusal = api.http.get(f"/api/v1/{query}")
    assert refusal.status_code == 422
    assert named in refusal.json()["detail"]


@pytest.mark.parametrize("time_us", [-(2**63), 2**63 - 1])
def test_a_cursor_at_the_end_of_the_integers_is_survived(api, time_us):
    send_break(api, "ends")
    for path in ("requests", "conversations/chat"):
        query = {"project": "ends", "source": "agent", "cursor": cursor(f'["requests by time", [{time_us}, 0, ""]]')}
        assert api.http.get(f"/api/v1/{path}", params=query).status_code in (200, 422)


def test_the_spec_describes_each_answer(api):
    paths = api.get("/openapi.json")["paths"]
    for path in ("summary", "findings", "incidents", "budget-events", "limits", "conversations"):
        schema = paths[f"/api/v1/{path}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        assert schema["properties"].keys() == api.get(f"/api/v1/{path}").keys()
