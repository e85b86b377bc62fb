import threading
from collections import Counter

import cacheblame
from cacheblame.budget import Budget, Meter, cap_descriptions
from cacheblame.transport import limits
from tests.support.histories import results_in, tool_turn
from tests.support.sdks import anthropic_client
from tests.support.servers import unserved_socket
from tests.support.service import wait_for


def is_replaced(budget, size):
    return results_in(budget.apply(tool_turn("anthropic", "x" * size), None)[0])[0].startswith("<persisted-output>")


def test_a_projects_override_arrives_and_outlasts_the_collector(service, tmp_path, monkeypatch):
    service.http.put("/api/v1/limits?project=shop", json={"tools": {"search": 5_000}}).raise_for_status()
    monkeypatch.setenv("CACHEBLAME_URL", service.url)
    budget = Budget(tmp_path)
    with cacheblame.context(project="shop"):
        wait_for(lambda: is_replaced(budget, 6_000))
        service.kill()
        monkeypatch.setattr(limits, "REFRESH_SECONDS", 0)
        assert all(is_replaced(budget, 6_000) for _ in range(3))
    assert not is_replaced(budget, 6_000)


def test_a_collector_that_hangs_is_asked_once_and_not_waited_for(tmp_path, monkeypatch):
    listener, url = unserved_socket(hanging=True)
    monkeypatch.setenv("CACHEBLAME_URL", url)
    with listener:
        assert not any(is_replaced(Budget(tmp_path), 6_000) for _ in range(5))
        assert [thread.name for thread in threading.enumerate()].count("cacheblame-limits") == 1


def test_what_both_the_budget_and_the_detector_see_counts_once(service, provider, tmp_path):
    client = cacheblame.watch(anthropic_client(provider.url), url=service.url)
    history = [{"role": "user", "content": "Begin."}, *tool_turn("anthropic", "x" * 60_000, "", *["y" * 45_000] * 5)]
    budget, state = Budget(tmp_path), None
    with cacheblame.context(conversation="ticket-81"):
        for turn in range(2):
            tools = cap_descriptions([{"name": "search", "description": str(tmp_path) * 99, "input_schema": {}}])
            messages, state = budget.apply(history, state)
            client.messages.create(model="claude-sonnet-4-5", max_tokens=9, tools=tools, messages=messages)
            history += tool_turn("anthropic", "small", ids=[f"later_{turn}"])
        Meter(200_000).extracted(messages)
    assert cacheblame.flush(30)
    service.settle()
    events = service.get("/api/v1/budget-events", conversation="ticket-81")["items"]
    assert Counter(event["kind"] for event in events) == {
        "tool_result_persisted": 2,
        "tool_result_oversized": 1,
        "message_oversized": 1,
        "tool_result_empty": 1,
        "tool_description_oversized": 1,
        "memory_extraction": 1,
    }
