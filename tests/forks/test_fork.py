import copy
import inspect

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.forks import fork
from cacheblame_cli.demo.cache import PromptCache, count_tokens
from tests.support.agent_workload import agent_request

MARK = {"cache_control": {"type": "ephemeral"}}
TAIL = [{"role": "assistant", "content": "Done. " * 300}, {"role": "user", "content": "Suggest a title."}]


def anthropic_parent(marking):
    parent = copy.deepcopy(agent_request(4)) | {"output_config": {"effort": "max"}, "thinking": {"type": "adaptive"}}
    if marking == "automatic":
        del parent["messages"][-1]["content"][-1]["cache_control"]
        parent |= MARK
    if marking == "full":
        parent["tools"][-1] |= MARK
        parent["messages"][2]["content"][-1] |= MARK
    return parent


@given(st.sampled_from(["explicit", "automatic", "full"]), st.integers(1, 30), st.booleans(), st.booleans())
def test_an_anthropic_fork_reads_all_of_its_parent_and_writes_its_tail_only_if_asked(
    marking, turns, marked, cache_tail
):
    parent, cache = anthropic_parent(marking), PromptCache()
    tail = [
        {"role": m["role"], "content": [{"type": "text", "text": m["content"], **(MARK if marked else {})}]}
        for m in TAIL
    ]
    untouched = copy.deepcopy((parent, tail))
    cache.usage(parent, 0)
    side = fork(parent, tail * turns, cache_tail=cache_tail)
    usage = cache.usage(side, 5)
    added = count_tokens(side) - count_tokens(parent)
    assert usage["cache_read_input_tokens"] == count_tokens(parent)
    assert (usage["cache_creation_input_tokens"], usage["input_tokens"]) == ((added, 0) if cache_tail else (0, added))
    assert (parent, tail) == untouched


def test_the_tail_is_written_for_as_long_as_the_parent():
    parent = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "long " * 2_000}]}
    parent["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    written = PromptCache().usage(fork(parent, TAIL), 0)["cache_creation"]
    assert written == {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": count_tokens(fork(parent, TAIL))}


def test_a_parent_that_does_not_cache_its_messages_is_not_made_to():
    parent = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
    assert fork(parent, TAIL) == parent | {"messages": parent["messages"] + TAIL}


def test_sdk_objects_are_sent_as_their_sdk_would_send_them():
    reply = [
        TextBlock(type="text", text="On it."),
        ToolUseBlock(type="tool_use", id="t", name="x", input={"b": 1, "a": 2}),
    ]
    side = fork(agent_request(2), [{"role": "assistant", "content": reply}])
    call = {"type": "tool_use", "id": "t", "name": "x", "input": {"b": 1, "a": 2}, **MARK}
    assert side["messages"][-1]["content"] == [{"type": "text", "text": "On it."}, call]


def openai_parent(api, model):
    question = {"role": "user", "content": "Why did the build fail? " * 400}
    if api == "openai-chat":
        call = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "log"}}]}
        result = {"role": "tool", "tool_call_id": "c", "content": "error " * 3_000}
        return {
            "model": model,
            "reasoning_effort": "high",
            "prompt_cache_key": "k",
            "messages": [question, call, result],
        }
    call = {"type": "function_call", "call_id": "c", "name": "log", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "error " * 3_000}
    return {
        "model": model,
        "instructions": "Be brief.",
        "reasoning": {"effort": "high"},
        "input": [question, call, result],
    }


@pytest.mark.parametrize("cache_tail", [True, False])
@pytest.mark.parametrize("model", ["gpt-5.4", "gpt-5.6-sol"])
@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_an_openai_fork_reads_all_of_its_parent(api, model, cache_tail):
    parent, cache = openai_parent(api, model), PromptCache()
    cache.usage(parent, 0, api=api)
    side = fork(parent, TAIL, cache_tail=cache_tail)
    usage = cache.usage(side, 5, api=api)
    details = usage.get("prompt_tokens_details") or usage["input_tokens_details"]
    size = count_tokens(parent, api)
    if model == "gpt-5.4":
        assert details == {"cached_tokens": size // 128 * 128}
        assert side.keys() == parent.keys()
    else:
        written = count_tokens(side, api) - size if cache_tail else 0
        assert details == {"cached_tokens": size, "cache_write_tokens": written}


def test_a_fork_of_an_explicit_openai_request_marks_its_tail():
    parent = fork(openai_parent("openai-chat", "gpt-6-sol"), [], cache_tail=False)
    side = fork(parent, TAIL)
    details = PromptCache().usage(side, 0, api="openai-chat")["prompt_tokens_details"]
    assert details["cache_write_tokens"] == count_tokens(side, "openai-chat")


def test_an_input_given_as_text_becomes_a_user_message():
    side = fork({"model": "gpt-5.4", "input": "Hello", "previous_response_id": "resp_1"}, TAIL)
    assert side["input"] == [{"role": "user", "content": "Hello"}, *TAIL]
    assert side["previous_response_id"] == "resp_1"


def test_the_signature_offers_no_setting():
    assert list(inspect.signature(fork).parameters) == ["parent_request", "messages", "cache_tail"]


@pytest.mark.parametrize(
    ("parent", "messages", "complaint"),
    [
        ({"model": "gemini-3.5-flash", "contents": []}, TAIL, "needs a list of `messages`"),
        ({"model": "gpt-5.4", "input": "Hello", "conversation": "conv_1"}, TAIL, "previous_response_id"),
        ({"model": "gpt-5.4", "input": "Hello"}, "Suggest a title.", "list of messages"),
    ],
)
def test_what_cannot_be_forked_is_refused_with_the_reason(parent, messages, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        fork(parent, messages)
