"""The store reaches the verdicts of `analyze`, whatever happens on the way."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import delete

from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_collector.db import tables
from cacheblame_collector.detection import worker
from cacheblame_collector.detection.worker import judge_all, judge_pending
from cacheblame_collector.maintenance.deletion import delete_conversation
from tests.support.messy import messy_calls, messy_records
from tests.support.stored import (
    assert_agrees_with_analyze,
    assert_totals_equal_rows,
    deliver,
    everything,
    rows,
    take,
)

SEEDS = st.integers(0, 5)
ORDERS = st.integers(0, 2**32)


def empty(store):
    with store.write() as connection:
        for table in tables.metadata.sorted_tables:
            connection.execute(delete(table))


def send_whole(store, encoder, batch):
    while missing := deliver(store, encoder, batch).missing:
        encoder.forget()
        batch = [batch[index] for index in missing]


def test_verdicts_do_not_depend_on_batches_order_repeats_or_the_collector(open_store, database_url, monkeypatch):
    stores = [open_store(database_url, "all") for _ in range(2)]

    @settings(max_examples=14)
    @given(SEEDS, ORDERS)
    def check(seed, order):
        empty(stores[0])
        random, encoder, records = Random(order), EnvelopeEncoder("all"), messy_records(seed, order)
        monkeypatch.setattr(worker, "_STEP", random.choice([2, 7, 1_000]))
        waiting = records
        while waiting:
            size = random.choice([1, 2, 5, 20])
            send_whole(random.choice(stores), encoder, waiting[:size])
            waiting = waiting[size:]
            for _ in range(random.randrange(3)):
                judge_pending(random.choice(stores))
        judge_all(stores[0])
        assert_agrees_with_analyze(stores[0], records)
        assert_totals_equal_rows(stores[0])

    check()


def test_deleting_a_conversation_leaves_what_would_be_there_had_it_never_come(open_store, database_url):
    store = open_store(database_url, "all")

    @settings(max_examples=6)
    @given(SEEDS, st.data())
    def check(seed, data):
        empty(store)
        take(store, messy_calls(seed))
        victim = data.draw(st.sampled_from(rows(store, tables.conversations)))
        gone = {row.id for row in rows(store, tables.requests) if (row.project, row.conversation) == victim[:2]}
        assert delete_conversation(store, victim.project, victim.id) == len(gone)
        judge_all(store)
        assert_agrees_with_analyze(store, [call for call in messy_calls(seed) if call.id not in gone])
        assert_totals_equal_rows(store)

    check()


def test_collectors_that_take_the_same_calls_at_once_count_each_once(open_store, database_url):
    stores = [open_store(database_url, "all") for _ in range(3)]

    def feed(number):
        encoder, records = EnvelopeEncoder("all"), messy_records(1, number)
        for start in range(0, len(records), 6):
            send_whole(stores[number], encoder, records[start : start + 6])
            judge_pending(stores[number])

    with ThreadPoolExecutor() as pool:
        list(pool.map(feed, range(3)))
    judge_all(stores[0])
    assert_agrees_with_analyze(stores[0], messy_calls(1))
    assert_totals_equal_rows(stores[0])


def test_an_identical_repeat_changes_nothing(store):
    take(store, messy_calls(2))
    before = everything(store)
    receipt = take(store, messy_records(2, 0))
    assert (receipt.accepted, receipt.duplicates) == (0, len(messy_records(2, 0)))
    assert everything(store) == before
    assert {"findings", "budget_events", "result_rollups", "texts"} <= before.keys()


def test_history_that_arrives_in_stretches_of_any_order_is_judged_as_if_in_time(open_store, tmp_path):
    for seed in range(3):
        store, calls = open_store(tmp_path / f"{seed}.db", "all"), messy_calls(seed)
        stretches = [calls[start : start + 4] for start in range(0, len(calls), 4)]
        Random(seed).shuffle(stretches)
        for stretch in stretches:
            take(store, stretch)
        assert_agrees_with_analyze(store, calls)
