"""Each page's numbers against the API's."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta

import pytest

from cacheblame_collector.detection.worker import judge_all
from cacheblame_dashboard.app import create_dashboard
from tests.support.dashboard import FORMULA, MARKUP, edited_prompt, page_text, send
from tests.support.operating import client_of, talk


def days_ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"


def row(summary):
    return f"{summary['requests']} {summary['hit_rate']:.1%} ${summary['cost_usd']:.2f} ${summary['lost_usd']:.2f}"


def test_the_overview_has_the_totals_of_this_period_and_the_one_before(filled):
    week = {"project": "shop", "since": days_ago(7)}
    now = filled.get("/api/v1/summary", **week)
    before = filled.get("/api/v1/summary", project="shop", since=days_ago(14), until=days_ago(7))
    text = page_text(filled.http, "/?project=shop")
    assert re.search(rf"Hit rate {now['hit_rate']:.1%} . [\d.]+ points from {before['hit_rate']:.1%}", text)
    assert re.search(rf"Spend \${now['cost_usd']:.2f} ▲ \S+ from \${before['cost_usd']:.2f}", text)
    assert f"Lost to misses ${now['lost_usd']:.2f}" in text
    assert f"Open incidents {len(filled.get('/api/v1/incidents', **week)['items'])} " in text
    for release in ("v1", "v2"):
        assert f"{release} {row(filled.get('/api/v1/summary', release=release, **week))}" in text


def test_a_filter_narrows_every_total(filled):
    totals = filled.get("/api/v1/summary", release="v1")
    assert f"planner {row(totals)}" in page_text(filled.http, "/?release=v1&range=all")


def test_incidents_have_their_misses_and_losses_in_the_list_and_on_their_page(filled):
    incidents = filled.get("/api/v1/incidents", project="shop")["items"]
    listing = page_text(filled.http, "/incidents?project=shop")
    assert len(incidents) == 2
    assert listing.index(incidents[0]["title"]) < listing.index(incidents[1]["title"])
    for incident in incidents:
        assert re.search(rf"ago {incident['findings']} \S+ \${incident['lost_usd']:.2f}", listing)
        (finding,) = filled.get("/api/v1/findings", project="shop", cause=incident["cause"])["items"]
        text = page_text(filled.http, f"/incidents/{incident['id']}?project=shop")
        assert f"${incident['lost_usd']:.2f} lost in this range Misses {incident['findings']}" in text
        assert f"{finding['expected_tokens']:,} {finding['read_tokens']:,} ${finding['lost_usd']:.4f}" in text
        assert all(finding[field] in text for field in ("summary", "fix", "location", "baseline_id"))


def test_a_conversation_has_its_totals_in_the_list_and_on_its_page(filled):
    totals = filled.get("/api/v1/summary", conversation="ticket-81")
    assert row(totals) in page_text(filled.http, "/conversations?q=ticket-81")
    tiles = f"Requests {totals['requests']} Hit rate {totals['hit_rate']:.1%} Spend ${totals['cost_usd']:.2f}"
    assert tiles in page_text(filled.http, "/conversation?id=ticket-81")


def test_a_subagent_s_requests_are_drawn_apart(filled):
    assert "Main agent 2 requests Subagent scout 1 request" in page_text(filled.http, "/conversation?id=late-tool")


def test_budgets_have_the_events(filled):
    (event,) = filled.get("/api/v1/budget-events", project="shop")["items"]
    text = page_text(filled.http, "/budgets?project=shop")
    assert f"Oversized result {event['tool']} {event['location']} {event['size']:,} chars {event['limit']:,}" in text
    assert "lookup Oversized result 1" in text
    assert re.search(r"Results by size.* Limit lookup 60.1k 100% \d+ 1 50,000", text)


def test_releases_have_the_comparison(filled):
    comparison = filled.get("/api/v1/compare", project="shop", before="v1", after="v2")
    text = page_text(filled.http, "/releases?project=shop")
    assert f"v2 cost ${comparison['cost_change_usd']:.2f} more than v1" in text
    assert f"Cost per request ${comparison['after']['cost_per_request_usd']:.4f}" in text
    assert f"from {comparison['before']['summary']['hit_rate']:.1%}" in text


def test_a_saving_from_lighter_traffic_does_not_hide_a_release_s_misses(sqlite_store):
    client = client_of(sqlite_store, dashboard=create_dashboard(sqlite_store))
    heavy = talk("a", 4, start=1e9, model="claude-opus-4-1", release="v1")
    client.post("/api/v1/snapshots", json=[*heavy, *talk("b", 4, edits=(2,), release="v2")])
    judge_all(sqlite_store)
    lost = client.get("/api/v1/summary").json()["lost_usd"]
    assert re.search(rf"v2 saved \S+ against v1, but lost \${lost:.2f} more to cache", page_text(client, "/releases"))


@pytest.mark.parametrize("path", ["/?", "/incidents?", "/conversations?", "/conversation?id=private&"])
def test_an_unknown_price_is_never_a_number(filled, path):
    text = page_text(filled.http, f"{path}project=unpriced")
    assert "unknown" in text
    assert "$" not in text


def test_the_export_has_the_incidents_and_no_formula(filled):
    incidents = filled.get("/api/v1/incidents")["items"]
    export = filled.http.get("/incidents.csv?sort=lost_usd").raise_for_status()
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(export.content.decode("utf-8-sig")))}
    assert list(rows) == [incident["id"] for incident in incidents]
    for incident in incidents:
        row = rows[incident["id"]]
        assert (float(row["lost_usd"]) if row["lost_usd"] else None) == incident["lost_usd"]
        if incident["project"] == "names":
            assert (row["environment"], row["source"]) == (f"'{FORMULA}", MARKUP)


def test_old_traffic_shows_by_default_and_long_lists_are_paged(service):
    send(service, *(edited_prompt(f"c{n}", f"{n}", hours_ago=4_000 + n, environment=f"e{n}") for n in range(27)))
    assert row(service.get("/api/v1/summary")) in page_text(service.http, "/")
    pages = [page_text(service.http, f"/incidents?sort=first_seen&order=asc&page={page}") for page in (1, 2)]
    assert "1 to 25 of 27 incidents" in pages[0]
    assert re.findall(r" e(\d+) open", " ".join(pages)) == [str(number) for number in range(26, -1, -1)]
