"""Each kind of waste gets its recommendation, and following them gives the forecast bill."""

import json
import runpy
from dataclasses import replace
from functools import reduce
from random import Random

import msgspec
import pytest
from pytest import approx

from cacheblame.files import read_paths
from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Usage
from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo.provider import Provider
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.forecast import forecast
from tests.support.applications import Application, random_application
from tests.support.scenes import START, Scene

AGENT = Application()
ANSWERS = Application(conversations=30, turns=1, tools=0, markers=(("system", 300),))
EXTRACTION = replace(ANSWERS, system_size=300, instructions_size=12_000, layout="question_first", markers=())
FOLLOW_UP = replace(ANSWERS, conversations=12, turns=2, system_size=300, document_size=9_000, documents=500, markers=())
HOURLY = (("system", 3_600), ("newest", 3_600))
CASES = {
    "healthy": (AGENT, []),
    "healthy on OpenAI": (replace(AGENT, model="gpt-5.4"), []),
    "a clock behind the last marker": (replace(AGENT, varies="clock", moved=True), []),
    "no markers": (replace(AGENT, markers=()), ["markers"]),
    "only the system prompt is marked": (replace(AGENT, markers=(("system", 300),)), ["markers"]),
    "a clock": (replace(AGENT, varies="clock"), ["stable_system"]),
    "a clock on OpenAI": (replace(AGENT, varies="clock", model="gpt-5.4"), ["stable_system"]),
    "a clock and no markers": (replace(AGENT, varies="clock", markers=()), ["stable_system", "markers"]),
    "a tenant's name": (replace(ANSWERS, varies="tenant"), ["stable_system"]),
    "shuffled tools": (replace(AGENT, shuffles_tools=True, tools=6), ["stable_tools"]),
    "trimmed results": (replace(AGENT, trims_results=True), ["append_only"]),
    "pauses": (replace(AGENT, pause_seconds=900), ["longer_lifetime"]),
    "rare calls": (replace(ANSWERS, seconds_apart=1_200), ["longer_lifetime"]),
    "a needless hour": (replace(AGENT, markers=HOURLY), ["shorter_lifetime"]),
    "calls too rare for any lifetime": (replace(ANSWERS, seconds_apart=40_000), ["remove_markers"]),
    "instructions behind the question": (EXTRACTION, ["stable_opening", "markers"]),
    "the same on OpenAI": (replace(EXTRACTION, model="gpt-5.4"), ["stable_opening"]),
    "the same in conversations": (
        replace(EXTRACTION, model="gpt-5.4", conversations=10, turns=4, instructions_size=5_000),
        ["stable_opening"],
    ),
    "a few documents, each asked about often": (replace(ANSWERS, document_size=20_000), ["markers"]),
    "a document and one follow-up question": (FOLLOW_UP, ["markers"]),
    "GPT-5.6 without a breakpoint": (replace(ANSWERS, model="gpt-5.6-terra", markers=(("newest", 0),)), ["markers"]),
}


def assert_forecast_comes_true(application):
    savings = application.forecast()
    cost, best = savings.input_cost_usd, savings.best_input_cost_usd
    followed = reduce(Application.following, savings.recommendations, application).forecast()
    assert followed.input_cost_usd == approx(best, abs=0.02 * cost)
    assert followed.best_input_cost_usd == approx(followed.input_cost_usd, abs=0.03 * cost)
    assert sum(each.saving_usd for each in savings.recommendations) == approx(cost - best)
    assert sum(msgspec.structs.astuple(savings.tokens)) == sum(each.input_tokens for each in savings.workloads)
    return savings


@pytest.mark.parametrize(("application", "changes"), CASES.values(), ids=CASES)
def test_each_kind_of_waste_gets_its_recommendations(application, changes):
    savings = assert_forecast_comes_true(application)
    assert [each.change for each in savings.recommendations] == changes
    [workload] = savings.workloads
    assert abs(workload.replay_error) < 0.01
    assert ("already the best" in workload.note) == (not changes)
    assert sum(plan.recommended for plan in workload.plans) == 1


@pytest.mark.parametrize("size", range(3_500, 4_400, 100))  # 1,024 tokens are about 3,950 characters of this text
@pytest.mark.parametrize("layout", ["split", "question_first"])
def test_a_prefix_near_the_minimum_is_forecast_rightly_on_either_side_of_it(size, layout):
    application = replace(EXTRACTION, instructions_size=size - 300, layout=layout)
    savings = application.forecast()
    followed = reduce(Application.following, savings.recommendations, application).forecast()
    assert savings.avoidable_share > 0.6
    assert followed.input_cost_usd == approx(savings.best_input_cost_usd, abs=0.07 * savings.input_cost_usd)


@pytest.mark.parametrize(("size", "changes"), [(3_800, ["longer_prefix"]), (4_100, []), (2_500, [])])
def test_a_marked_prefix_is_lengthened_only_if_it_falls_just_short(size, changes):
    savings = replace(ANSWERS, system_size=size).forecast()
    assert [each.change for each in savings.recommendations] == changes
    assert abs(savings.workloads[0].replay_error) < 0.01


@pytest.mark.parametrize("seed", range(30))
def test_following_the_recommendations_for_a_random_workload_gives_the_forecast_bill(seed):
    assert_forecast_comes_true(random_application(seed))


def test_the_forecast_is_the_same_at_every_content_setting_and_in_any_order():
    application = replace(EXTRACTION, varies="tenant", system_size=6_000)
    shuffled = Random(0).sample(application.snapshots("all"), application.conversations)
    assert (
        application.forecast() == forecast(application.snapshots("prompts"), Prices()) == forecast(shuffled, Prices())
    )


def test_markers_are_said_to_need_the_clock_gone():
    prompt, markers = replace(AGENT, varies="clock", markers=()).forecast().recommendations
    assert (prompt.saving_usd, prompt.unlocks_usd, prompt.alters_prompt) == (0, markers.saving_usd, True)
    assert "system[0], line 1" in prompt.fix
    assert (markers.needs, markers.alters_prompt) == ((prompt.id,), False)
    assert [(each.after, each.lifetime_seconds) for each in markers.markers] == [("system", 300), ("newest", 300)]


@pytest.mark.parametrize(
    ("case", "place"),
    [
        ("healthy", "read"),
        ("no markers", "never_cached"),
        ("a tenant's name", "broken_by_change"),
        ("rare calls", "idle_too_long"),
    ],
)
def test_most_tokens_go_where_the_fault_sends_them(case, place):
    tokens = msgspec.structs.asdict(CASES[case][0].forecast().tokens)
    assert max(tokens, key=tokens.get) == place


def test_writes_that_nothing_reads_are_counted():
    savings = replace(
        ANSWERS, system_size=300, document_size=9_000, documents=1_000, markers=(("newest", 300),)
    ).forecast()
    assert savings.tokens.written_never_read > 0.9 * savings.workloads[0].input_tokens
    assert savings.best_input_cost_usd == approx(savings.uncached_input_cost_usd, rel=0.01)


@pytest.mark.parametrize("question_first", [False, True])
def test_an_attached_document_gets_the_tokens_that_the_text_does_not_explain(question_first):
    def attached(markers):
        for each in replace(ANSWERS, system_size=1_500, document_size=80_000, markers=markers).snapshots():
            document, question = each.messages.blocks
            blocks = (msgspec.structs.replace(document, kind="document", size=0, media=1, pieces=b""), question)
            yield msgspec.structs.replace(each, messages=Node(EMPTY, blocks[:: -1 if question_first else 1]))

    savings, best = forecast(attached(()), Prices()), forecast(attached((("document", 300),)), Prices())
    assert [each.change for each in savings.recommendations] == ["stable_opening"] * question_first + ["markers"]
    assert savings.best_input_cost_usd == approx(best.input_cost_usd, abs=0.02 * savings.input_cost_usd)


def test_the_last_turn_of_a_short_conversation_is_not_written():
    [recommendation] = FOLLOW_UP.forecast().recommendations
    assert [each.path for each in recommendation.markers] == ["messages[0].content[1]"]


def test_a_document_that_moves_to_each_new_question_is_to_stay_in_one_place():
    def forecast_with(moves):
        scene, provider, snapshots = Scene(0), Provider(), []
        document, history = scene.prose(40_000), []
        for turn in range(30):
            question = {"role": "user", "content": scene.prose(200)}
            asked = {"role": "user", "content": f"{document}\n{question['content']}"} if moves or not turn else question
            answer = {"role": "assistant", "content": scene.prose(200)}
            request = {"model": "gpt-5.4", "messages": [*history, asked]}
            snapshots.append(Reader("none").read(provider.answer(request, answer, START + 20 * turn, {})))
            history += [question if moves else asked, answer]
        return forecast(snapshots, Prices())

    moving, fixed = forecast_with(moves=True), forecast_with(moves=False)
    assert [each.title for each in moving.recommendations] == ["Keep the document in one place"]
    assert moving.best_input_cost_usd == approx(fixed.input_cost_usd, abs=0.05 * moving.input_cost_usd)
    assert not fixed.recommendations


def test_a_set_up_is_not_called_the_best_when_too_little_traffic_shows_a_cheaper_one():
    savings = replace(AGENT, conversations=2, markers=HOURLY).forecast()
    assert not savings.recommendations
    assert "too little traffic" in savings.workloads[0].note


def test_a_set_up_is_not_called_the_best_when_one_change_broke_much_of_the_cache():
    snapshots = replace(AGENT, conversations=1, model="gpt-5.4").snapshots()
    last = msgspec.structs.replace(snapshots[-1], tools=EMPTY, usage=Usage(snapshots[-1].usage.prompt_tokens, 0))
    savings = forecast([*snapshots[:-1], last], Prices())
    assert not savings.recommendations
    assert "Changes to the prompt broke the cache" in savings.workloads[0].note


def test_a_monthly_figure_needs_a_day_of_traffic():
    [brief] = replace(ANSWERS, markers=()).forecast().recommendations
    assert (brief.monthly_saving_usd, brief.days) == (None, None)
    savings = replace(ANSWERS, conversations=120, seconds_apart=1_200).forecast()
    [long] = savings.recommendations
    assert 1 < long.days == savings.days
    assert long.monthly_saving_usd == savings.monthly_saving_usd == approx(long.saving_usd * 30 / long.days)


def test_workloads_are_ranked_by_what_they_save_and_keep_their_own_order():
    small = replace(ANSWERS, seed=1, markers=(), conversations=10, tags=(("source", "small"),))
    large = replace(AGENT, varies="clock", markers=(), tags=(("source", "large"),))
    savings = forecast(small.snapshots() + large.snapshots(), Prices())
    assert [(each.source, each.kind) for each in savings.recommendations] == [
        ("large", "prompt"),
        ("large", "markers"),
        ("small", "markers"),
    ]


def test_every_labelled_workload_is_forecast_right(shared):
    complaint = runpy.run_path(str(shared / "tools/score_savings.py"))["complaint"]
    for name, label in json.loads((shared / "data/savings/labels.json").read_text()).items():
        [reading] = read_paths([shared / "data/savings" / name], "none")
        assert complaint(label, msgspec.to_builtins(forecast(reading.snapshots, Prices()))) is None, name
