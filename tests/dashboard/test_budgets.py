"""The sizes of tool results, with more tools than fit a page."""

import pytest

from cacheblame.model.events import Limits
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.queries.results import SizeClass
from cacheblame_dashboard.parts.sizes import sizes_card
from cacheblame_dashboard.urls import PageUrl
from tests.support.dashboard import conversation, link_to, page_text, pages_of, texts, tool, view_at


def calls(name, size, count):
    return conversation(name, [{"tools": [tool(name)], "result": "x" * size}] * (count + 1), hours_ago=1)


def test_the_tool_that_returns_most_text_comes_first_and_none_is_left_out(sqlite_store):
    client = pages_of(sqlite_store, [])
    traffic = [calls("steady", 9_500, 20), *(calls(f"rare{n:02}", 11_000 + n, 1) for n in range(13))]
    client.post("/api/v1/exchanges", content=b"\n".join(traffic)).raise_for_status()
    judge_all(sqlite_store)
    assert "Limit steady 190k 57% 20" in page_text(client, "/budgets")
    assert "rare01" not in page_text(client, "/budgets")
    assert "rare01 11k" in page_text(client, link_to(view_at(client, "/budgets"), "Next"))


@pytest.mark.parametrize(
    ("sizes", "limit", "label"),
    [
        ([9_500, 9_500], 8_000, "Over the limit"),
        ([9_500, 5_100], 8_000, "Some may be over"),
        ([5_200, 5_100], 8_000, "Within the limit"),
        ([10_000], 10_000, "Within the limit"),
    ],
)
def test_results_are_called_within_a_limit_only_if_they_are(sizes, limit, label):
    classes = [SizeClass("search", 5_001, 10_001, len(sizes), sum(sizes))]
    assert texts(sizes_card(PageUrl.parse("/budgets"), classes, Limits(tools={"search": limit})))[1] == label
