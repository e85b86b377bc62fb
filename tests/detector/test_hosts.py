"""Gateways and servers that do not cache as their model's name suggests."""

from functools import partial

import pytest
from msgspec.structs import replace

from cacheblame.model.snapshot import Usage
from cacheblame.providers.hosts import host_kind
from cacheblame_cli.demo.provider import Provider
from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.filters import Filter
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.pricing.prices import Prices
from tests.support.scenes import MARKER, Scene, as_chat, image, text, unmark
from tests.support.stored import assert_agrees_with_analyze, assert_totals_equal_rows, take

GATEWAY = "http://localhost:4000/v1/messages"
LOCAL = "http://localhost:8080/v1/chat/completions"


def behind(url, gateway=None):
    scene = Scene()
    scene.url, scene.gateway = url, gateway
    return scene, scene.agent()


def chat_with(model):
    def edit(request):
        as_chat(request)
        request["model"] = model

    return {"edit": edit, "chat": True}


def found(scene, change=lambda snapshot: snapshot):
    return analyze(map(change, scene.snapshots("none")), Detector()).findings


def causes(findings):
    return [(finding.request_id, finding.cause) for finding in findings]


def reading(snapshot, read):
    """As from a server that reports no writes."""
    return replace(snapshot, usage=Usage(snapshot.usage.prompt_tokens - read, read, None, 20))


@pytest.mark.parametrize("sections", [["system", "messages"], ["messages"]], ids=["all", "on messages"])
def test_markers_that_a_gateway_drops_are_named(sections):
    scene, agent = behind(GATEWAY, lambda request: [unmark(request, section) for section in sections])
    ids = agent.run(4)
    findings = found(scene)
    assert causes(findings) == [(id, "marker_ignored") for id in ids[3 - len(sections) :]]
    assert "localhost:4000 seems to drop" in findings[0].fix
    assert len({finding.incident_id for finding in findings}) == 1


def only_the_uncached_input(each):
    return replace(each, usage=Usage(each.usage.input_tokens, 0, 0, 20))


def the_true_cost_of_one_total(each):
    return replace(each, usage=Usage(each.usage.prompt_tokens, 0, 0, 20), reported_cost_usd=Prices().cost_usd(each))


def no_cache_fields(each):
    return replace(each, usage=Usage(each.usage.prompt_tokens, None, None, 20))


@pytest.mark.parametrize("report", [only_the_uncached_input, the_true_cost_of_one_total, no_cache_fields])
def test_a_gateway_that_hides_cache_counts_is_not_said_to_drop_markers(report):
    scene, agent = behind(GATEWAY)
    agent.system = scene.prose(80_000)
    agent.run(4)
    analysis = analyze(map(report, scene.snapshots("none")), Detector())
    assert analysis.findings == []
    assert analysis.not_flagged["usage_unknown"] >= 4


@pytest.mark.parametrize("report", [only_the_uncached_input, the_true_cost_of_one_total])
@pytest.mark.parametrize("with_spans", [0, 1, -1], ids=["alone", "before their spans", "after their spans"])
def test_hidden_cache_counts_are_left_out_of_the_hit_rate(report, with_spans, sqlite_store):
    scene, agent = behind(GATEWAY)
    agent.system = scene.prose(80_000)
    agent.run(4)
    hidden = list(map(report, scene.snapshots()[1:]))
    scene.url = None
    scene.agent().run(3)
    direct = scene.snapshots()[5:]
    spans = [replace(each, tools=None, system=None, messages=None, markers=None) for each in hidden]
    records = [*hidden, *direct, *spans][::with_spans] if with_spans else hidden + direct

    summary, without_them = (analyze(each, Detector()).summary for each in (records, direct))
    assert (summary.hit_rate, summary.unmeasured_requests) == (without_them.hit_rate, 4)
    assert summary.unpriced_requests == (4 if report is only_the_uncached_input else 0)
    for record in records:
        take(sqlite_store, [record])
    assert traffic.summary(sqlite_store, Filter()).hit_rate == pytest.approx(summary.hit_rate)
    assert take(sqlite_store, hidden).duplicates == 4
    assert_agrees_with_analyze(sqlite_store, records)
    assert_totals_equal_rows(sqlite_store)


def test_a_read_of_zero_without_a_count_of_writes_has_no_known_cause():
    scene, agent = behind(GATEWAY)
    ids = agent.run(3)
    findings = found(scene, lambda each: reading(each, 0))
    assert causes(findings) == [(id, "unexplained") for id in ids[1:]]
    assert "either drops cache markers or hides the cache counts" in findings[0].fix


def test_a_gateway_that_has_kept_an_entry_past_five_minutes_is_not_said_to_drop_the_lifetime():
    scene, agent = behind(GATEWAY)
    agent.marker = MARKER | {"ttl": "1h"}
    agent.run(2, after=600)
    scene.evict()
    evicted = agent.step(after=600)
    unstated = partial(replace, lifetime_unstated=True)
    assert causes(found(scene, unstated)) == [(evicted, "provider_miss")]


def test_dropped_markers_are_named_in_one_shot_requests_too():
    scene, agent = behind(GATEWAY, lambda request: [unmark(request, section) for section in ("system", "messages")])
    ids = [scene.agent(like=agent).send() for _ in range(3)]
    assert causes(found(scene)) == [(id, "marker_ignored") for id in ids[1:]]


def test_a_gateway_that_drops_only_the_markers_on_tool_results_is_named():
    def drop(request):
        if request["messages"][-1]["content"][-1]["type"] == "tool_result":
            unmark(request, "messages")

    scene, agent = behind(GATEWAY, drop)
    agent.chat()
    agent.send()
    ids = [agent.step(), agent.step()]
    assert causes(found(scene)) == [(id, "marker_ignored") for id in ids]


@pytest.mark.parametrize("writes", [None, 0])
def test_a_local_server_under_claudes_name_is_judged_by_its_reads(writes):
    scene, agent = behind(GATEWAY)
    agent.run(3)
    agent.system += "\nBe brief."
    edited = agent.run(1)[0]
    scene.evict()
    evicted = agent.step()

    def without_writes(each):
        usage = reading(each, each.usage.cache_read_tokens).usage
        return replace(each, usage=replace(usage, cache_write_tokens=writes))

    assert causes(found(scene, without_writes)) == [(edited, "system_changed"), (evicted, "provider_miss")]


@pytest.mark.parametrize("stated", [True, False], ids=["billed as short", "not itemised"])
def test_a_lifetime_that_is_dropped_only_from_messages_is_named(stated):
    scene, agent = behind(GATEWAY, lambda request: request["messages"][-1]["content"][-1].update(cache_control=MARKER))
    agent.marker = MARKER | {"ttl": "1h"}
    agent.chat()
    agent.send()
    late = agent.step(after=600)

    def unstated(each):
        return replace(each, lifetime_unstated=True, usage=replace(each.usage, cache_write_1h_tokens=0))

    [finding] = found(scene) if stated else found(scene, unstated)
    assert (finding.request_id, finding.place, "was billed" in finding.summary) == (late, "lifetime", stated)


def test_one_shot_requests_that_keep_missing_a_shared_start_are_the_providers_misses():
    scene, agent = behind(None)
    ids = []
    for _ in range(4):
        scene.evict()
        ids.append(scene.agent(like=agent).send(as_chat, chat=True, after=40))
    findings = found(scene)
    assert causes(findings) == [(id, "provider_miss") for id in ids[2:]]
    assert "prompt_cache_key" in findings[0].fix
    assert scene.report(predict=True).findings == []


def test_a_host_that_reports_no_writes_is_not_expected_to_read_more_than_was_marked():
    scene, agent = behind(GATEWAY)
    agent.system = scene.prose(100_000)
    agent.messages[0]["content"] = [text(scene.prose(60_000))]
    agent.run(1, lambda request: unmark(request, "messages"))

    def dense_without_writes(each):
        read = each.usage.cache_read_tokens
        return replace(each, usage=Usage(each.usage.prompt_tokens - read + 9_000, read, None, 20))

    assert [finding.cause for finding in found(scene, dense_without_writes)] == ["marker_misplaced"]


@pytest.mark.parametrize("system_size", [2_000, 12_000])
@pytest.mark.parametrize("chat", [False, True], ids=["marked", "automatic"])
def test_a_long_file_after_a_shared_start_does_not_make_that_start_look_larger(chat, system_size):
    def attach(request):
        unmark(request, "messages")
        if chat:
            as_chat(request)
            request["messages"][-1]["content"] = [{"type": "image_url", "image_url": {"url": scene.prose(50)}}]
        else:
            request["messages"][-1]["content"].append(image(len(scene.exchanges)))

    scene, first = behind(LOCAL if chat else GATEWAY)
    first.tools, first.system = [], scene.prose(system_size)
    for _ in range(6):
        scene.agent(like=first).send(attach, chat=chat)
    longer = lambda each: replace(each, usage=replace(each.usage, input_tokens=each.usage.input_tokens + 40_000))  # noqa: E731
    assert found(scene, longer) == []


def test_a_server_that_keeps_the_prompt_at_its_context_size_is_named():
    def shift(request):
        request["messages"][2:] = request["messages"][2:][-6:]

    scene, agent = behind(LOCAL, shift)
    ids = agent.run(5, **chat_with("llama"))
    assert [(each.request_id, each.place) for each in found(scene)] == [(id, "shrank") for id in ids[4:]]


def test_dense_text_after_the_marker_does_not_look_like_a_dropped_marker():
    scene, agent = behind(GATEWAY)
    for _ in range(3):
        scene.agent(like=agent).send(lambda request: unmark(request, "messages"))
    dense = lambda each: replace(each, usage=replace(each.usage, input_tokens=500))  # noqa: E731
    assert found(scene, dense) == []


def test_a_lifetime_that_a_gateway_drops_is_no_expiry():
    def shorten(request):
        for block in (request["system"][-1], request["messages"][-1]["content"][-1]):
            block["cache_control"] = MARKER

    scene, agent = behind(GATEWAY, shorten)
    agent.marker = MARKER | {"ttl": "1h"}
    agent.run(1)
    late, later = agent.step(after=600), agent.step(after=4_000)
    assert causes(found(scene)) == [(late, "marker_ignored"), (later, "expired")]


def test_a_server_that_speaks_anthropics_api_and_caches_without_markers_is_judged_by_its_usage():
    scene, agent = behind("http://localhost:30000/v1/messages")
    agent.settings["model"] = "Qwen3-Coder"

    def bill(request):
        request["system"].insert(0, text(f"x-anthropic-billing-header: cch={len(scene.exchanges):05x};"))

    ids = agent.run(3, bill)
    findings = analyze([reading(each, 3_000) for each in scene.snapshots()], Detector()).findings
    assert causes(findings) == [(id, "system_changed") for id in ids[1:]]
    assert "CLAUDE_CODE_ATTRIBUTION_HEADER=0" in findings[0].fix


def test_a_local_server_without_a_cache_is_not_blamed_for_its_markers():
    scene, agent = behind("http://localhost:11434/v1/messages")
    agent.settings["model"] = "llama3"
    agent.run(3)
    assert found(scene, lambda each: replace(each, usage=Usage(each.usage.prompt_tokens, 0, 0, 20))) == []


def test_an_unknown_host_is_learned_to_need_markers_from_its_writes():
    scene, agent = behind("https://llm.example.com/v1/messages")
    agent.settings["model"] = "house-model"
    agent.run(1)
    other = scene.agent()
    other.settings, other.marker = agent.settings, None
    ids = other.run(2)
    as_openai = lambda each: replace(each, api="openai-chat")  # noqa: E731
    assert causes(found(scene, as_openai)) == [(id, "marker_missing") for id in ids[1:]]


@pytest.mark.parametrize(("host", "expected"), [("dashscope.aliyuncs.com", ["marker_missing"] * 2), ("gpu-1:8000", [])])
def test_qwen_needs_markers_at_alibaba_but_not_on_ones_own_server(host, expected):
    scene, agent = behind(f"https://{host}/v1/chat/completions")
    agent.run(2, **chat_with("qwen3.6-plus"))
    assert [finding.cause for finding in found(scene, lambda each: reading(each, 0))] == expected


@pytest.mark.parametrize(("model", "expected"), [("gpt-5.6", ["marker_misplaced"] * 2), ("gpt-4.1", [])])
def test_one_shot_requests_need_a_breakpoint_after_their_instructions_from_gpt_5_6_on(model, expected):
    scene, agent = behind(None)
    for _ in range(3):
        scene.agent(like=agent).send(**chat_with(model))
    findings = found(scene)
    assert [finding.cause for finding in findings] == expected
    assert all("prompt_cache_breakpoint" in finding.fix for finding in findings)


def test_a_request_without_usage_does_not_shift_the_blame_for_a_missing_breakpoint_to_the_provider():
    scene, agent = behind(None)
    ids = [scene.agent(like=agent).send(**chat_with("gpt-5.6")) for _ in range(12)]
    findings = found(scene, lambda each: replace(each, usage=Usage()) if each.id == ids[-2] else each)
    assert causes(findings)[-1] == (ids[-1], "marker_misplaced")


def test_gpt_5_6_does_not_look_back_over_many_new_turns():
    scene, agent = behind(None)
    agent.run(2, **chat_with("gpt-5.6"))
    for _ in range(25):
        agent.chat(50)
    last = agent.send(**chat_with("gpt-5.6"))
    assert causes(found(scene)) == [(last, "lookback_exceeded")]


def test_a_gateway_that_moves_a_late_system_message_to_the_top_is_named():
    def hoist(request):
        late = [message for message in request["messages"] if message["role"] == "system"]
        request["messages"] = [message for message in request["messages"] if message not in late]
        request["system"][:0] = [
            block for message in late for block in message["content"] if "cache_control" not in block
        ]

    scene, agent = behind(GATEWAY, hoist)
    agent.run(2)
    agent.call()
    agent.messages.insert(-1, {"role": "system", "content": [text("The picture was scaled down.")]})
    hoisted = agent.send()
    agent.step()
    [finding] = found(scene)
    assert (finding.request_id, finding.cause, finding.place) == (hoisted, "system_changed", "late system message")


def test_a_template_that_drops_reasoning_when_the_user_speaks_is_named():
    def think(request):
        chat_with("qwen3")["edit"](request)
        for message in request["messages"]:
            if "tool_calls" in message:
                message["reasoning_content"] = "Let me look. " * 20

    def render(request):
        last_question = max(index for index, each in enumerate(request["messages"]) if each["role"] == "user")
        for message in request["messages"][last_question:]:
            message["content"] = message.get("reasoning_content", "") + message["content"]

    scene, agent = behind(LOCAL, render)
    agent.run(3, think, chat=True)
    agent.chat(2_000)
    asked = agent.send(think, chat=True)
    [finding] = found(scene)
    assert (finding.request_id, finding.cause) == (asked, "messages_changed")
    assert "preserve_thinking" in finding.fix


def test_misses_that_keep_following_one_kind_of_addition_are_put_down_to_it():
    def count_questions(request):
        request["messages"][0]["content"] += str(sum(each["role"] == "user" for each in request["messages"]))

    scene, agent = behind(LOCAL, count_questions)
    options, asked = chat_with("mistral"), []
    agent.run(2, **options)
    for _ in range(3):
        agent.chat(300)
        asked.append(agent.run(1, **options)[0])
    findings = found(scene)
    assert causes(findings) == list(zip(asked, ["provider_miss", "messages_changed", "messages_changed"], strict=True))
    assert "each new user message" in findings[-1].summary


def test_a_server_that_cuts_the_history_itself_is_named():
    def truncate(request):
        if len(request["messages"]) > 12:
            del request["messages"][2:8]

    scene, agent = behind(None, truncate)
    ids = agent.run(6, as_chat, chat=True)
    [finding] = found(scene)
    assert (finding.request_id, finding.cause, finding.place) == (ids[6], "messages_changed", "shrank")


def test_a_prompt_that_is_shorter_for_a_known_reason_was_not_cut_by_the_server():
    scene, agent = behind(None)
    agent.run(2, lambda request: request["messages"][-1]["content"].append(text(scene.prose(40_000))))
    scene.evict()
    evicted = agent.step()
    assert causes(found(scene)) == [(evicted, "provider_miss")]


def test_a_prompt_is_not_measured_against_a_sum_over_server_steps():
    scene, agent = behind(None)
    searched = agent.run(2)[-1]
    scene.evict()
    evicted = agent.step()
    summed = lambda each: replace(each, summed=True, usage=Usage(9, 90_000, 0)) if each.id == searched else each  # noqa: E731
    assert causes(found(scene, summed)) == [(evicted, "provider_miss")]


def test_a_document_that_turns_citations_on_is_named():
    def cite(request):
        if "citations" in str(request):
            request["system"].insert(0, text("Cite your sources."))

    scene, agent = behind(None, cite)
    agent.run(2)
    agent.chat(100)
    agent.messages[-1]["content"].insert(0, image(1) | {"type": "document", "citations": {"enabled": True}})
    cited = agent.send()
    assert [(each.request_id, each.place) for each in found(scene)] == [(cited, "citations")]


def test_turns_that_rotate_over_replicas_are_the_servers_misses_whatever_the_model():
    scene, agent = behind("http://vllm.internal:8000/v1/chat/completions")
    replicas, ids = [Provider(seed) for seed in range(3)], []
    for number in range(7):
        scene.provider = replicas[number % 3]
        ids.append(agent.step(**chat_with("deepseek-ai/DeepSeek-V4")))
    findings = found(scene)
    assert causes(findings) == [(id, "provider_miss") for id in ids[3:]]
    assert (findings[0].owner, "another replica" in findings[0].summary) == ("provider", True)
    assert f"The cache held up to the end of {ids[0]}, 3 requests before this one." in findings[0].evidence


@pytest.mark.parametrize(
    ("url", "model", "advice"),
    [
        (LOCAL, "llama", "route each conversation"),
        (LOCAL, "gpt-4.1", "prompt_cache_key"),
        (LOCAL, "claude-sonnet-4-5", "Check that localhost:8080"),
        ("https://openrouter.ai/api/v1/chat/completions", "kimi-k2", "provider.order"),
        ("https://api.deepseek.com/chat/completions", "deepseek-chat", "best effort"),
    ],
)
def test_the_advice_for_a_providers_miss_fits_the_host(url, model, advice):
    scene, agent = behind(url)
    agent.run(2, **chat_with(model))
    scene.evict()
    agent.step(**chat_with(model))
    [finding] = found(scene)
    assert (finding.cause, advice in finding.fix) == ("provider_miss", True)
    assert "send the provider" not in finding.fix


@pytest.mark.parametrize(("hits", "flagged"), [("00001111", []), ("01000001", [2, 4, 5, 6]), ("01001111", [2])])
def test_an_erratic_cache_is_flagged_for_a_fall_and_for_a_run_of_misses_after_it_has_worked(hits, flagged):
    scene, agent = behind("https://generativelanguage.googleapis.com/v1beta/openai/chat/completions")
    ids = agent.run(7, **chat_with("gemini-2.5-flash"))
    findings = found(scene, lambda each: each if hits[ids.index(each.id)] == "1" else reading(each, 0))
    assert causes(findings) == [(ids[index], "provider_miss") for index in flagged]


@pytest.mark.parametrize(
    ("kind", "hosts"),
    [
        ("private", "localhost:80 127.0.0.1 [::1]:8000 10.1.2.3:4000 gpu-1 vllm.internal.example llm.default.svc"),
        ("provider", "api.anthropic.com x.openai.azure.com bedrock-runtime.eu-west-1.amazonaws.com"),
        ("other", "openrouter.ai notopenai.com 8.8.8.8 my-gateway.execute-api.us-east-1.amazonaws.com"),
    ],
)
def test_hosts_are_told_apart_by_who_runs_them(kind, hosts):
    assert {host_kind(host) for host in hosts.split()} == {kind}
