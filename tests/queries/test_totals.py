from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import OTHER
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance.retention import prune
from cacheblame_collector.queries import budgets, findings, incidents, requests, traffic
from cacheblame_collector.queries.filters import TAGS, Filter
from cacheblame_collector.queries.ranges import round_down, round_up
from cacheblame_collector.queries.releases import releases
from cacheblame_collector.queries.slots import slot_edges
from tests.support.fleet import (
    DAY,
    DETECTOR,
    HOUR,
    MINUTE,
    PRICED,
    SECOND,
    START,
    UNPRICED,
    Call,
    chosen,
    every_item,
    expected_summary,
    fill,
    filters,
    fleet,
    known,
)

CALLS = fleet()


def assert_totals(summary, calls):
    assert asdict(summary) == pytest.approx(expected_summary(calls))


def test_without_a_filter_the_summary_covers_every_project_and_all_time(fleet_store):
    assert_totals(traffic.summary(fleet_store, Filter()), CALLS)
    assert traffic.projects(fleet_store) == ["lab", "shop"]


@given(where=filters(CALLS))
def test_the_summary_is_exact_for_any_filter(fleet_store, where):
    assert_totals(traffic.summary(fleet_store, where), chosen(CALLS, where))


def test_a_range_includes_its_start_and_not_its_end(fleet_store):
    time = CALLS[50].time_us
    assert traffic.summary(fleet_store, Filter(since_us=time, until_us=time + 1)).requests == 1
    assert traffic.summary(fleet_store, Filter(since_us=time - 1, until_us=time)).requests == 0
    assert traffic.summary(fleet_store, Filter(since_us=time, until_us=time)).requests == 0


def test_dollars_without_a_price_are_unknown_and_not_zero(fleet_store):
    where = Filter(model=UNPRICED)
    summary = traffic.summary(fleet_store, where)
    assert summary.lost_tokens > 0
    assert (summary.cost_usd, summary.lost_usd) == (None, None)
    assert {loss.lost_usd for loss in findings.losses(fleet_store, where) if loss.lost_tokens} == {None}
    assert {each.lost_usd for each in incidents.incidents(fleet_store, where).items if each.lost_tokens} == {None}


@given(
    where=filters(CALLS), zone=st.sampled_from(["UTC", "Asia/Kathmandu", "America/New_York"]), most=st.integers(1, 200)
)
def test_each_slot_of_a_series_holds_its_own_requests(fleet_store, where, zone, most):
    edges = slot_edges(where.since_us or START, where.until_us or START + 6 * DAY, ZoneInfo(zone), most)
    slots = traffic.series(fleet_store, where, edges)
    compactions = budgets.event_series(fleet_store, where, edges).get("compaction", [0] * len(slots))
    calls = chosen(CALLS, where)
    for slot, events, (since, until) in zip(slots, compactions, pairwise(edges), strict=True):
        own = [call for call in calls if since <= call.time_us < until]
        assert_totals(slot.summary, own)
        assert slot.findings == sum(call.cause is not None for call in own)
        assert events == sum(call.cause == "compacted" for call in own)


@pytest.mark.parametrize("name", ["Asia/Kolkata", "America/New_York"])
def test_a_daily_series_counts_each_request_on_its_local_date(fleet_store, name):
    zone = ZoneInfo(name)
    slots = traffic.series(fleet_store, Filter(), slot_edges(START, START + 6 * DAY, zone, most=7))
    dates = {datetime.fromtimestamp(slot.since_us / 1e6, zone).date(): slot.summary.requests for slot in slots}
    assert +Counter(dates) == Counter(datetime.fromtimestamp(call.time_us / 1e6, zone).date() for call in CALLS)


@given(where=filters(CALLS), tag=st.sampled_from(TAGS))
def test_a_breakdown_has_the_totals_of_each_value(fleet_store, where, tag):
    calls = chosen(CALLS, where)
    shares = traffic.breakdown(fleet_store, where, tag)
    assert sorted(share.value for share in shares) == sorted({getattr(call, tag) for call in calls})
    for share in shares:
        assert_totals(share.summary, [call for call in calls if getattr(call, tag) == share.value])


@given(where=filters(CALLS), tag=st.sampled_from(TAGS))
def test_a_tags_values_are_those_of_the_days_of_the_period(fleet_store, where, tag):
    since, until = where.period
    days = Filter(project=where.project, since_us=round_down(since, DAY_US), until_us=round_up(until, DAY_US))
    values = traffic.tag_values(fleet_store, where.project, where.period)[tag]
    assert sorted(values) == sorted({getattr(call, tag) for call in chosen(CALLS, days)} - {""})


@given(where=filters(CALLS))
def test_losses_are_summed_for_each_cause_costliest_first(fleet_store, where):
    calls = [call for call in chosen(CALLS, where) if call.cause]
    losses = findings.losses(fleet_store, where)
    assert {loss.name: loss.findings for loss in losses} == Counter(call.cause for call in calls)
    assert [loss.lost_usd or 0 for loss in losses] == sorted((loss.lost_usd or 0 for loss in losses), reverse=True)
    for loss in losses:
        own = [call for call in calls if call.cause == loss.name]
        assert loss.lost_tokens == sum(call.lost for call in own)
        assert loss.lost_usd == pytest.approx(known(call.lost_usd for call in own))


def test_the_extent_is_the_first_and_last_minute_with_requests(fleet_store):
    for where in (Filter(), Filter(project="lab", release="v2")):
        times = [call.time_us for call in chosen(CALLS, where)]
        extent = traffic.extent(fleet_store, where)
        assert (extent.first_us, extent.last_us + 1) == (
            min(times) // MINUTE * MINUTE,
            (max(times) // MINUTE + 1) * MINUTE,
        )
    assert traffic.extent(fleet_store, Filter(project="nobody")) is None


def test_a_release_is_marked_only_where_it_was_first_seen(fleet_store):
    firsts = {call.release: call.time_us // MINUTE * MINUTE for call in reversed(CALLS)}
    found = releases(fleet_store, Filter())
    assert [(each.release, each.first_seen_us) for each in found] == sorted(firsts.items())
    later = releases(fleet_store, Filter(since_us=START + DAY, until_us=START + 3 * DAY))
    assert [each.release for each in later] == ["v2"]


def test_filters_stay_exact_for_values_past_the_cap(open_store, database_url):
    store = open_store(database_url, detector=DETECTOR)
    calls = []
    # The second day meets the values in the opposite order, so that many are past the cap on one day only.
    for day, numbers in enumerate((range(400), reversed(range(400)))):
        for place, number in enumerate(numbers):
            tags = {"conversation": f"{day}-{number}", "source": f"s{number}", "release": f"r{number % 2}"}
            first = Call(f"a{day}-{number}", START + day * DAY + place * MINUTE, **tags)
            calls += [first, first.then(f"b{day}-{number}", "system_changed", system="Other.")][: 1 + (number % 7 == 0)]
    fill(store, calls)
    assert OTHER in {share.value for share in traffic.breakdown(store, Filter(), "source")}
    for tags in ({"source": "s0"}, {"source": "s203", "release": "r1"}, {"source": "s399"}, {"release": "r1"}):
        for where in (Filter(**tags), Filter(**tags, since_us=START + 3 * HOUR + SECOND)):
            own = chosen(calls, where)
            assert_totals(traffic.summary(store, where), own)
            listed = every_item(lambda cursor, where=where: requests.requests(store, where, cursor, 150))
            assert [each.id for each in listed] == [call.id for call in reversed(own)]
            counted = sum(each.findings for each in incidents.incidents(store, where).items)
            assert counted == sum(call.cause is not None for call in own)


def test_totals_outlive_retention_and_neighbouring_ranges_still_add_up(open_store, database_url):
    store = open_store(database_url, detector=DETECTOR)
    calls = fleet(20)
    fill(store, calls)
    while prune(store, START + 6 * DAY):
        pass
    assert requests.requests(store, Filter(source="agent")).items == []
    assert_totals(traffic.summary(store, Filter()), calls)
    cut = calls[30].time_us
    halves = [traffic.summary(store, where).requests for where in (Filter(until_us=cut), Filter(since_us=cut))]
    assert sum(halves) == len(calls)
    costliest = incidents.incident(
        store, Filter(), incidents.incidents(store, Filter(), cause="system_changed").items[0].id
    )
    assert "@@ -1,2 +1,2 @@" in costliest.latest.diff and "Version" not in costliest.latest.diff
    assert incidents.incident_diff(store, None, costliest.id) == costliest.latest.diff


def test_snapshots_count_as_pending_until_they_are_judged(store):
    first = Call("a", START)
    ingest(store, [first.snapshot(), replace(first, project="lab").snapshot()])
    assert (traffic.pending(store, None), traffic.pending(store, "lab"), traffic.pending(store, "other")) == (2, 1, 0)
    fill(store, [])
    assert traffic.pending(store, None) == 0


def test_an_empty_store_has_no_numbers_to_show(store):
    assert_totals(traffic.summary(store, Filter(model=PRICED)), [])
    assert traffic.extent(store, Filter()) is None
    assert releases(store, Filter()) == []
    assert incidents.incidents(store, Filter(since_us=5)).items == []
