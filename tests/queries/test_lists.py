from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from cacheblame_collector.queries import budgets, conversations, findings, incidents, requests
from cacheblame_collector.queries.errors import CursorError, NotFoundError
from cacheblame_collector.queries.filters import Filter
from tests.support.fleet import (
    DAY,
    DETECTOR,
    HOUR,
    MINUTE,
    START,
    Call,
    chosen,
    every_item,
    expected_summary,
    fill,
    filters,
    fleet,
    iso,
    known,
)

CALLS = fleet()
ALL = Filter()


@pytest.fixture(scope="module")
def incident_of(fleet_store):
    return {each.request_id: each.incident_id for each in findings.findings(fleet_store, ALL, limit=1_000).items}


@given(where=filters(CALLS), limit=st.integers(30, 200))
def test_pages_list_each_match_once_newest_first(fleet_store, where, limit):
    calls = chosen(CALLS, where)[::-1]
    listed = every_item(lambda cursor: requests.requests(fleet_store, where, cursor, limit))
    assert [each.id for each in listed] == [call.id for call in calls]
    found = every_item(lambda cursor: findings.findings(fleet_store, where, cursor=cursor, limit=limit))
    assert [(each.request_id, each.cause) for each in found] == [(call.id, call.cause) for call in calls if call.cause]
    events = every_item(lambda cursor: budgets.events(fleet_store, where, cursor=cursor, limit=limit))
    assert [each.request_id for each in events] == [call.id for call in calls if call.cause == "compacted"]


@pytest.mark.parametrize(
    ("choice", "causes"),
    [
        ({"cause": "expired"}, {"expired"}),
        ({"owner": "app"}, {"system_changed", "tools_changed", "settings_changed"}),
        ({"owner": "app", "cause": "expired"}, set()),
    ],
)
def test_findings_and_incidents_are_chosen_by_cause_and_owner(fleet_store, choice, causes):
    found = every_item(lambda cursor: findings.findings(fleet_store, ALL, **choice, cursor=cursor, limit=20))
    assert [each.request_id for each in found] == [call.id for call in reversed(CALLS) if call.cause in causes]
    assert {each.cause for each in incidents.incidents(fleet_store, ALL, **choice).items} == causes


def test_a_cursor_holds_its_place_among_equal_times_and_new_arrivals(store):
    same_instant = [Call(f"r{n}", START, project=project, conversation=f"c{n}") for n in range(5) for project in "ab"]
    fill(store, same_instant)
    page, seen = requests.requests(store, ALL, None, 3), []
    while page.next:
        seen += page.items
        fill(store, [Call(f"late-{len(seen)}", START + HOUR + len(seen), project="a")])
        page = requests.requests(store, ALL, page.next, 3)
    listed = [(each.project, each.id) for each in seen + page.items]
    assert sorted(listed) == sorted((call.project, call.id) for call in same_instant)


def test_a_rare_tag_is_found_in_a_crowded_day(store):
    crowd = [Call(f"r{n}", START + n * 3 * MINUTE // 10, conversation=f"c{n}") for n in range(1_500)]
    calls = [replace(call, release="rare") if number % 400 == 7 else call for number, call in enumerate(crowd)]
    fill(store, calls)
    listed = every_item(lambda cursor: requests.requests(store, Filter(release="rare"), cursor, 3))
    assert [each.id for each in listed] == ["r1207", "r807", "r407", "r7"]


def test_a_cursor_is_refused_by_another_list_or_order(fleet_store):
    with pytest.raises(CursorError):
        budgets.events(fleet_store, ALL, cursor=findings.findings(fleet_store, ALL, limit=1).next)
    with pytest.raises(CursorError):
        incidents.incidents(
            fleet_store, ALL, descending=False, cursor=incidents.incidents(fleet_store, ALL, limit=1).next
        )


@given(where=filters(CALLS))
def test_an_incident_counts_what_it_lost_within_the_filter(fleet_store, incident_of, where):
    calls = [call for call in chosen(CALLS, where) if call.cause]
    listed = every_item(lambda cursor: incidents.incidents(fleet_store, where, cursor=cursor, limit=9))
    assert {each.id: each.findings for each in listed} == Counter(incident_of[call.id] for call in calls)
    assert incidents.count_by_state(fleet_store, where).total() == len(listed)
    assert all((one.lost_usd or 0) >= (other.lost_usd or 0) - 1e-9 for one, other in pairwise(listed))
    for each in listed:
        own = [call for call in calls if incident_of[call.id] == each.id]
        first, *_, last = [call for call in CALLS if incident_of.get(call.id) == each.id for _ in range(2)]
        assert each.lost_usd == pytest.approx(known(call.lost_usd for call in own))
        assert (each.first_seen, each.last_seen) == (iso(first.time_us), iso(last.time_us))
        began = next(call for call in CALLS if iso(call.time_us) == each.episodes[-1].first_seen)
        assert (each.project, each.release, each.source) == (first.project, began.release, first.source or None)


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("sort", ["lost_tokens", "findings", "first_seen", "last_seen", "title"])
def test_incidents_are_paged_in_any_order(fleet_store, sort, descending):
    where, order = Filter(since_us=START), {"sort": sort, "descending": descending}
    listed = every_item(lambda cursor: incidents.incidents(fleet_store, where, **order, cursor=cursor, limit=5))
    assert sorted(each.id for each in listed) == sorted(each.id for each in incidents.incidents(fleet_store, ALL).items)
    values = [getattr(each, sort) for each in listed]
    assert values == sorted(values, reverse=descending)
    assert incidents.incidents(fleet_store, where, **order, offset=5, limit=5).items == listed[5:10]


def test_a_search_ignores_case_and_has_no_wildcards(fleet_store):
    found = incidents.incidents(fleet_store, ALL, search="EFFORT staging").items
    assert {(each.cause, each.environment) for each in found} == {("settings_changed", "staging")}
    assert not any(incidents.count_by_state(fleet_store, ALL, search=text) for text in ("%", "e_fort", "\0"))


def test_an_incident_shows_its_occurrences_by_day_and_release(fleet_store, incident_of):
    own = [
        call
        for call in CALLS
        if (call.cause, call.project, call.environment, call.source)
        == ("system_changed", "shop", "production", "agent")
    ]
    (incident_id,) = {incident_of[call.id] for call in own}
    detail = incidents.incident(fleet_store, ALL, incident_id)
    assert {each.name: each.findings for each in detail.releases} == Counter(call.release for call in own)
    assert (detail.findings, detail.latest.request_id, detail.advice) == (len(own), own[-1].id, None)
    assert f"+{own[-1].system.splitlines()[-1]}" in detail.latest.diff.splitlines()
    days = Counter((call.time_us - START) // DAY for call in own)
    trends = incidents.trends(fleet_store, ALL, [incident_id], [START + day * DAY for day in range(7)])
    assert trends == {incident_id: [days[day] for day in range(6)]}
    with pytest.raises(NotFoundError):
        incidents.incident(fleet_store, Filter(project="lab"), incident_id)


def test_an_incident_names_the_release_before_the_one_that_it_started_with(open_store, database_url):
    store = open_store(database_url, detector=DETECTOR)
    first = Call("c", START + DAY, release="bad", conversation="third")
    healthy = [Call("a", START, release="older", conversation="first"), Call("b", START + HOUR, release="good")]
    fill(store, [*healthy, first, first.then("d", "system_changed", system="Other.")])
    (incident,) = incidents.incidents(store, ALL).items
    assert incidents.incident(store, ALL, incident.id).previous_release == "good"


@pytest.mark.parametrize("sort", ["last_seen", "lost_usd", "cost_usd", "requests"])
def test_conversations_are_listed_once_with_their_totals(fleet_store, sort):
    listed = every_item(
        lambda cursor: conversations.conversations(fleet_store, ALL, sort=sort, cursor=cursor, limit=25)
    )
    assert sorted(each.id for each in listed) == sorted({call.conversation for call in CALLS})
    values = [each.last_seen if sort == "last_seen" else getattr(each.summary, sort) or 0 for each in listed]
    assert values == sorted(values, reverse=True)
    for each in listed:
        assert asdict(each.summary) == pytest.approx(expected_summary(chosen(CALLS, Filter(conversation=each.id))))


def test_conversations_are_filtered_and_searched(fleet_store):
    where = Filter(project="shop", source="planner", since_us=START + DAY, until_us=START + 3 * DAY)
    listed = conversations.conversations(fleet_store, where).items
    assert {each.id for each in listed} == {call.conversation for call in chosen(CALLS, where)}
    old = Filter(release="v1")
    paged = every_item(lambda cursor: conversations.conversations(fleet_store, old, cursor=cursor, limit=7))
    assert (
        paged
        == [each for each in conversations.conversations(fleet_store, ALL, limit=1_000).items if each.release == "v1"]
        != []
    )
    found = conversations.conversations(fleet_store, ALL, search="CHAT-11").items
    assert {each.id for each in found} == {"chat-11", *(f"chat-11{digit}" for digit in range(10))}


def test_a_timeline_is_paged_backwards_with_each_event_beside_its_request(open_store, database_url):
    store = open_store(database_url, detector=DETECTOR)
    calls = [Call("r0", START, model="claude-haiku-4-5")]
    for turn in range(1, 7):
        calls.append(calls[-1].then(f"r{turn}", "compacted" if turn in (3, 4) else None))
    fill(store, calls)
    pages, cursor = [], None
    while cursor or not pages:
        timeline = conversations.timeline(store, None, "chat", cursor, limit=3)
        pages.append(([each.id for each in timeline.requests], [each.request_id for each in timeline.events]))
        cursor = timeline.next
    assert pages == [(["r4", "r5", "r6"], ["r4"]), (["r1", "r2", "r3"], ["r3"]), (["r0"], [])]
    first = timeline.requests[0]
    assert (first.context_tokens, first.cost_usd) == (10_110, pytest.approx((10 * 1 + 10_000 * 1.25 + 100 * 5) / 1e6))
    assert first.compaction_line == 200_000 - 20_000 - 13_000
