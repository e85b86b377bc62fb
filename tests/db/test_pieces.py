"""A prompt that changes costs what changed, and a long conversation costs no more than a short one."""

from functools import partial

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
from cacheblame_collector.maintenance.retention import prune
from tests.support.agent_workload import agent_exchanges, library_source
from tests.support.broken_traffic import large_system_prompt, long_history, many_tools
from tests.support.stored import assert_agrees_with_analyze, assert_nothing_dangles, deliver, everything, rows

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
