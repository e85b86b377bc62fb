import asyncio
import enum
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cacheblame
from cacheblame import context, notify_compaction
from cacheblame.client import client as hook
from cacheblame.model.events import BudgetEvent
from tests.support.sdks import anthropic_client, messages


@pytest.fixture
def client(provider, delivered):
    return cacheblame.watch(anthropic_client(provider.url), project="shop")


@pytest.fixture
def call(client):
    """Makes a call, and gives its id."""
    return lambda: messages(client).id


@pytest.fixture
def compacted(delivered):
    return lambda: [snapshot.id for snapshot in delivered() if snapshot.compacted]


def in_a_thread(function):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function).result()


def test_blocks_nest_and_end(call, delivered):
    with context(conversation="a", source="outer", overage=True):
        with context(conversation=None, source="inner", team="search", project="other"):
            call()
        call()
    call()

    inner, outer, outside = delivered()
    assert inner.tags == {"project": "other", "source": "inner", "team": "search"}
    assert outer.tags == {"project": "shop", "source": "outer", "conversation": "a"}
    assert [snapshot.settings.get("overage") for snapshot in (inner, outer, outside)] == [True, True, None]


def test_a_stream_keeps_the_tags_that_it_began_with(client, delivered):
    with context(conversation="a"):
        stream = messages(client, stream=True)
    with context(conversation="b"):
        list(stream)
    assert delivered()[0].tags["conversation"] == "a"


def test_tasks_and_threads_have_their_own_tags(provider, call, delivered):
    def in_thread(name):
        with context(conversation=name):
            together.wait()
            return call(), name

    async def in_task(client, name):
        with context(conversation=name):
            return (await messages(client)).id, name

    async def tasks():
        async with cacheblame.watch(anthropic_client(provider.url, "AsyncAnthropic")) as client:
            return await asyncio.gather(*(in_task(client, name) for name in "abc"))

    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        expected = dict([*pool.map(in_thread, "xyz"), *asyncio.run(tasks())])
    assert {snapshot.id: snapshot.tags["conversation"] for snapshot in delivered()} == expected


def test_the_source_is_the_calling_function(client, delivered):
    class Planner:
        def plan(self):
            return [client.messages.create(model="m", max_tokens=1, messages=turn) for turn in [[first]]]

    first = {"role": "user", "content": "Hi"}
    Planner().plan()
    assert delivered()[0].tags["source"] == f"{__name__}.test_the_source_is_the_calling_function.Planner.plan"


def test_odd_values_become_tags_that_stay_distinct(call, delivered):
    ticket, stage = uuid.UUID(int=81), enum.Enum("Stage", {"TRIAGE": "triage"}).TRIAGE
    for tail in "ab":
        with context(conversation="x" * 999 + tail, ticket=ticket, stage=stage, turn=0, cut="\ud83d\0"):
            call()

    one, other = (snapshot.tags for snapshot in delivered())
    assert one["conversation"] != other["conversation"]
    assert [one[name] for name in ("ticket", "stage", "turn", "cut")] == [str(ticket), "triage", "0", r"\ud83d\0"]


def test_a_value_that_cannot_be_printed_costs_only_itself(call, delivered, hook_faults):
    with context(broken=type("Broken", (), {"__str__": lambda _: 1 / 0})(), conversation="a"):
        call()
    assert delivered()[0].tags["conversation"] == "a"
    assert isinstance(hook_faults.pop(), ZeroDivisionError)


def test_too_many_tags_do_not_crowd_out_those_with_a_meaning(call, delivered):
    with context(**{f"tag{number}": number for number in range(99)}, conversation="a"):
        call()
    assert delivered()[0].tags.keys() >= {"project", "conversation", "source"}


def test_no_value_in_a_context_costs_a_call_its_record(call, delivered):
    text = st.text(st.characters(exclude_categories=()), max_size=300)
    leaves = st.none() | st.integers() | st.floats() | text | st.binary() | st.builds(object)
    values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(leaves, inner), max_leaves=5)
    names = st.sampled_from(["project", "conversation", "overage", "model", "betas", "extra_body", "cached_mc"]) | text

    @given(st.dictionaries(names, values, max_size=5))
    def check(declared):
        with context(**declared):
            assert call() == delivered()[-1].id

    check()


def test_a_compaction_marks_only_the_next_request(call, delivered):
    notify_compaction("microcompact")
    call()
    call()
    assert [(each.compacted, each.compaction_level) for each in delivered()] == [(True, "microcompact"), (False, None)]


def test_a_compaction_waits_for_its_own_conversation_and_agent_in_any_thread(call, compacted):
    def resume():
        with context(conversation="a", source="other"):
            return call()

    with context(conversation="a"):
        notify_compaction("autocompact")
        with context(agent="helper"):
            call()
    with context(conversation="b"):
        call()
    call()
    resumed = in_a_thread(resume)
    resume()
    assert compacted() == [resumed]


def test_a_compaction_outside_any_context_marks_the_threads_next_request_inside_one(call, compacted):
    notify_compaction("snip")
    in_a_thread(call)
    with context(conversation="a"):
        own = call()
    assert compacted() == [own]


def test_untagged_tasks_do_not_take_each_others_compactions(call, compacted):
    async def conversation(compacts):
        if compacts:
            notify_compaction("snip")
            await asyncio.sleep(0)  # the other task calls first
        return call()

    async def both():
        return await asyncio.gather(conversation(True), conversation(False))

    own, _ = asyncio.run(both())
    assert compacted() == [own]


@pytest.mark.parametrize("helper", ["thread", "task", "to_thread"])
def test_a_compaction_from_a_helper_that_has_ended_passes_to_the_next_untagged_request(helper, call, compacted):
    async def compact():
        notify_compaction("collapse")

    async def main():
        if helper == "thread":
            in_a_thread(notify_compaction)
        else:
            await (asyncio.create_task(compact()) if helper == "task" else asyncio.to_thread(notify_compaction))
        with context(conversation="another"):
            call()
        return call()

    following = asyncio.run(main())
    assert compacted() == [following]


def test_a_compaction_from_a_helper_that_has_ended_passes_over_other_tasks_conversations(call, compacted):
    async def conversation(compacts):
        call()
        if compacts:
            await asyncio.to_thread(notify_compaction)
            noticed.set()
            await overtaken.wait()
        await noticed.wait()
        overtaken.set()
        return call()

    async def both():
        return await asyncio.gather(conversation(True), conversation(False))

    noticed, overtaken = asyncio.Event(), asyncio.Event()
    own, _ = asyncio.run(both())
    assert compacted() == [own]


def test_an_unknown_level_warns_and_still_marks_the_request(call, delivered):
    with pytest.warns(UserWarning, match="'summary' is not one of"):
        notify_compaction("summary")
    call()
    assert [(each.compacted, each.compaction_level) for each in delivered()] == [(True, None)]


def test_a_budget_event_carries_the_watched_clients_settings_and_the_context(client, delivered, scripted_collector):
    with context(conversation="a"):
        hook.report_event(BudgetEvent(kind="tool_result_persisted", tool="grep", size=60_000, limit=50_000))
    delivered()

    [event] = scripted_collector.events
    assert (event["kind"], event["tool"], event["size"]) == ("tool_result_persisted", "grep", 60_000)
    assert event["tags"] == {"project": "shop", "conversation": "a"}
