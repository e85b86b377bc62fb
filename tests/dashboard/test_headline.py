"""What the overview says about a change in spend, and how pages show what is not known."""

import re
import time

import pytest

from tests.support.dashboard import link_to, page_text, pages_of, view_at
from tests.support.operating import talk

DAY = 86_400
WEEK = "/?range=7d"


def days_ago(days):
    return time.time() - days * DAY


def steady():
    """An incident that loses the same in both weeks, and a request that shows traffic to be older than both."""
    weeks = (talk(f"old{days}", 8, edits=range(1, 8), start=days_ago(days), source="old") for days in (10, 3))
    return [record for week in weeks for record in week] + talk("first", 1, start=days_ago(15), source="old")


def unmeasured(name, turns):
    return [record | {"usage": {"input_tokens": 70_000, "output_tokens": 9}} for record in talk(name, turns)]


def test_a_rise_is_explained_by_the_incident_that_grew_and_not_by_the_largest(sqlite_store):
    new = talk("new", 5, edits=range(1, 5), start=days_ago(1), source="fresh", environment="prod", release="v2")
    client = pages_of(sqlite_store, steady() + new)
    largest, grown = client.get("/api/v1/incidents").json()["items"]
    assert (largest["source"], grown["source"]) == ("old", "fresh")
    assert re.search(rf"grew most lost \${grown['lost_usd']:.2f}, and nothing.*release v2", page_text(client, WEEK))
    assert grown["id"] in link_to(view_at(client, WEEK), "See the cause and the fix")


def test_a_rise_that_is_not_from_misses_names_the_source_that_grew(sqlite_store):
    client = pages_of(sqlite_store, steady() + talk("busy", 60, start=days_ago(1), source="batch"))
    assert re.search("not from cache misses.* grew most is batch , from \\$0.00", page_text(client, WEEK))


def test_resolving_or_muting_leaves_the_period_before_as_it_was(sqlite_store):
    client = pages_of(sqlite_store, steady())
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    for action, count in (("reopen", 1), ("resolve", 0), ("mute", 0)):
        client.post(f"/api/v1/incidents/{incident['id']}/{action}").raise_for_status()
        assert f"Open incidents {count} 1 had a loss, against 1 before" in page_text(client, WEEK)


def test_a_large_loss_without_a_price_is_not_hidden_by_a_small_one_with(sqlite_store):
    large = talk("large", 21, edits=range(1, 21), model="our-own-model", environment="ours")
    client = pages_of(sqlite_store, large + talk("small", 2, edits=(1,), environment="theirs"))
    text = page_text(client, "/")
    assert re.search(r"Cache misses lost 1.02M tokens at an unknown price, and \$0.17 at known prices", text)
    assert "1.02M of the tokens came from one incident" in text
    assert "without 20 misses of unknown price" in text
    for listing in (text, page_text(client, "/incidents")):
        assert re.findall(r"(ours|theirs) open", listing) == ["ours", "theirs"]


@pytest.mark.parametrize("path", ["/", "/conversations", "/conversation?id=dark", "/request?id=dark-1"])
def test_requests_without_cache_counts_are_not_shown_as_uncached_or_lossless(sqlite_store, path):
    text = page_text(pages_of(sqlite_store, unmeasured("dark", 2)), path)
    assert "unknown" in text
    assert not re.search(r"\$|0\.0%|Nothing was lost|No cache miss in|Uncached \d|Misses 0", text)


def test_totals_that_leave_requests_out_say_so(sqlite_store):
    client = pages_of(sqlite_store, talk("seen", 3, edits=(2,), source="app") + unmeasured("dark", 2))
    text = page_text(client, "/")
    assert re.search(r"Cache misses cost at least \S+ \d+% of the \S+ spent at known prices", text)
    assert re.search(r"Hit rate \S+ without 2 requests that did not report cache use", text)
    assert "Uncached 30 Cache use unknown 140k" in text
    assert "* Leaves out requests" in text.split("By model")[1]
