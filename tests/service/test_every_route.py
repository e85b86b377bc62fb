"""Every route that the application has, so that a new one cannot be missed."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from cacheblame_collector.access.guard import OPEN_PATHS
from cacheblame_collector.db.tables import metadata
from cacheblame_collector.detection.worker import judge_all
from cacheblame_dashboard.app import create_dashboard
from cacheblame_dashboard.server import create_server
from tests.support.dashboard import edited_prompt
from tests.support.operating import bearer, client_of, new_key, talk

SENDING = {f"POST /api/v1/{name}" for name in ("snapshots", "exchanges", "budget-events", "drops")}
SENDING |= {"POST /v1/traces", "POST /v1/logs"}
FOR_ANY_KEY = {"GET /api/v1/limits", "GET /api/v1/status", "GET /openapi.json", "HEAD /openapi.json"}
TRIAGE = {f"POST /api/v1/incidents/{{id}}/{action}" for action in ("resolve", "mute", "reopen")}
THEIRS = {"project": "theirs", "source": "secret-source", "environment": "secret-place", "secret-tag": "a"}
BODIES = {
    "POST /api/v1/snapshots": talk("planted", 2, **THEIRS),
    "POST /api/v1/budget-events": [{"kind": "compaction", "tags": THEIRS}],
    "POST /api/v1/drops": {"project": "theirs", "counts": {"planted": 1}},
    "PUT /api/v1/limits": {"tool_result": 7},
    "PUT /api/v1/links": {"trace_url": "https://traces.example/{trace_id}"},
}


def routes_of(client):
    found = [f"{method} {route.path}" for route in iter_route_contexts(client.app.routes) for method in route.methods]
    assert set(found) > SENDING | FOR_ANY_KEY
    return [route for route in found if route.split()[1] not in OPEN_PATHS]


def roles_for(route):
    if route in FOR_ANY_KEY:
        return {"ingest", "read", "triage", "admin"}
    if route.startswith("GET"):
        return {"read", "triage", "admin"}
    return {"ingest", "admin"} if route in SENDING else {"triage", "admin"} if route in TRIAGE else {"admin"}


def attempt(client, route, key=None, name="x", **params):
    """Sends only those of the parameters that the route takes."""
    method, path = route.split()
    if params:
        described = client.app.openapi()["paths"].get(path.replace(":path", ""), {}).get(method.lower(), {})
        params = {
            each["name"]: params[each["name"]] for each in described.get("parameters", ()) if each["name"] in params
        }
    path = re.sub(r"\{.*?\}|<.*?>", name, path)
    return client.request(method, path, params=params, json=BODIES.get(route, {}), headers=bearer(key) if key else {})


def rows_of(store, project):
    with store.read() as connection:
        tables = [table for table in metadata.sorted_tables if "project" in table.c]
        return [set(connection.execute(table.select().where(table.c.project == project))) for table in tables]


def test_each_route_takes_only_the_roles_that_it_is_for(store):
    client = client_of(store)
    keys = {role: new_key(store, role) for role in ("ingest", "read", "triage", "admin")}
    for route in routes_of(client):
        assert [attempt(client, route, key).status_code for key in (None, "cb_wrong")] == [401, 401], route
        statuses = {role: attempt(client, route, key).status_code for role, key in keys.items()}
        assert {role for role, status in statuses.items() if status not in (401, 403)} == roles_for(route), route


def test_no_query_passes_over_a_parameter(sqlite_store):
    client = client_of(sqlite_store)
    for method, path in (route.split() for route in routes_of(client) if " /api/" in route and route not in SENDING):
        answer = client.request(method, re.sub(r"\{.*?\}", "x", path), params={"customer": "corp1"})
        assert (answer.status_code, answer.json()["detail"][:9]) == (422, "customer:"), path
    assert "only once" in client.get("/api/v1/summary?source=a&source=b").json()["detail"]
    assert client.get("/api/v1/incidents?state=open&state=muted").is_success


def test_no_route_of_the_dashboard_is_reached_without_a_key_that_reads(sqlite_store):
    client = client_of(sqlite_store, dashboard=create_dashboard(sqlite_store))
    ingest = new_key(sqlite_store, "ingest")
    rules = list(create_server(sqlite_store, False).url_map.iter_rules())
    assert "/_dash-update-component" in {rule.rule for rule in rules}
    for route in (f"{method} {rule.rule}" for rule in rules for method in rule.methods):
        assert [attempt(client, route, key).status_code for key in (None, ingest)] == [401, 403], route


@pytest.mark.parametrize(
    ("database_url", "asked"),
    [("sqlite", {}), ("postgresql", {}), ("sqlite", {"project": "theirs"}), ("sqlite", {"project": ""})],
    indirect=["database_url"],
    ids=str,
)
def test_another_project_s_key_reads_and_changes_nothing(store, asked):
    client = client_of(store)
    talks = [edited_prompt(f"talk-{n}", "A secret line.", hours_ago=n, release=f"r{n}", **THEIRS) for n in (1, 2)]
    client.post("/api/v1/exchanges", content=b"\n".join(talks)).raise_for_status()
    client.post("/api/v1/drops", json={"project": "theirs", "counts": {"secret": 1}}).raise_for_status()
    judge_all(store)
    finding = client.get("/api/v1/findings").json()["items"][0]
    names = [finding[name] for name in ("incident_id", "request_id", "request_key", "conversation", "project")]
    required = {"by": "source", "before": "r2", "after": "r1", "new": finding["request_key"]}
    ours, everyones = new_key(store, "admin", "ours"), new_key(store, "read")
    before = rows_of(store, "theirs")

    # Reading comes first, so that each answer can be held against one that is known to be empty of their data.
    for route in sorted(routes_of(client), key=lambda route: not route.startswith("GET")):
        answers = [
            attempt(client, route, ours, name, **required, **asked) for name in names[: 5 if "{" in route else 1]
        ]
        for answer in answers:
            assert answer.status_code < 500, route
            assert not (answer.is_success and "{" in route), route
            assert not (answer.is_success and re.search("secret|theirs", answer.text)), route
        if route.startswith("GET /api"):
            if asked == {"project": "theirs"}:
                assert {answer.status_code for answer in answers} == {403}, route
            elif not asked and route not in ("GET /api/v1/limits", "GET /api/v1/links", "GET /api/v1/alerts"):
                seen = [attempt(client, route, everyones, name, **required) for name in names]
                assert {each.text for each in seen if each.is_success} - {each.text for each in answers}, route
    assert rows_of(store, "theirs") == before
