"""The Savings page, the overview's lead, and what an incident says fixing it would save."""

from dataclasses import replace

import pytest

from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.queries import savings
from cacheblame_detector.formatting import dollars
from tests.support.applications import Application
from tests.support.dashboard import link_to, page_text, pages_of, view_at
from tests.support.operating import talk

CLOCK = Application(varies="clock", conversations=12, seconds_apart=10_000, tags=(("source", "<b>agent</b>"),))
HEALTHY = Application(seed=1, tags=(("source", "healthy"),))


@pytest.fixture
def pages(sqlite_store):
    def with_traffic(*applications):
        ingest(sqlite_store, [snapshot for each in applications for snapshot in each.snapshots("prompts")])
        judge_all(sqlite_store)
        return pages_of(sqlite_store, [])

    return with_traffic


def test_the_overview_leads_to_the_recommendation_and_its_plans(pages):
    client = pages(CLOCK, HEALTHY)
    forecast = client.get("/api/v1/savings").json()
    monthly = dollars(forecast["monthly_saving_usd"])
    assert f"{monthly} a month is avoidable Start here: Move the varying text out" in page_text(client, "/")
    address = link_to(view_at(client, "/"), "See what to change")
    text = page_text(client, address)
    for label, name in (("With caching off", "uncached_input"), ("As it is", "input"), ("At best", "best_input")):
        assert f"{label} {dollars(forecast[f'{name}_cost_usd'])}" in text
    assert "Broken by a change" in text and "<b>agent</b>" in text
    plans = page_text(client, link_to(view_at(client, address), "Compare the plans"))
    assert "A stable system prompt recommended" in plans and "As sent" in plans and "healthy" not in plans


def test_an_incident_says_what_fixing_it_would_save(pages):
    client = pages(CLOCK)
    [recommendation] = client.get("/api/v1/savings").json()["recommendations"]
    text = page_text(client, f"/incidents/{recommendation['incident_ids'][0]}")
    assert f"Fixing it saves {dollars(recommendation['monthly_saving_usd'])} a month" in text


def test_the_best_set_up_is_said_to_be_so(pages):
    client = pages(CLOCK, HEALTHY)
    assert "The present set-up is already the best." in page_text(client, "/savings?source=healthy")
    assert "avoidable" not in page_text(client, "/?source=healthy")
    assert "No stored traffic matches" in page_text(client, "/savings?source=nobody")
    assert "not in the latest replay" in page_text(client, "/savings?workload=gone")


def test_traffic_without_a_price_is_ranked_and_never_shown_as_free(pages):
    text = page_text(pages(replace(CLOCK, model="claude-unheard-of")), "/savings")
    assert "As it is unknown" in text and "more tokens read" in text and "$" not in text


def test_a_large_project_says_that_its_first_replay_is_under_way(pages, monkeypatch):
    monkeypatch.setattr(savings, "_AT_ONCE", 0)
    assert "The first replay is under way" in page_text(pages(HEALTHY), "/savings")


def test_with_too_few_requests_the_best_cost_is_unknown(sqlite_store):
    shown = page_text(pages_of(sqlite_store, talk("a", 3, edits=(1, 2))), "/savings")
    assert "There are too few requests to tell" in shown
    assert "At best unknown" in shown
