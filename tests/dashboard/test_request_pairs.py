"""Comparing two requests: the verdict, and a diff that leaves nothing out unannounced."""

import json
import re

import pytest

from cacheblame_cli.demo.provider import Provider
from cacheblame_collector.detection.worker import judge_all
from tests.support.dashboard import RULES, link_to, page_text, pages_of, texts, view_at

MARKED = {"cache_control": {"type": "ephemeral"}}


def said(*turns):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(turns)]


@pytest.fixture
def compare(open_store, tmp_path):
    """`compare(request, request)` stores the two, and gives the URL of their page. The later one is picked first."""
    store = open_store(tmp_path / "pairs.db", content="all")
    client, provider = pages_of(store, []), Provider(seed="pairs")

    def compare(*requests, gap=20):
        for number, request in enumerate(requests):
            body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "system": RULES} | request
            exchange = provider.answer(body, [{"type": "text", "text": "Yes."}], 1.7e9 + gap * number, {})
            record = {"url": exchange.url, "time": 1.7e9 + gap * number, "tags": {"conversation": "one"}}
            record |= {"request": json.loads(exchange.request), "response": json.loads(exchange.response)}
            client.post("/api/v1/exchanges", json=[record]).raise_for_status()
        judge_all(store)
        later, *_, earlier = client.get("/api/v1/requests").json()["items"]
        return f"/request?id={earlier['key']}&other={later['key']}"

    compare.client = client
    return compare


@pytest.mark.parametrize(("change", "gap", "cause"), [({}, 20, "Marker missing"), (MARKED, 900, "Expired")])
def test_a_miss_that_is_no_difference_in_content_is_still_the_verdict(compare, change, gap, cause):
    url = compare({"messages": said("Hi")} | MARKED, {"messages": said("Hi", "Yes.", "More")} | change, gap=gap)
    text = page_text(compare.client, url)
    assert cause in text
    assert "No known difference" not in text


def test_appended_messages_are_shown_and_break_nothing_whichever_request_is_picked_first(compare):
    turns = [f"Turn {number}" for number in range(13)]
    url = compare({"messages": said(*turns[:1])} | MARKED, {"messages": said(*turns)} | MARKED)
    text = page_text(compare.client, url)
    assert "No known difference would break the cache" in text
    assert "12 messages appended" in text
    assert "Turn 12" in page_text(compare.client, link_to(view_at(compare.client, url), "All changes"))


def test_the_changes_that_a_diff_leaves_out_are_counted_and_can_be_opened(compare):
    def added_lines(view):
        return len(re.findall(r"after \d", "".join(texts(view))))

    old, new = ("\n".join(f"same {n}\n{word} {n}" for n in range(100)) for word in ("before", "after"))
    view = view_at(compare.client, compare({"messages": said(old)}, {"messages": said(new)}))
    (fold,) = [words for words in texts(view) if re.fullmatch(r"\d+ more changes", words)]
    assert added_lines(view) + int(fold.split()[0]) == 100
    url, shown = link_to(view, fold), 0
    while url:
        view = view_at(compare.client, url)
        url, shown = link_to(view, "Next"), shown + added_lines(view)
    assert shown == 100


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (said("A", "B", "C"), [*said("A"), *said("B"), *said("C")], "role: assistant .* role: user"),
        (said("List them", "As JSON"), said("List them", "As YAML"), "prefill .*JSON .*YAML"),
        (said("List them", "As JSON"), said("List them"), "prefill, removed .*As JSON"),
    ],
)
def test_a_changed_role_or_prefill_is_in_the_diff(compare, old, new, shown):
    assert re.search(shown, page_text(compare.client, compare({"messages": old}, {"messages": new})))
