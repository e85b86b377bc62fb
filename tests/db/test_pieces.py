"""A prompt that changes costs what changed, and a long conversation costs no more than a short one."""

from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.model.prompt import Block
from cacheblame.parsing.reader import Reader
from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.nodes import NodeLoader
from cacheblame_collector.db.pieces import cut_text, join_run, split_run
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance.deletion import delete_conversation
from cacheblame_collector.maintenance.retention import prune
from tests.support.agent_workload import agent_exchanges, library_source
from tests.support.broken_traffic import large_system_prompt, long_history, many_tools
from tests.support.scenes import Scene
from tests.support.stored import (
    assert_agrees_with_analyze,
    assert_nothing_dangles,
    deliver,
    everything,
    rows,
    stored_snapshots,
    take,
)

PATHS = st.text("a.[]0123\u0663", max_size=8)


def prompt_bytes(store):
    return sum(len(row.body) + len(row.held or b"") for row in rows(store, tables.nodes) + rows(store, tables.texts))


def read(exchanges):
    return list(map(Reader("all").read, exchanges))


@given(st.lists(st.lists(PATHS, max_size=3), max_size=4))
def test_a_run_comes_back_as_it_was_whatever_its_paths(paths):
    run = [tuple(Block(1, "text", path, 5) for path in node) for node in paths]
    layout, encoded = split_run(run)
    assert join_run(layout, b"".join(encoded)) == run


@pytest.mark.parametrize("inserted", [b"7", b"A new rule.\n" * 9, b"x" * 5_000])
def test_the_cuts_fall_back_into_step_after_an_insertion(inserted):
    old = library_source()[:100_000].encode()
    new = old[:10_000] + inserted + old[10_000:]
    assert b"".join(cut_text(new)) == new
    assert sum(map(len, set(cut_text(new)) - set(cut_text(old)))) < len(inserted) + 10_000


@pytest.mark.parametrize(
    ("traffic", "most_bytes"),
    [(large_system_prompt, 3_000), (partial(many_tools, tools=50), 1_200), (partial(long_history, window=50), 2_000)],
    ids=["clock", "shuffled tools", "sliding window"],
)
def test_a_changing_prompt_costs_what_changed_and_leaves_nothing_behind(open_store, database_url, traffic, most_bytes):
    store, encoder, calls = open_store(database_url, "all"), EnvelopeEncoder("all"), read(traffic(18, broken=True))
    assert deliver(store, encoder, calls[:12]).accepted == 12
    before = prompt_bytes(store)
    assert [deliver(store, encoder, [call]).accepted for call in calls[12:]] == [1] * 6
    assert (prompt_bytes(store) - before) / 6 < most_bytes

    judge_all(store)
    assert_agrees_with_analyze(store, calls)
    assert rows(store, tables.findings)
    while prune(store, calls[9].time_us):
        assert_nothing_dangles(store)
    while prune(store, 2**60):
        pass
    assert not everything(store).keys() & {"nodes", "texts"}


def test_a_run_that_was_first_sent_without_text_gains_it(sqlite_store):
    [call] = read(many_tools(1, broken=False, tools=20))
    for content in ("none", "prompts", "prompts"):
        deliver(sqlite_store, EnvelopeEncoder(content), [call])
    with sqlite_store.read() as connection:
        texts = [Loader(connection, "default").text(block.fingerprint) for block in call.tools.all_blocks()]
    assert texts == [call.texts()[block.fingerprint] for block in call.tools.all_blocks()]
    assert_nothing_dangles(sqlite_store)


def test_the_next_turn_of_a_long_conversation_reads_only_its_end(sqlite_store, monkeypatch):
    def watched(loader, *arguments, **options):
        fetch(loader, *arguments, **options)
        loaded.update(loader.rows)

    def counted(loader, row):
        decoded.extend(nodes := contents(loader, row))
        return nodes

    encoder, calls = EnvelopeEncoder("prompts"), read(long_history(6, broken=False, window=600))[::5]
    deliver(sqlite_store, encoder, calls[:1])
    judge_all(sqlite_store)
    loaded, fetch, decoded, contents = {}, NodeLoader.fetch, [], NodeLoader.contents
    monkeypatch.setattr(NodeLoader, "contents", counted)
    monkeypatch.setattr(NodeLoader, "fetch", watched)
    deliver(sqlite_store, encoder, calls[-1:])
    judge_all(sqlite_store)
    assert 0 < len(loaded) < 15
    assert 0 < len(decoded) < 60  # of 600 messages
    assert_agrees_with_analyze(sqlite_store, calls)


def test_nodes_that_the_first_release_stored_gain_their_totals_when_a_writer_reads_them(store):
    encoder, calls = EnvelopeEncoder("prompts"), read(agent_exchanges(turns=12))
    deliver(store, encoder, calls[:-1])
    judge_all(store)
    with_totals = {row.id: row for row in rows(store, tables.nodes)}
    with store.write() as connection:
        connection.execute(tables.nodes.update().values(prefix=None, blocks=None, weight=None, result_weight=None))
    assert deliver(store, encoder, calls[-1:]).accepted == 1
    judge_all(store)
    assert {row.id: row[-4:] for row in rows(store, tables.nodes)}.items() > {
        key: row[-4:] for key, row in with_totals.items()
    }.items()
    assert_agrees_with_analyze(store, calls)


def rearranged_calls(seed):
    """Long prompts that keep changing in every section, so that their stored runs begin and end in different places."""
    scene = Scene(seed)
    random, agents = scene.random, [scene.agent(conversation="a"), scene.agent()]
    for agent in agents:
        agent.system += "\n".join(scene.prose(150) for _ in range(300))
        agent.tools += [scene.tool(f"extra_{number}") for number in range(12)]
        for _ in range(random.randint(5, 150)):
            agent.call(scene.prose(100))
    for _ in range(24):
        agent = random.choice(agents)
        turn = random.randrange(len(agent.messages) // 2) * 2 + 1
        match random.randrange(6):
            case 0:
                agent.tools[5:] = random.sample(agent.tools[5:], len(agent.tools) - 5)
            case 1:
                cut = random.randrange(len(agent.system))
                agent.system = f"{agent.system[:cut]}{scene.now}{agent.system[cut:]}"
            case 2:
                del agent.messages[1:3]
            case 3:
                agent.messages[turn + 1]["content"][0]["content"] = "Trimmed."
            case 4:
                del agent.messages[turn:]
        agent.call(scene.prose(300))
        agent.send(after=20)
    return scene.snapshots()


@pytest.mark.parametrize("seed", range(4))
def test_rearranged_prompts_are_judged_as_analyze_does_whichever_sender_brings_them(open_store, tmp_path, seed):
    store, random, calls = open_store(tmp_path / "runs.db", "all"), Random(seed), rearranged_calls(seed)
    senders = [EnvelopeEncoder("all"), EnvelopeEncoder("all")]
    for call in sorted(calls, key=lambda call: call.time_us + random.uniform(0, 60e6)):
        sender = random.choice(senders)
        if random.random() < 0.2:
            sender.forget()
        if deliver(store, sender, [call]).missing:  # the other sender's run may have passed over a node
            sender.forget()
            assert deliver(store, sender, [call]).accepted == 1
        judge_all(store)
    assert rows(store, tables.findings)
    assert_agrees_with_analyze(store, calls)
    assert [snapshot.sections for _, snapshot in stored_snapshots(store)] == [call.sections for call in calls]
    assert_nothing_dangles(store)
    while prune(store, 2**60):
        pass
    assert not everything(store).keys() & {"nodes", "texts"}


@pytest.mark.parametrize("tools", [2, 30])
def test_a_prompt_first_stored_without_text_keeps_its_text_when_another_holder_goes(open_store, tmp_path, tools):
    scene = Scene()
    usual = scene.agent()
    usual.tools, usual.system = [scene.tool(f"tool_{number}") for number in range(tools)], scene.prose(30_000)
    scene.agent(like=usual).send()
    other = scene.agent(like=usual, conversation="other")
    other.tools.reverse()
    other.send(lambda request: request["system"].insert(0, {"type": "text", "text": "Hello."}))
    scene.agent(like=usual).send()

    store, (_, deleted, kept) = open_store(tmp_path / "all.db", "all"), scene.snapshots("all")
    for snapshot in (scene.snapshots("none")[0], deleted, kept):
        take(store, [snapshot])
    delete_conversation(store, "default", "other")
    with store.read() as connection:
        assert {key: Loader(connection, "default").text(key) for key in kept.texts()} == kept.texts()
    assert_nothing_dangles(store)
