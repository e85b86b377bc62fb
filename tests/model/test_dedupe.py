from itertools import permutations

import pytest
from msgspec.structs import replace

from cacheblame.model import dedupe
from cacheblame.model.dedupe import distinct_calls, merge
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot, Usage
from tests.support.wire import ANTHROPIC, read

LOGGED = Snapshot(id="msg_1", provider_request_id="req_1", time_us=5, usage=Usage(1, 2, 3, 4), duration_ms=9)


def asked(text):
    return read(ANTHROPIC, {"messages": [{"role": "user", "content": text}]})


def test_records_that_know_a_call_by_different_names_merge_the_same_in_any_order():
    cut_short = replace(asked("Hi"), id="req_1", provider_request_id="req_1", usage=Usage(), duration_ms=None)
    traced = Snapshot(id="msg_1", time_us=7, usage=Usage(1), tags={"release": "a41f"})
    whole = replace(cut_short, provider_request_id="msg_1", usage=LOGGED.usage, duration_ms=9, tags=traced.tags)
    whole = replace(whole, lifetime_unstated=False)
    for records in permutations([cut_short, LOGGED, traced]):
        assert distinct_calls(records) == [whole]
    assert merge(whole, cut_short) == merge(whole, whole) == whole


def test_logged_responses_under_one_request_id_stay_apart():
    logged = replace(LOGGED, messages=EMPTY, partial=True)
    assert len(distinct_calls([logged, replace(logged, id="msg_2")])) == 2


def test_calls_that_all_have_one_id_are_told_apart_without_comparing_every_pair(monkeypatch):
    compared, same_call = [], dedupe.same_call
    monkeypatch.setattr(dedupe, "same_call", lambda *pair: compared.append(0) or same_call(*pair))
    monkeypatch.setattr(dedupe, "MAX_CALLS_PER_NAME", 3)
    records = [replace(asked(str(number)), id="msg_mock") for number in range(100)]
    assert len(distinct_calls(records * 2)) == 100
    assert len(compared) < 1_000


@pytest.mark.parametrize("change", [{"model": "b"}, {"settings": {"effort": "low"}}, {"tags": {"conversation": "b"}}])
def test_one_id_is_two_calls_when_both_the_setup_and_the_cache_counts_differ(change):
    first = replace(LOGGED, model="a", settings={"effort": "high"}, tags={"conversation": "a"})
    missed = replace(first, usage=Usage(1, 0, 5, 4))
    others = [missed, replace(first, **change), replace(missed, **change)]
    assert [len(distinct_calls([first, other])) for other in others] == [1, 1, 2]
