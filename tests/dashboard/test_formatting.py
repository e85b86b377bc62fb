from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame_dashboard import formatting
from cacheblame_dashboard.parts.amounts import Amount
from cacheblame_dashboard.parts.headline import answer
from cacheblame_dashboard.parts.tiles import change_tile
from cacheblame_detector.formatting import dollars, percent
from cacheblame_detector.summary import Summary
from tests.support.dashboard import texts

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("number", "words"),
    [(None, "unknown"), (9_999, "9,999"), (48_210, "48.2k"), (999_700, "1M"), (2_500_000_000, "2.5B")],
)
def test_large_counts_are_short(number, words):
    assert formatting.compact(number) == words


@given(st.integers(0, 10**14))
def test_a_short_count_is_within_half_a_percent(number):
    words = formatting.compact(number).replace(",", "")
    unit = {"k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}.get(words[-1], 1)
    assert float(words.rstrip("kMBT")) * unit == pytest.approx(number, rel=0.005)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(5, "just now"), (600, "10 min ago"), (7_200, "2 h ago"), (30 * 86_400, "Dec 3"), (400 * 86_400, "Nov 28, 2025")],
)
def test_recent_times_are_relative_and_old_ones_have_their_year(seconds, words):
    assert formatting.ago(NOW - timedelta(seconds=seconds), NOW) == words


@pytest.mark.parametrize(
    ("new", "old", "write", "words"),
    [
        (0.61, 0.93, percent, ["61.0%", "▼ 32.0 points", "from 93.0%"]),
        (150, 100, dollars, ["$150.00", "▲ 50%", "from $100.00"]),
        (5, 0, dollars, ["$5.00", "▲ $5.00", "from $0.00"]),
        (None, 3, dollars, ["unknown", "Before: $3.00"]),
        (2, 2, dollars, ["$2.00", "Same as before"]),
    ],
)
def test_a_tile_sets_its_figure_against_the_one_before(new, old, write, words):
    assert texts(change_tile("Figure", Amount(new, write), Amount(old, write)))[1:] == words


def totals(requests, cost_usd, lost_usd, unpriced=0):
    tokens = dict.fromkeys(("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"), 1)
    lost = {"lost_usd": lost_usd, "lost_tokens": 0 if lost_usd == 0 else 50_000, "unpriced_findings": lost_usd is None}
    return Summary.of(requests=requests, cost_usd=cost_usd, unpriced_requests=unpriced, **lost, **tokens)


@pytest.mark.parametrize(
    ("now", "before", "sentence"),
    [
        (totals(10, 150, 45), totals(10, 100, 5), "Spend rose by $50.00, and cache misses account for $40.00 of it"),
        (totals(20, 200, 0), totals(10, 100, 0), "Spend rose by $100.00, not from cache misses: requests rose by 100%"),
        (totals(10, 150, 5), totals(10, 100, 0), "mostly not from cache misses: each request cost 50% more"),
        (totals(10, 100, 25), None, "Cache misses cost $25.00, 25% of the $100.00 spent"),
        (totals(10, 100, 25), totals(10, 1, 0, unpriced=9), "Cache misses cost $25.00"),
        (totals(10, None, None, unpriced=10), None, "Cache misses lost 50k tokens, at an unknown price"),
        (totals(10, 90, 0), totals(10, 100, 0), "Nothing was lost to cache misses"),
    ],
)
def test_the_headline_blames_the_cache_only_for_what_it_cost(now, before, sentence):
    assert sentence in answer(now, before)
