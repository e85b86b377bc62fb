import pytest

from cacheblame.model.snapshot import AdvisorStep, Usage
from tests.support.wire import ANTHROPIC, BEDROCK, CHAT, CONVERSE, GEMINI, REQUESTS, RESPONSES, read, sse

COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"total_tokens": 140, "completion_tokens_details": {"reasoning_tokens": 30}}, Usage(100, None, None, 40)),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 8}}, Usage(100, None, None, 10)),
        ({"total_tokens": 140}, Usage(100, None, None, 40)),
        ({"total_tokens": 140, "cached_tokens": 30}, Usage(70, 30, None, 10)),
        ({"prompt_tokens_details": {"cached_tokens": 0, "cache_creation_input_tokens": 90}}, Usage(10, 0, 90, 10)),
    ],
)
def test_counts_of_servers_that_imitate_openai(usage, expected):
    assert read(CHAT, response={"usage": COUNTS | usage}).usage == expected


def test_usage_inside_the_last_choice_of_a_stream():
    events = [{"choices": [{"delta": {}}]}, {"choices": [{"usage": COUNTS | {"cached_tokens": 90}}]}]
    assert read(CHAT, response=sse(events)).usage == Usage(10, 90, None, 10)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.02}, 0.02),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.03}}, 0.03),
        ({"cost_in_usd_ticks": 400_000_000}, 0.04),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": True}, None),
    ],
)
def test_a_cost_in_the_usage_is_kept(usage, cost):
    assert read(CHAT, response={"usage": COUNTS | usage}).reported_cost_usd == cost


@pytest.mark.parametrize(("total", "cached"), [(110, 0), (500, None), (None, None)])
def test_bedrocks_missing_cache_counts_are_zero_only_where_its_total_shows_it(total, cached):
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": total}
    assert read(CONVERSE, response={"usage": usage}).usage == Usage(100, cached, cached, 10)


def test_an_advisor_step_keeps_its_model():
    steps = [{"type": "message"}, {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 7}]
    snapshot = read(ANTHROPIC, response={"usage": {"input_tokens": 1, "iterations": steps}})
    assert (snapshot.usage.input_tokens, snapshot.advisor_steps) == (8, (AdvisorStep("claude-opus-5", Usage(7)),))


@pytest.mark.parametrize("stated", [{"serviceTier": "flex"}, {"trafficType": "ON_DEMAND_FLEX"}])
def test_geminis_flex_tier(stated):
    assert read(GEMINI, response={"usageMetadata": stated}).scope == {"service_tier": "flex"}


def test_bedrocks_tier_and_the_speed_that_claude_ran_at():
    assert read(CONVERSE, response={"serviceTier": {"type": "flex"}}).scope["service_tier"] == "flex"
    speeds = [read(ANTHROPIC, {"speed": "fast"}, {"usage": {"speed": ran}}) for ran in ("fast", "standard")]
    assert [each.settings["fast_mode"] for each in speeds] == [True, None]


def test_the_model_behind_a_profile_is_the_one_that_the_response_names():
    profile = BEDROCK.rpartition("/")[0] + "/arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Aapplication-inference-profile%2Fq1"
    request, response = REQUESTS[ANTHROPIC] | {"anthropic_version": "1"}, {"model": "claude-sonnet-4-6"}
    assert read(f"{profile}/invoke", request, response).model == "claude-sonnet-4-6"
    assert read(f"{BEDROCK}/invoke", request, response).model == "eu.anthropic.claude-sonnet-4-5-v1:0"


def test_the_billing_block_is_prompt_text_on_a_cloud():
    request = REQUESTS[ANTHROPIC] | {"system": [{"type": "text", "text": "x-anthropic-billing-header: v=1;"}]}
    assert read(ANTHROPIC, request).system.count == 0
    assert read(f"{BEDROCK}/invoke", request | {"anthropic_version": "1"}).system.count == 1


def test_a_call_that_compacts_is_a_request():
    assert read(f"{RESPONSES}/compact", REQUESTS[RESPONSES], {"usage": {"input_tokens": 9}}).usage == Usage(9)
