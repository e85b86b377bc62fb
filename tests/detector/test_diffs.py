import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cacheblame_detector.causes.volatile_text import volatile_text_in
from cacheblame_detector.diff.hunks import diff_lines
from cacheblame_detector.diff.sequences import changed_runs
from cacheblame_detector.diff.unified import read_unified, unified_text
from cacheblame_detector.diff.words import with_changed_words
from tests.support.scenes import Scene

LINES = st.lists(st.sampled_from(["a", "b", "-- a/c", "++ b/d", "@@ -1,1 +1,1 @@"]), max_size=30)


def diff_of(old, new):
    return unified_text((diff_lines("part", old, new),))


@given(old=LINES, new=LINES)
def test_a_diff_applied_to_the_old_lines_gives_the_new(old, new):
    patched, at = [], 0
    for hunk in diff_lines("part", old, new).hunks:
        patched += old[at : hunk.old_offset]
        assert len(patched) == hunk.new_offset
        patched += [line.text for line in hunk.lines if line.kind != "removed"]
        at = hunk.old_offset + sum(line.kind != "added" for line in hunk.lines)
    assert patched + old[at:] == new


@given(old=LINES, new=LINES, max_lines=st.sampled_from([4, 1_000]))
def test_a_diff_that_was_stored_as_text_reads_back_the_same(old, new, max_lines):
    parts = (diff_lines("one", old, new, "a note", max_lines), diff_lines("other", new, old))
    diff = tuple(part for part in parts if part.hunks)
    assert read_unified(unified_text(diff)) == tuple(replace(part, shortened=False) for part in diff)


def test_unified_text_has_the_usual_headers():
    assert diff_of(["a", "b"], ["a", "c", "d"]) == "--- a/part\n+++ b/part\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n"
    assert diff_of([], ["a"]) == "--- a/part\n+++ b/part\n@@ -0,0 +1,1 @@\n+a\n"


def test_changed_words_are_marked():
    (hunk,) = diff_lines("part", ["Answer in English, briefly."], ["Answer in French, briefly."]).hunks
    marked = [line.text[slice(*span)] for line, spans in with_changed_words(hunk.lines) for span in spans]
    assert marked == ["English", "French"]


@pytest.mark.parametrize(
    ("new", "shown"),
    [("a  b", "+a··b¶"), ("a b\r", "+a·b␍¶"), ("a\u00a0b", "+a\\xa0b¶"), ("a\u200b b", "+a\\u200b·b¶")],
)
def test_invisible_changes_are_made_visible(new, shown):
    assert shown in diff_of(["a b"], [new]).split("\n")


def test_a_long_line_is_cut_down_to_its_change():
    diff = diff_of(["x " * 50_000 + "old" + " y" * 50_000], ["x " * 50_000 + "new" + " y" * 50_000])
    assert "x old y" in diff
    assert "x new y" in diff
    assert len(diff) < 700


def test_every_change_in_a_long_line_is_shown_and_the_rest_is_counted():
    words = [f"word{number}" for number in range(9_000)]
    edited = [f"NEW{at}" if at in (0, 4_500, 8_999) else word for at, word in enumerate(words)]
    (hunk,) = diff_lines("part", [" ".join(words)], [" ".join(edited)]).hunks
    shown = hunk.lines[1].text
    assert re.findall(r"NEW\d+", shown) == ["NEW0", "NEW4500", "NEW8999"]
    restored = re.sub(r"\[… ([\d,]+) characters …\]", lambda note: "." * int(note[1].replace(",", "")), shown)
    assert len(restored) == len(" ".join(edited))


@given(old=LINES, new=LINES)
def test_a_short_diff_counts_what_it_leaves_out_and_a_longer_one_has_it(old, new):
    short, changes, text = (diff_lines("part", old, new, "", 4, detail) for detail in ("short", "changes", "text"))
    shown, whole = ([line for hunk in part.hunks for line in hunk.lines] for part in (short, changes))
    assert short.shortened == (shown != whole)
    if not short.omitted_changes:
        assert sum(line.omitted or 1 for line in shown) == len(whole)
    if old != new:
        assert [line.text for line in text.hunks[0].lines if line.kind != "removed"] == new


def test_scattered_changes_in_a_very_long_repetitive_text_stay_apart():
    old = ["same", "again"] * 100_000
    new = list(old)
    new[5] = new[100_000] = new[199_990] = "other"
    assert [run.new_start for run in changed_runs(old, new)] == [5, 100_000, 199_990]


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("At 09:59:58 sharp", "At 10:00:03 sharp", "it holds a clock"),
        ("2027-01-02T23:59:00Z", "2027-01-03T00:01:00Z", "it holds a clock"),
        ("now=1800000000", "now=1800000020", "it holds a clock"),
        ("Today is Friday.", "Today is Saturday.", "it holds a date"),
        ("Date: January 9, 2027", "Date: January 10, 2027", "it holds a date"),
        ("run 550e8400-e29b-41d4", "run 6ba7b810-9dad-11d1", "it holds an id"),
        ("Turn 9 of 50", "Turn 10 of 50", "it holds a counter"),
        ("At 10:00, be kind", "At 10:00, be brief", None),
    ],
)
def test_the_usual_culprits_are_recognised(old, new, what):
    culprit = volatile_text_in(old, new)
    assert (culprit and culprit.what) == what


def test_without_text_a_diff_still_shows_what_was_resized_and_where():
    scene = Scene()
    agent = scene.agent()
    agent.run()
    lines = agent.system.split("\n")
    agent.system = "\n".join([*lines[:13], "A secret new rule.", *lines[14:]])
    agent.messages[2]["content"][0]["content"] = "A secret short result."
    agent.step()
    (finding,) = scene.report("none").findings
    assert finding.location == "system[0] line 14"
    assert "+[19 characters" in finding.diff
    assert "+messages[2].content[0] tool_result of tool_0: 22 characters" in finding.diff
    assert "secret" not in finding.diff
