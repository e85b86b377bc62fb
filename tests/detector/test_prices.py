from datetime import UTC, datetime

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.pricing.prices import Prices, PrivatePrice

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
        ("openrouter.ai", "anthropic/claude-sonnet-4.5"),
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


def test_a_model_behind_a_gateway_is_priced_by_its_name():
    assert Prices().cost_usd(call("claude-haiku-4-5", Usage(1_000_000), host="127.0.0.1:4000")) == pytest.approx(1)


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
