"""Forecasts where the prompts are unknown, the provider misses, or the input is untidy."""

from dataclasses import replace
from random import Random

import msgspec
import pytest
from msgspec.structs import replace as changed
from pytest import approx

from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Usage
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.forecast import forecast
from tests.support.applications import Application
from tests.support.messy import messy_calls
from tests.support.scenes import START

AGENT = Application()
ANSWERS = Application(conversations=30, turns=1, tools=0, markers=(("system", 300),))
HOURLY = (("system", 3_600), ("newest", 3_600))


def changes(savings):
    return [each.change for each in savings.recommendations]


def usage_only(application, **tags):
    """As telemetry or an agent's log shows the calls."""
    for each in application.snapshots():
        *_, first = each.messages.ancestry()
        named = tags | {"conversation": str(first.prefix)}
        yield changed(each, tools=None, system=None, messages=None, markers=None, tags=named)


def with_misses(snapshots, every):
    for number, each in enumerate(snapshots):
        yield changed(each, usage=Usage(each.usage.prompt_tokens, 0)) if number % every == 0 else each


@pytest.mark.parametrize(
    ("sent", "best", "change"),
    [
        (replace(AGENT, pause_seconds=900), replace(AGENT, pause_seconds=900, markers=HOURLY), "longer_lifetime"),
        (replace(AGENT, markers=HOURLY), AGENT, "shorter_lifetime"),
    ],
)
def test_usage_alone_shows_the_right_lifetime(sent, best, change):
    savings = forecast(usage_only(sent, source="claude-code"), Prices())
    assert changes(savings) == [change]
    assert "PROMPT_CACHING" in savings.recommendations[0].fix
    assert savings.best_input_cost_usd == approx(best.forecast().input_cost_usd, abs=0.03 * savings.input_cost_usd)
    assert changes(forecast(usage_only(best), Prices())) == []


def test_a_gateway_that_drops_markers_is_not_answered_with_more_markers():
    unmarked = replace(AGENT, markers=()).snapshots()
    dropped = [changed(each, usage=other.usage) for each, other in zip(AGENT.snapshots(), unmarked, strict=True)]
    savings = forecast(dropped, Prices())
    assert [(each.kind, each.change) for each in savings.recommendations] == [("routing", "honour_markers")]
    assert savings.best_input_cost_usd == approx(AGENT.forecast().input_cost_usd, rel=0.02)


@pytest.mark.parametrize(
    ("model", "host", "change"), [("gpt-5.4", "api.openai.com", "cache_key"), ("llama", "vllm:8000", "pin_replica")]
)
def test_only_half_of_the_providers_misses_count_as_saved_by_routing(model, host, change):
    healthy = [changed(each, model=model, host=host) for each in replace(AGENT, model="gpt-5.4").snapshots()]
    savings = forecast(with_misses(healthy, every=3), Prices())
    assert changes(savings) == [change]
    assert savings.recommendations[0].saving_tokens == approx(savings.tokens.missed_by_provider / 2, rel=0.01)
    assert (savings.input_cost_usd is None) == (model == "llama")
    assert "less is promised" in savings.workloads[0].note


def test_qwen_at_alibaba_is_told_to_send_markers_only_if_it_reads_nothing_without():
    sent = replace(AGENT, model="gpt-5.4").snapshots()
    reading = [changed(each, model="qwen3.6-plus", host="dashscope.aliyuncs.com") for each in sent]
    assert changes(forecast(reading, Prices())) == []
    assert changes(forecast(with_misses(reading, every=1), Prices())) == ["markers"]


def test_token_counts_past_32_bits_do_not_overflow():
    sent = replace(AGENT, trims_results=True, varies="clock").snapshots()
    huge = [changed(each, usage=Usage(each.usage.prompt_tokens * 10**7, 0, 0)) for each in sent]
    savings = forecast(huge, Prices())
    assert sum(msgspec.structs.astuple(savings.tokens)) == sum(each.usage.prompt_tokens for each in huge)


def test_an_unreliable_cache_is_promised_less_from_a_repair():
    snapshots = replace(ANSWERS, model="gpt-5.4", instructions_size=30_000, layout="question_first").snapshots()
    deepseek = [changed(each, model="deepseek-chat", host="api.deepseek.com") for each in snapshots]
    reliable, erratic = forecast(deepseek, Prices()), forecast(with_misses(deepseek, every=2), Prices())
    assert changes(reliable) == changes(erratic) == ["stable_opening"]
    assert erratic.avoidable_share == approx(reliable.avoidable_share / 2, abs=0.07)


def test_requests_that_flip_between_upstreams_are_told_to_keep_to_one():
    sent = []
    for number, each in enumerate(
        ANSWERS.snapshots()
    ):  # each upstream sees a request every ten minutes, and so writes anew
        cold = Usage(each.usage.input_tokens, 0, each.usage.cache_read_tokens + each.usage.cache_write_tokens)
        sent.append(
            changed(each, usage=cold, scope={"upstream": "abc"[number % 3]}, time_us=(START + 200 * number) * 10**6)
        )
    assert changes(forecast(sent, Prices())) == ["one_scope"]


def test_keep_alive_calls_are_a_line_apart_from_the_best_cost():
    savings = replace(ANSWERS, seconds_apart=4_500).forecast()
    [workload] = savings.workloads
    assert workload.keep_alive.saving_usd > 0.2 * savings.input_cost_usd
    assert sum(each.saving_usd for each in savings.recommendations) == approx(
        savings.input_cost_usd - savings.best_input_cost_usd
    )
    assert ANSWERS.forecast().workloads[0].keep_alive is None


@pytest.mark.parametrize(
    "before", [replace(AGENT, markers=()), replace(AGENT, varies="clock"), replace(AGENT, markers=HOURLY)]
)
def test_a_followed_recommendation_is_measured_and_no_longer_made(before):
    [advice] = before.forecast().recommendations
    after = replace(before.following(advice), start_seconds=START + 5_000)
    savings = forecast(before.snapshots() + after.snapshots(), Prices())
    [followed] = savings.followed
    assert (savings.recommendations, followed.titles) == ([], (advice.title,))
    assert followed.forecast_share == approx(advice.saving_share, abs=0.02)
    assert followed.measured_share == approx(followed.forecast_share, abs=0.03)


def test_sources_that_share_a_prompt_are_replayed_together_and_others_are_not():
    rare = replace(ANSWERS, seconds_apart=120)
    sources = [changed(each, tags={"source": f"caller-{number % 5}"}) for number, each in enumerate(rare.snapshots())]
    savings = forecast([*sources, *replace(AGENT, seed=1).snapshots()], Prices())
    assert sorted(len(each.sources) for each in savings.workloads) == [1, 5]
    assert changes(savings) == []


def test_retrieved_text_at_the_top_of_the_system_prompt_is_one_workload():
    savings = replace(ANSWERS, conversations=40, varies="retrieved", system_size=6_000).forecast()
    assert (len(savings.workloads), changes(savings)) == (1, ["stable_system", "markers"])


def test_one_short_session_without_pauses_is_no_reason_to_shorten_the_lifetime():
    assert changes(replace(AGENT, markers=HOURLY, conversations=1, turns=35).forecast()) == []


def test_a_log_whose_times_were_rewritten_says_nothing_about_the_lifetime():
    calls = [changed(each, hints=("time_rewritten",)) for each in usage_only(replace(AGENT, markers=HOURLY))]
    assert changes(forecast(calls, Prices())) == []


def test_a_cost_that_the_provider_reports_wins_over_the_list_price():
    listed = replace(AGENT, markers=())
    halved = [changed(each, reported_cost_usd=Prices().cost_usd(each) / 2) for each in listed.snapshots()]
    assert forecast(halved, Prices()).best_input_cost_usd == approx(listed.forecast().best_input_cost_usd / 2)


def test_a_shared_document_is_found_in_the_responses_api_too():
    def as_input(each):
        blocks = tuple(changed(b, path=b.path.replace("messages", "input")) for b in each.messages.blocks)
        return changed(each, api="openai-responses", messages=Node(EMPTY, blocks))

    sent = replace(ANSWERS, model="gpt-5.6-terra", document_size=20_000)
    [advice] = forecast(map(as_input, sent.snapshots()), Prices()).recommendations
    assert "input[1].content[0]" in advice.fix
    assert advice.saving_usd == approx(sent.forecast().recommendations[0].saving_usd)


def test_the_start_of_a_chain_of_responses_is_not_taken_for_an_unread_write():
    calls, latest = [], {}
    for each in replace(AGENT, model="gpt-5.6-terra", turns=2, document_size=30_000, documents=500).snapshots():
        *_, first = each.messages.ancestry()
        calls.append(changed(each, partial=first.id in latest, parent_id=latest.get(first.id, "")))
        latest[first.id] = each.id
    assert changes(forecast(calls, Prices())) == []


def test_without_times_no_lifetime_is_advised():
    untimed = [changed(each, untimed_capture=1) for each in replace(AGENT, markers=HOURLY).snapshots()]
    savings = forecast(untimed, Prices())
    assert (changes(savings), savings.days) == ([], None)


def test_unknown_usage_is_neither_free_nor_avoidable():
    savings = forecast([changed(each, usage=Usage(each.usage.prompt_tokens)) for each in AGENT.snapshots()], Prices())
    assert (savings.input_cost_usd, changes(savings), savings.unpriced_requests) == (None, [], 48)
    assert savings.tokens.unknown == savings.workloads[0].input_tokens


@pytest.mark.parametrize("seed", range(12))
def test_untidy_traffic_gives_figures_that_add_up(seed):
    random = Random(seed)
    damage = [
        {},
        {"usage": Usage(0, 0, 0)},
        {"usage": Usage(5, 900_000, 0)},
        {"usage": Usage()},
        {"usage": Usage(*[2**31 - 1] * 4)},
        {"tools": None, "system": None},
        {"messages": EMPTY},
        {"system": EMPTY, "tools": EMPTY},
        {"summed": True},
        {"markers": ()},
        {"time_us": START * 10**6},
        {"scope": {"region": str(seed)}, "settings": {"effort": "low"}},
    ]
    calls = [*messy_calls(seed % 3), *replace(AGENT, varies="clock", trims_results=True, conversations=3).snapshots()]
    kinds = [{}, *random.sample(damage, 3)]
    savings = forecast([changed(each, **random.choice(kinds)) for each in calls], Prices())
    assert 0 <= savings.best_input_cost_usd <= savings.input_cost_usd
    assert sum(each.saving_usd or 0 for each in savings.recommendations) == approx(
        savings.input_cost_usd - savings.best_input_cost_usd
    )
    amounts = msgspec.structs.astuple(savings.tokens)
    assert min(amounts) >= 0 and sum(amounts) == sum(each.input_tokens for each in savings.workloads)
    assert 0 <= savings.repeated_share <= 1
