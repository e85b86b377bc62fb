from datetime import UTC, datetime

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.model.prompt import Marker
from cacheblame.model.snapshot import AdvisorStep, Snapshot, Usage
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.pricing.prices import Prices, read_prices
from cacheblame_detector.pricing.rates import PrivatePrice
from tests.support.captures import analyzed

WHEN = datetime(2026, 12, 1, 12, tzinfo=UTC)
TOKENS = st.integers(0, 150_000)


def call(model, usage, seconds=0, **fields):
    return Snapshot(
        id=str(seconds), time_us=int(WHEN.timestamp() + seconds) * 10**6, usage=usage, model=model, **fields
    )


@pytest.mark.parametrize(
    ("host", "model"),
    [
        ("api.anthropic.com", "claude-sonnet-4-5"),
        ("api.anthropic.com", "claude-haiku-5-5"),
        ("api.openai.com", "gpt-5.6-sol"),
        ("api.deepseek.com", "deepseek-chat"),
        ("openrouter.ai", "openai/gpt-5.4"),
        ("bedrock-runtime.us-east-1.amazonaws.com", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    ],
)
@given(uncached=TOKENS, read=TOKENS, short=TOKENS, long=TOKENS, output=TOKENS)
def test_a_cost_is_what_genai_prices_charges(host, model, uncached, read, short, long, output):
    usage = Usage(uncached, read, short + long, output, cache_write_1h_tokens=long)
    theirs = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        cache_read_tokens=read,
        cache_write_tokens=short + long,
        cache_write_1h_tokens=long,
        output_tokens=output,
    )
    expected = genai_prices.calc_price(theirs, model, provider_api_url=f"https://{host}/", genai_request_timestamp=WHEN)
    assert Prices().cost_usd(call(model, usage, host=host)) == pytest.approx(float(expected.total_price))


@pytest.mark.parametrize(
    ("host", "model"),
    [
        ("api.anthropic.com", "claude-sonnet-4-20250514"),
        ("bedrock-runtime.us-east-1.amazonaws.com", "us.anthropic.claude-sonnet-4-20250514-v1:0"),
        ("aiplatform.googleapis.com", "claude-sonnet-4@20250514"),
        ("openrouter.ai", "anthropic/claude-sonnet-4"),
    ],
)
@pytest.mark.parametrize(("read", "dollars"), [(100_000, 0.3 + 0.03 + 0.015), (200_000, 0.6 + 0.12 + 0.0225)])
def test_sonnet_4_costs_more_above_200_000_tokens(host, model, read, dollars):
    assert Prices().cost_usd(call(model, Usage(100_000, read, 0, 1_000), host=host)) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("where", "model", "per_million"),
    [
        ({"host": "127.0.0.1:4000"}, "claude-haiku-4-5", 1),
        ({"host": "gateway.example"}, "anthropic/claude-4.5-opus-20251124", 5),
        ({"host": "gateway.example"}, "openai/gpt-5.4", 2.5),
        ({"host": "gateway.example"}, "bedrock/us.anthropic.claude-sonnet-4-6", 3.3),
        ({"host": "gateway.example"}, "vertex_ai/claude-sonnet-4-5@20250929", 3),
        ({"host": "gateway.example"}, "openrouter/anthropic/claude-sonnet-4.5", 3),
        ({"host": "api.cheap-tokens.example"}, "claude-haiku-4-5", None),
        ({"host": "llm.acme.example", "scope": {"organization": "#1"}}, "claude-haiku-4-5", 1),
        ({}, "claude-sonnet-4-5[1m]", 3),
        ({"seller": "groq"}, "openai/gpt-oss-120b", 0.15),
        ({"host": "eu.api.openai.com"}, "gpt-5.4", 2.75),
        ({"host": "eu.api.openai.com"}, "gpt-4.1", 2),
        ({"host": "us-east5-aiplatform.googleapis.com", "scope": {"region": "us-east5"}}, "claude-sonnet-4-6", 3.3),
        ({"host": "aiplatform.googleapis.com", "scope": {"region": "global"}}, "claude-sonnet-4-6", 3),
        ({"host": "api.anthropic.com", "scope": {"region": "us"}}, "claude-sonnet-4-6", 3.3),
        ({"host": "api.openai.com", "scope": {"service_tier": "flex"}}, "gpt-5.4", 1.25),
        ({"scope": {"service_tier": "flex"}}, "us.amazon.nova-pro-v1:0", 0.4),
        ({"scope": {"service_tier": "priority"}}, "us.amazon.nova-pro-v1:0", 1.4),
        ({"settings": {"fast_mode": True}}, "claude-opus-4-6", 30),
        ({"settings": {"fast_mode": True}}, "claude-opus-5", 10),
        ({"scope": {"service_tier": "priority"}}, "gpt-3.5-turbo", None),
        ({"host": "localhost:11434"}, "deepseek-r1:8b", None),
        ({"host": "localhost:8000"}, "deepseek-ai/DeepSeek-V4-Flash", None),
        ({"host": "localhost:8000"}, "openai/gpt-oss-120b", None),
        ({"host": "dashscope-intl.aliyuncs.com"}, "deepseek-v4-pro", None),
        ({"host": "api.groq.com"}, "claude-sonnet-4-6", None),
        ({"seller": "ollama"}, "deepseek-r1", None),
        ({}, "ollama_chat/deepseek-r1", None),
    ],
)
def test_a_call_is_priced_from_the_list_of_whoever_sold_it(where, model, per_million):
    cost = Prices().cost_usd(call(model, Usage(100_000, 0, 0, 0), **where))
    assert cost == (per_million and pytest.approx(per_million / 10))


def test_a_reported_cost_wins_over_a_list_price_and_a_private_price_over_both():
    reported = call("claude-haiku-4-5", Usage(100_000, 0, 0, 0), reported_cost_usd=0.07)
    assert Prices().cost_usd(reported) == 0.07
    assert Prices({"claude": PrivatePrice(2, 0, 0)}).cost_usd(reported) == pytest.approx(0.2)


def test_a_host_that_the_prices_file_calls_a_gateway_has_the_providers_price():
    prices = read_prices('gateways = ["LLM.acme.example"]\n[house]\ninput = 2\noutput = 8\ncache_read = 1')
    usage = Usage(100_000, 0, 0, 0)
    hosts = ("llm.acme.example", "llm.acme.example:8443", "api.other.example")
    assert [prices.cost_usd(call("claude-haiku-4-5", usage, host=host)) for host in hosts] == pytest.approx(
        [0.1, 0.1, None]
    )
    assert prices.cost_usd(call("house", usage, host=hosts[2])) == pytest.approx(0.2)
    with pytest.raises(ValueError, match="list of host names"):
        read_prices('gateways = ["https://llm.acme.example/v1"]')


def test_without_a_count_of_output_the_cost_is_unknown_and_the_loss_is_not():
    usages = Usage(0, 100_000, 0), Usage(0, 0, 100_000)
    calls = [call("claude-sonnet-4-5", usage, n, tags={"conversation": "c"}) for n, usage in enumerate(usages)]
    summary = analyze(calls, Detector()).summary
    assert (summary.cost_usd, summary.unpriced_requests, summary.lost_usd) == (None, 2, pytest.approx(0.345))


def test_an_advisor_step_is_priced_as_its_own_model():
    advice = Usage(10_000, 0, 0, 1_000)
    costs = [
        Prices().cost_usd(call("claude-haiku-4-5", Usage(30_000, 0, 0, 1_000), advisor_steps=(step,)))
        for step in (AdvisorStep("claude-opus-4-6", advice), AdvisorStep("house-model", advice))
    ]
    assert costs == [pytest.approx(0.02 + 0.05 + 0.025), None]


@pytest.mark.parametrize(
    ("fields", "long_write"),
    [
        ({"reported_cost_usd": 0.6}, 100_000),
        ({"reported_cost_usd": 0.375, "markers": (Marker("system", 0, 3_600),)}, 0),
        ({"reported_cost_usd": 0.4875}, 50_000),
        ({"reported_cost_usd": 0.1, "markers": (Marker("system", 0, 3_600),)}, 100_000),
        ({"markers": (Marker("system", 0, 300),)}, 0),
        ({}, 0),
    ],
)
def test_one_hour_writes_are_inferred_where_the_usage_does_not_state_them(fields, long_write):
    write = Usage(0, 0, 100_000, 0)
    unstated = call("claude-sonnet-4-6", write, lifetime_unstated=True, **fields)
    assert billed_usage(unstated).cache_write_1h_tokens == long_write
    assert billed_usage(call("claude-sonnet-4-6", write, **fields)) == write


def test_a_request_that_does_not_report_its_read_is_left_out_of_the_hit_rate_and_the_cost():
    silent, measured = (
        call("claude-sonnet-4-6", Usage(100_000, output_tokens=0)),
        call("claude-sonnet-4-6", Usage(100, 900, 0, 0), 1),
    )
    alone = analyze([silent], Detector()).summary
    assert (alone.hit_rate, alone.cost_usd, alone.unmeasured_tokens, alone.caveats) == (None, None, 100_000, {})
    both = analyze([silent, measured], Detector()).summary
    assert (both.hit_rate, both.cost_usd) == pytest.approx((0.9, 0.00057))
    assert both.caveats == {
        "hit_rate": "without 1 request that did not report cache use",
        "cost_usd": "without 1 request of unknown cost",
    }


def test_without_a_read_price_a_loss_is_unknown():
    usages = Usage(0, 100_000, 0, 0), Usage(100_000, 0, 0, 0)
    calls = [call("gpt-4-turbo", usage, n, tags={"conversation": "c"}) for n, usage in enumerate(usages)]
    summary = analyze(calls, Detector()).summary
    assert (summary.lost_tokens, summary.lost_usd, summary.unpriced_requests) == (100_000, None, 1)
    assert summary.cost_usd == pytest.approx(1)


@pytest.mark.parametrize(
    ("model", "fields", "window"),
    [
        ("claude-sonnet-4-5", {}, None),
        ("claude-sonnet-4-5", {"settings": {"betas": None}}, 200_000),
        ("claude-sonnet-4-5", {"settings": {"betas": ["context-1m-2025-08-07"]}}, 1_000_000),
        ("claude-sonnet-4-6", {}, 1_000_000),
        ("claude-opus-4-5", {}, 200_000),
    ],
)
def test_a_window_that_a_beta_widens_is_unknown_where_betas_are_not_recorded(model, fields, window):
    assert Prices().context_window(call(model, Usage(), **fields), 170_000) == window


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "advisor.jsonl": {"cost_usd": 0.07287},
        "bedrock-app-profile.jsonl.gz": {"unpriced_requests": 0, "unpriced_findings": 0},
        "bedrock-no-cachepoint.jsonl.gz": {"cause": "marker_missing"},
        "billing-block-bedrock.jsonl.gz": {"cause": "system_changed"},
        "codex-compaction.jsonl": {"requests": 2, "cost_usd": 0.670644},
        "codex-priority.jsonl": {"cost_usd": 1.25},
        "dashscope-deepseek.jsonl": {"cost_usd": None},
        "gemini-flex.jsonl": {"cost_usd": 0.15},
        "gpt-default-24h.jsonl.gz": {"cause": "system_changed"},
        "kimi-stream.jsonl": {"cache_read_tokens": 9_000, "input_tokens": 1_000, "output_tokens": 20},
        "ollama-local.jsonl": {"cost_usd": None},
        "openrouter-1h.jsonl.gz": {"cost_usd": 0.16248, "lost_usd": 0.078},
        "openrouter-unpriced.jsonl": {"cost_usd": 0.02},
        "qwen-expired.jsonl.gz": {"cache_write_tokens": 20_000},
        "responses-compact.jsonl": {"requests": 2},
        "vertex-regional.jsonl": {"cost_usd": 0.33},
        "xai-reasoning.jsonl": {"output_tokens": 3_100, "cost_usd": 0.0108},
    }.items(),
)
def test_the_numbers_agree_with_their_sources(shared, name, expected):
    report = analyzed(shared / "data" / "mismatches" / name)
    found = report["summary"] | next(iter(report["incidents"]), {})
    assert {field: found[field] for field in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("long", "dollars"), [(0, 0.345), (100_000, 0.57), (50_000, 0.4575)])
def test_a_loss_is_what_was_paid_less_the_read_price(long, dollars):
    usages = Usage(0, 100_000, 0, 0), Usage(0, 0, 100_000, 0, cache_write_1h_tokens=long)
    calls = [call("claude-sonnet-4-5", usage, n, tags={"conversation": "c"}) for n, usage in enumerate(usages)]
    assert analyze(calls, Detector()).summary.lost_usd == pytest.approx(dollars)


def test_an_unknown_price_is_null_until_a_private_one_is_given():
    usages = Usage(0, 100_000, 0, 0), Usage(100_000, 0, 0, 0)
    calls = [call("house-model-2", usage, n, tags={"conversation": "c"}) for n, usage in enumerate(usages)]
    report = analyze(calls, Detector())
    assert (report.summary.cost_usd, report.summary.unpriced_requests, report.summary.lost_usd) == (None, 2, None)
    assert (report.findings[0].lost_usd, report.incidents[0].lost_usd) == (None, None)
    prices = Prices({"house": PrivatePrice(100, 1, 1), "house-model": PrivatePrice(input=10, output=1, cache_read=1)})
    summary = analyze(calls, Detector(prices=prices)).summary
    assert (summary.cost_usd, summary.lost_usd) == pytest.approx((1.1, 0.9))
