from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame_collector.queries.ranges import ROWS, cover
from cacheblame_collector.queries.slots import slot_edges

HOUR = 3_600 * 10**6
ZONES = ["UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/New_York", "Australia/Lord_Howe", "America/Santiago"]


def us(text):
    return int(datetime.fromisoformat(text).timestamp()) * 10**6


def clock(edges, zone):
    return [datetime.fromtimestamp(edge / 1e6, ZoneInfo(zone)).strftime("%d %H:%M") for edge in edges]


def test_days_start_at_local_midnight_in_a_half_hour_zone():
    edges = slot_edges(us("2027-01-01T00:00Z"), us("2027-01-04T00:00Z"), ZoneInfo("Asia/Kolkata"), most=4)
    assert clock(edges, "Asia/Kolkata") == ["01 05:30", "02 00:00", "03 00:00", "04 00:00", "04 05:30"]


@pytest.mark.parametrize(("first", "last", "hours"), [("10-31", "11-03", 25), ("03-07", "03-10", 23)])
def test_the_day_on_which_the_clocks_change_has_its_real_length(first, last, hours):
    zone = ZoneInfo("America/New_York")
    since, until = (
        int(datetime.fromisoformat(f"2026-{day}").replace(tzinfo=zone).timestamp()) for day in (first, last)
    )
    edges = slot_edges(since * 10**6, until * 10**6, zone, most=4)
    assert [(end - start) / HOUR for start, end in pairwise(edges)] == [24, hours, 24]


def test_the_hour_that_happens_twice_has_two_slots():
    edges = slot_edges(us("2026-11-01T04:00Z"), us("2026-11-01T08:00Z"), ZoneInfo("America/New_York"), most=4)
    assert clock(edges, "America/New_York") == ["01 00:00", "01 01:00", "01 01:00", "01 02:00", "01 03:00"]


@given(st.integers(0, 4 * 10**15), st.integers(6, 15), st.integers(1, 3), st.sampled_from(ZONES), st.integers(24, 200))
def test_slots_fill_any_range_and_stay_few(since, digits, factor, zone, most):
    until = since + factor * 10**digits
    edges = slot_edges(since, until, ZoneInfo(zone), most)
    assert (edges[0], edges[-1]) == (since, until)
    assert edges == sorted(set(edges))
    assert len(edges) <= most + 3


@given(st.lists(st.integers(0, 400), min_size=2, max_size=6, unique=True).map(sorted))
def test_buckets_cover_each_instant_once_and_none_crosses_an_edge(edges):
    instants = []
    for span, ranges in cover(pairwise(edges), (2, 10, 60)).items():
        for since, until in ranges:
            instants += range(since, until)
            if span != ROWS:
                assert since % span == until % span == 0
                assert not any(since < edge < until and edge % span for edge in edges)
    assert sorted(instants) == list(range(edges[0], edges[-1]))


def test_the_coarsest_buckets_that_fit_are_chosen():
    assert cover([(47, 133)], (2, 10, 60)) == {
        ROWS: ((47, 48), (132, 133)),
        2: ((48, 50), (130, 132)),
        10: ((50, 60), (120, 130)),
        60: ((60, 120),),
    }
