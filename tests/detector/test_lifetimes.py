"""A miss is put down to expiry only by the lifetime that the request really had."""

import pytest
from msgspec.structs import replace

from cacheblame.model.prompt import Marker
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector

START_US = 1_799_000_000_000_000
IMPLICIT = Usage(20, 100_000, None, 0), Usage(100_040, 0, None, 0)
WRITTEN = Usage(0, 0, 100_000, 0), Usage(0, 0, 100_000, 0)


def miss_after(minutes, usages, changes, **fields):
    old = Snapshot(id="old", time_us=START_US, usage=usages[0], tags={"conversation": "c"}, **fields)
    new = replace(old, id="new", time_us=START_US + minutes * 60_000_000, usage=usages[1], **changes)
    [finding] = analyze([old, new], Detector()).findings
    return finding


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "gpt-5.4"}, "model_changed"),
        ({"model": "gpt-5.4", "retention": "in_memory"}, "expired"),
        ({"model": "gpt-5.4", "settings": {"prompt_cache_retention": "in-memory"}}, "expired"),
        ({"model": "gpt-4o"}, "expired"),
        ({"model": "gpt-4o", "retention": "24h"}, "model_changed"),
        ({"model": "glm-5", "api": "anthropic", "markers": (Marker("system", 0, 300),)}, "model_changed"),
    ],
)
def test_a_change_after_two_hours_is_the_cause_unless_the_entry_was_surely_gone(fields, cause):
    assert miss_after(120, IMPLICIT, {"model": "other"}, **fields).cause == cause


@pytest.mark.parametrize(
    ("retention", "lifetime", "advised"), [("24h", "30 minutes", False), ("in_memory", "5 minutes", True)]
)
def test_a_longer_lifetime_is_advised_only_where_there_is_one(retention, lifetime, advised):
    finding = miss_after(45, IMPLICIT, {}, model="gpt-5.4", retention=retention)
    assert (finding.cause, lifetime in finding.summary, "longer" in finding.fix) == ("expired", True, advised)


@pytest.mark.parametrize(
    ("unstated", "minutes", "cause"), [(True, 10, "model_changed"), (True, 70, "expired"), (False, 10, "expired")]
)
def test_a_write_of_unstated_lifetime_may_have_lasted_an_hour(unstated, minutes, cause):
    fields = {"model": "claude-sonnet-4-6", "lifetime_unstated": unstated}
    assert miss_after(minutes, WRITTEN, {"model": "claude-opus-4-6"}, **fields).cause == cause
