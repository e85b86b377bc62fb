import pytest

from cacheblame import fork
from cacheblame.providers.models import HOUR, MINUTE, cache_rules


@pytest.mark.parametrize("model", ["gpt-5.6", "gpt-5.10", "gpt-5.12-sol", "gpt-6.2-astra", "gpt-10", "openai/gpt-5.10"])
def test_later_gpt_models_take_markers_for_the_detector_and_for_forks(model):
    rules = cache_rules(model)
    assert (rules.lifetime_seconds, rules.marker_lifetimes) == (30 * MINUTE, (30 * MINUTE, 12 * HOUR))
    forked = fork({"model": model, "messages": [{"role": "user", "content": "Hi"}]}, [], cache_tail=False)
    assert forked["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5-2025-08-07", "gpt-5.4", "gpt-5.5", "gpt-35-turbo", "gpt-oss-120b"])
def test_earlier_gpt_models_take_no_markers(model):
    assert cache_rules(model).marker_lifetimes == ()
