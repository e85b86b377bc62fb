from cacheblame_dashboard.parts.diffs import diff_card
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.diff.hunks import diff_lines
from tests.support.dashboard import texts


def rows(old, new, query=""):
    card = diff_card(PageUrl.parse(f"/request?{query}"), (diff_lines("system[0]", old, new, "a clock"),))
    body = card.children[1].children.children[1]
    cells = [row.children if isinstance(row.children, list) else [row.children] for row in body.children]
    return [["".join(texts(cell)) for cell in row] for row in cells]


def test_a_replaced_line_stands_beside_its_successor_and_unchanged_lines_are_folded():
    lines = [f"line {number}" for number in range(1, 11)]
    assert rows([*lines, "at noon"], [*lines, "at one", "-- more"]) == [
        ["system[0]a clock"],
        ["8 unchanged lines"],
        ["9", "line 9", "9", "line 9"],
        ["10", "line 10", "10", "line 10"],
        ["11", "at noon", "11", "at one"],
        ["", "", "12", "-- more"],
    ]


def test_the_unified_view_has_both_line_numbers():
    expected = [["1", "1", "same"], ["2", "", "old"], ["", "2", "new"]]
    assert rows(["same", "old"], ["same", "new"], "view=unified")[1:] == expected


def test_a_diff_that_only_adds_takes_the_whole_width_unless_asked_otherwise():
    assert rows([], ["new"])[1:] == [["", "1", "new"]]
    assert rows([], ["new"], "view=split")[1:] == [["", "", "1", "new"]]


def test_a_megabyte_of_changes_is_shown_a_page_at_a_time():
    old, new = ([f"{number} {word} " + "text " * 200 for number in range(1_000)] for word in ("old", "new"))
    first, second, last = (rows(old, new, f"diff_page={part}") for part in (1, 2, 9_999))
    assert max(len(str(page)) for page in (first, second, last)) < 20_000
    assert int(second[0][0]) == int(first[-1][0]) + 1
    assert last[-2][0] == "1000"
