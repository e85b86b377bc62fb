"""Whatever is stored and whatever the address, the viewer gets a page."""

import re

import pytest

from tests.support.dashboard import crawl, link_to, links, page_text, pages_of, show, texts, view_at
from tests.support.operating import talk


def assert_all_links_lead_somewhere(service, each_kind):
    pages = dict(crawl(service.http, "/", each_kind))
    assert {"/incidents", "/conversation", "/request"} <= {url.split("?")[0] for url in pages}
    assert [url for url, text in pages.items() if re.search(r"Nothing to show|\bNone\b(?! in)|\bnan\b", text)] == []


def test_every_kind_of_link_leads_to_a_page(filled):
    assert_all_links_lead_somewhere(filled, each_kind=1)


def test_snapshots_that_know_almost_nothing_have_pages_too(service):
    assert service.http.post("/api/v1/snapshots", json=talk("known", 1)).json()["accepted"] == 1
    bare = [
        {"tags": {"conversation": "bare"}, "usage": usage} for usage in ({"output_tokens": 1}, {"output_tokens": 2})
    ]
    assert service.http.post("/api/v1/snapshots", json=bare).json()["accepted"] == 2
    event = {"kind": "memory_extraction", "tags": {"conversation": "only-an-event"}}
    assert service.http.post("/api/v1/budget-events", json=[event]).json()["accepted"] == 1
    service.settle()
    assert_all_links_lead_somewhere(service, each_kind=3)
    assert "Hit rate unknown" in page_text(service.http, "/conversation?id=bare")
    assert "Memory extraction" in page_text(service.http, "/conversation?id=only-an-event")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/nowhere", "no page at this address"),
        ("/incidents/absent", "Not found"),
        ("/incidents/%00", "Not found"),
        ("/request?id=absent", "Not found"),
        ("/conversation", "has no “id”"),
        ("/conversations?cursor=junk", "cannot be read"),
        ("/incidents?page=0", "must be a number"),
        ("/incidents?sort=size", "must be one of"),
        ("/?from=1970-01-01T00:00:00Z&to=2199-01-01T00:00:00Z", "Hit rate over time"),
        ("/?from=2020-01-01T10:00:00Z&to=2020-01-01T10:00:00Z", "Jan 1, 2020, 10:00 to Jan 1, 2020, 10:01"),
        ("/?from=2199-01-01T00:00:00Z&to=1970-01-01T00:00:00Z", "Hit rate over time"),
        ("/incidents?release=typo", "Show everything"),
        ("/?model=%00", "No requests here"),
        ("/releases?before=v0&after=v1", "Nothing to compare"),
    ],
)
def test_a_broken_link_gets_an_explanation(filled, url, words):
    assert words in page_text(filled.http, url, zone="../no/such/zone")


def test_a_callback_with_a_value_that_no_page_sends_is_refused(filled):
    assert show(filled.http, None).status_code == 400


def test_opening_an_incident_does_not_narrow_the_pages_after_it(filled):
    (incident,) = filled.get("/api/v1/incidents", project="shop", cause="system_changed")["items"]
    view = view_at(filled.http, link_to(view_at(filled.http, "/incidents?source=planner"), incident["title"]))
    assert [link_to(view, page) for page in ("Overview", "Incidents", "Budgets")] == [
        f"{path}?source=planner" for path in ("/", "/incidents", "/budgets")
    ]
    assert link_to(view_at(filled.http, link_to(view, "ticket-81")), "Overview") == "/?source=planner"


@pytest.mark.parametrize("path", ["/", "/incidents", "/releases"])
def test_a_mistyped_project_leads_to_the_real_ones(filled, path):
    view = view_at(filled.http, f"{path}?project=shpo")
    assert "Nothing has arrived for a project named “shpo”." in texts(view)
    assert (link_to(view, "shop"), link_to(view, "All projects")) == (f"{path}?project=shop", path)


def test_a_page_past_the_end_of_a_list_is_its_last_page(filled):
    assert page_text(filled.http, "/incidents?state=open&page=2") == page_text(filled.http, "/incidents?state=open")


def test_previous_undoes_next_in_a_list_that_is_read_by_cursor(sqlite_store):
    client = pages_of(sqlite_store, [record for n in range(80) for record in talk(f"c{n}", 1, start=1e9 + n)])
    urls = ["/conversations"]
    while following := link_to(view_at(client, urls[-1]), "Next"):
        urls.append(following)
    assert [link_to(view_at(client, url), "Previous") for url in urls] == [None, *urls[:3]]
    assert len({href for url in urls for href in links(view_at(client, url)) if "/conversation?" in href}) == 80
