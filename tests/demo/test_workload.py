import json
from itertools import pairwise

import pytest

from tests.support.agent_workload import agent_exchanges, agent_request


def test_requests_grow_from_61_to_309_kilobytes():
    sizes = [len(exchange.request) for exchange in agent_exchanges()]
    assert [sizes[0], sizes[27], sizes[49]] == pytest.approx([61_000, 198_000, 309_000], rel=0.03)


def test_each_turn_reads_all_that_the_one_before_left_cached():
    exchanges = list(agent_exchanges(3, turns=6, at_once=2))
    assert [exchange.time_us for exchange in exchanges] == sorted(exchange.time_us for exchange in exchanges)
    for conversation in ("agent-0-0", "agent-0-2"):
        usages = [json.loads(e.response)["usage"] for e in exchanges if e.tags["conversation"] == conversation]
        assert len(usages) == 6
        for before, after in pairwise(usages):
            cached = before["cache_read_input_tokens"] + before["cache_creation_input_tokens"]
            assert after["cache_read_input_tokens"] == cached


def test_the_seed_decides_the_traffic():
    assert agent_request(3) == agent_request(3) != agent_request(3, seed=1)
