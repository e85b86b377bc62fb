import pytest

from cacheblame import fork
from cacheblame.providers.models import HOUR, MINUTE, cache_rules, canonical_name


@pytest.mark.parametrize("model", ["gpt-5.6", "gpt-5.10", "gpt-5.12-sol", "gpt-6.2-astra", "gpt-10", "openai/gpt-5.10"])
def test_later_gpt_models_take_markers_for_the_detector_and_for_forks(model):
    rules = cache_rules(model)
    assert (rules.lifetime_seconds, rules.marker_lifetimes) == (30 * MINUTE, (30 * MINUTE, 12 * HOUR))
    forked = fork({"model": model, "messages": [{"role": "user", "content": "Hi"}]}, [], cache_tail=False)
    assert forked["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5-2025-08-07", "gpt-5.4", "gpt-5.5", "gpt-35-turbo", "gpt-oss-120b"])
def test_earlier_gpt_models_take_no_markers(model):
    assert cache_rules(model).marker_lifetimes == ()


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-5-20251124",
        "anthropic/claude-4.5-opus-20251124",
        "openrouter/anthropic/claude-opus-4.5-20251124:thinking",
        "us-gov.anthropic.claude-opus-4-5-20251124-v1:0",
        "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-5-20251124-v1:0",
        "publishers/anthropic/models/claude-opus-4-5@20251124",
        "Claude-Opus-4-5-20251124[1m]",
    ],
)
def test_every_spelling_of_a_model_has_one_name_and_one_set_of_rules(model):
    assert canonical_name(model) == "claude-opus-4-5-20251124"
    assert cache_rules(model).minimum_tokens == 4_096


@pytest.mark.parametrize(("model", "marked"), [("glm-5", False), ("sonnet", True), ("us.amazon.nova-pro-v1:0", True)])
def test_only_a_model_that_may_be_claude_gets_its_rules_from_the_api(model, marked):
    assert cache_rules(model, "anthropic").needs_markers == marked
