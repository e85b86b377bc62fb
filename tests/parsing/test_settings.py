import pytest

from cacheblame.model.prompt import Marker
from cacheblame.model.snapshot import DIMENSIONS, digest
from tests.support.wire import ANTHROPIC, BEDROCK, CHAT, CONVERSE, GEMINI, MARK, REQUESTS, RESPONSES, SCHEMA, read, user

TEXT = {"type": "text", "text": "Hi"}
POINT = {"cachePoint": {"type": "default"}}


def changed(url, request, **fields):
    before, after = read(url).settings, read(url, request, **fields).settings
    return {name: value for name, value in after.items() if before.get(name) != value}


@pytest.mark.parametrize("url", REQUESTS)
def test_a_bare_request_sets_nothing_and_leaves_only_the_declared_dimensions_unknown(url):
    settings = read(url, request_headers={"accept": "*/*"}).settings
    assert set(settings.values()) == {None}
    assert set(DIMENSIONS[3:]) - settings.keys() == {"auto_mode", "overage"}


@pytest.mark.parametrize(
    ("url", "request_", "expected"),
    [
        (ANTHROPIC, {"speed": "fast"}, {"fast_mode": True}),
        (ANTHROPIC, {"output_config": {"effort": "low"}}, {"effort": "low"}),
        (ANTHROPIC, {"output_config": {"format": SCHEMA}}, {"output_format": digest(SCHEMA)}),
        (ANTHROPIC, {"thinking": {"type": "adaptive", "display": "omitted"}}, {"thinking": {"type": "adaptive"}}),
        (ANTHROPIC, {"context_management": {"edits": [1]}}, {"cached_mc": {"edits": [1]}}),
        (ANTHROPIC, {"arm": "b"}, {"extra_body": {"arm": digest("b")}}),
        (ANTHROPIC, {"tool_choice": {"type": "none"}}, {"tool_choice": {"type": "none"}}),
        (ANTHROPIC, {"speed": "standard", "thinking": {"type": "disabled"}, "tool_choice": {"type": "auto"}}, {}),
        (ANTHROPIC, {"metadata": {"user_id": "u"}, "stream": True, "max_tokens": 5, "diagnostics": {"a": 1}}, {}),
        (
            CHAT,
            {"reasoning_effort": "low", "parallel_tool_calls": False},
            {"effort": "low", "parallel_tool_calls": False},
        ),
        (CHAT, {"tool_choice": "none", "temperature": 1, "user": "u", "parallel_tool_calls": True}, {}),
        (CHAT, {"tool_choice": "none", "model": "anthropic/claude-sonnet-4.5"}, {"tool_choice": "none"}),
        (RESPONSES, {"reasoning": {"effort": "low", "summary": "auto"}}, {"effort": "low"}),
        (RESPONSES, {"text": {"verbosity": "low", "format": {"type": "text"}}}, {"verbosity": "low"}),
        (RESPONSES, {"prompt_cache_options": {"ttl": "12h", "comparison_response_id": "r0"}}, {"cache_ttl": "12h"}),
        (CONVERSE, {"additionalModelRequestFields": {"anthropic_beta": ["b", "a"], "top_k": 3}}, {"betas": ["a", "b"]}),
        (GEMINI, {"cached_content": "cachedContents/a"}, {"cached_content": "cachedContents/a"}),
        (GEMINI, {"generationConfig": {"thinking_config": {"thinking_level": "LOW"}}}, {"effort": "low"}),
    ],
)
def test_settings_that_enter_the_cache_key_are_read_and_others_are_not(url, request_, expected):
    assert changed(url, request_) == expected


def test_betas_are_a_set_and_unknown_without_headers():
    assert read(ANTHROPIC, request_headers={"anthropic-beta": "b, a,b"}).settings["betas"] == ["a", "b"]
    assert "betas" not in read(ANTHROPIC).settings


def test_declared_dimensions_override_and_declaring_the_default_changes_nothing():
    declared = {"overage": False, "cached_mc": False, "effort": "max", "fast_mode": False}
    settings = read(ANTHROPIC, {"output_config": {"effort": "low"}, "speed": "fast"}, dimensions=declared).settings
    assert [settings[name] for name in declared] == [False, None, "max", False]


def test_markers_stand_in_cache_order_with_their_lifetimes_and_scope():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h", "scope": "global"}}
    nested = {"type": "tool_result", "tool_use_id": "c1", "content": [TEXT | MARK, TEXT]}
    snapshot = read(ANTHROPIC, {"system": [TEXT | hour, TEXT]} | user(TEXT, nested, TEXT))
    assert snapshot.markers == (Marker("system", 0, 3_600), Marker("messages", 1, 300))
    assert snapshot.settings["cache_control"] == ["1h", "5m", "global"]
    assert snapshot.settings["global_cache_strategy"] == "system"


@pytest.mark.parametrize(
    ("url", "request_", "markers"),
    [
        (ANTHROPIC, MARK | user(TEXT, {"type": "thinking", "thinking": "Hm"}), [("messages", 0, 300)]),
        (ANTHROPIC, MARK | user(TEXT | MARK), [("messages", 0, 300)]),
        (
            CONVERSE,
            {"system": [POINT]} | user({"text": "a"}, POINT, {"text": "b"}),
            [("tools", 0, 300), ("messages", 0, 300)],
        ),
        (CHAT, {"model": "anthropic/claude-sonnet-4.5"} | user(TEXT, TEXT | MARK), [("messages", 1, 300)]),
        (CHAT, user(TEXT | {"prompt_cache_breakpoint": {"mode": "explicit"}}), [("messages", 0, 1_800)]),
        (
            CHAT,
            {"prompt_cache_options": {"ttl": "12h"}} | user(TEXT | {"prompt_cache_breakpoint": {"mode": "explicit"}}),
            [("messages", 0, 43_200)],
        ),
    ],
)
def test_each_way_to_ask_for_caching_becomes_a_marker(url, request_, markers):
    assert read(url, request_).markers == tuple(Marker(*marker) for marker in markers)


def test_scope_holds_what_decides_which_cache_is_reached():
    answer = {"id": "r1", "provider": "Azure", "service_tier": "flex"}
    snapshot = read(CHAT, {"prompt_cache_key": "ann"}, answer, response_headers={"openai-organization": "acme"})
    assert snapshot.scope == {
        "prompt_cache_key": digest("ann"),
        "upstream": "Azure",
        "service_tier": "flex",
        "organization": "acme",
    }


@pytest.mark.parametrize(
    ("url", "body", "expected"),
    [
        (
            f"{BEDROCK}/invoke",
            {"anthropic_version": "v"},
            ("anthropic", "eu.anthropic.claude-sonnet-4-5-v1:0", "eu-west-1"),
        ),
        (
            f"{BEDROCK}/invoke",
            {"schemaVersion": "v"},
            ("bedrock-converse", "eu.anthropic.claude-sonnet-4-5-v1:0", "eu-west-1"),
        ),
        (
            "https://x.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude@1:streamRawPredict",
            {"anthropic_version": "v"},
            ("anthropic", "claude@1", "us-east5"),
        ),
        ("https://a.openai.azure.com/openai/deployments/mine/chat/completions?v=1", {}, ("openai-chat", "mine", None)),
    ],
)
def test_a_cloud_url_names_the_model_and_region(url, body, expected):
    snapshot = read(url, body | {"messages": []})
    assert (snapshot.api, snapshot.model, snapshot.scope.get("region")) == expected


@pytest.mark.parametrize(("origin", "host"), [("https://A.test:443", "a.test"), ("http://[::1]:8080", "[::1]:8080")])
def test_a_host_has_its_port_unless_that_is_the_default(origin, host):
    assert read(f"{origin}/v1/messages", REQUESTS[ANTHROPIC]).host == host


def test_coding_agents_tag_their_own_calls_unless_the_user_has():
    headers = {
        "x-claude-code-session-id": "s1",
        "x-claude-code-agent-id": "a1",
        "x-claude-code-request-class": "subagent",
        "x-claude-code-context-compacted": "auto",
    }
    snapshot = read(ANTHROPIC, request_headers=headers, tags={"source": "mine"})
    assert (snapshot.tags, snapshot.compacted) == ({"conversation": "s1", "agent": "a1", "source": "mine"}, True)
    assert read(RESPONSES, {"client_metadata": {"session_id": "s", "thread_id": "s"}}).tags == {"conversation": "s"}
    assert read(RESPONSES, {"client_metadata": {"session_id": "s", "thread_id": "t"}}).tags["agent"] == "t"


def test_a_continued_thread_leaves_unknown_what_it_does_not_resend():
    body = b'{"thread": {"type": "continue", "previous_message_id": "r0"}, "messages": [{"content": "Hi"}]}'
    snapshot = read(ANTHROPIC, body)
    assert (snapshot.partial, snapshot.parent_id, snapshot.tools, snapshot.system) == (True, "r0", None, None)
    assert "cache_control" not in snapshot.settings


def test_a_server_side_conversation_is_partial_and_tagged():
    snapshot = read(RESPONSES, {"conversation": {"id": "conv_1"}, "input": [{"role": "developer", "content": "Hi"}]})
    assert (snapshot.partial, snapshot.tags["conversation"], snapshot.messages.count) == (True, "conv_1", 1)


def test_a_continued_response_does_not_inherit_instructions_or_tools():
    snapshot = read(RESPONSES, b'{"previous_response_id": "r0", "input": "Hi"}')
    assert (snapshot.parent_id, snapshot.tools.count, snapshot.system.count) == ("r0", 0, 0)


def test_an_applications_notice_of_compaction_is_carried():
    snapshot = read(CHAT, compacted=True, compaction_level="snip")
    assert (snapshot.compacted, snapshot.compaction_level) == (True, "snip")
