"""A step is worked out without the project's lock, so anything may happen before it is committed."""

import os
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, update

from cacheblame_collector import child
from cacheblame_collector.child import InChild
from cacheblame_collector.db import tables
from cacheblame_collector.detection import claims
from cacheblame_collector.detection.judging import Task, judge_task
from cacheblame_collector.detection.worker import commit_step, judge_all, judge_pending
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance.deletion import delete_conversation, delete_project
from tests.support.messy import messy_calls, messy_records, plain
from tests.support.stored import assert_agrees_with_analyze, assert_totals_equal_rows, everything, rows


def test_steps_that_are_overtaken_end_in_the_verdicts_of_analyze(open_store, database_url):
    store = open_store(database_url, "all")

    @settings(max_examples=10)
    @given(st.integers(0, 5), st.integers(0, 2**32))
    def check(seed, order):
        with store.write() as connection:
            for table in tables.metadata.sorted_tables:
                connection.execute(delete(table))
        random, records, steps = Random(order), messy_records(seed, order), []
        for start in range(0, len(records), 12):
            ingest(store, records[start : start + 12])
            for _ in range(2):  # as two collectors would, on stretches that may overlap
                first = random.choice(rows(store, tables.requests))
                task = Task(first.project, random.choice([0, first.time_us]), 2**62, random.choice([3, 100]))
                steps.insert(random.randint(0, len(steps)), (task.project, judge_task(store, task)))
            while steps and random.random() < 0.65:
                commit_step(store, *steps.pop())
        victim = random.choice(rows(store, tables.conversations))
        gone = {row.id for row in rows(store, tables.requests) if (row.project, row.conversation) == victim[:2]}
        steps.append((victim.project, judge_task(store, Task(victim.project, 0, 2**62, 1_000))))
        delete_conversation(store, victim.project, victim.id)
        for step in steps:
            commit_step(store, *step)
        judge_all(store)
        assert_agrees_with_analyze(store, [call for call in messy_calls(seed) if call.id not in gone])
        assert_totals_equal_rows(store)

    check()


def test_a_step_does_not_bring_back_a_project_that_was_deleted_meanwhile(sqlite_store):
    ingest(sqlite_store, [plain(0)])
    step = judge_task(sqlite_store, Task("default", 0, 2**62, 10))
    delete_project(sqlite_store, "default")
    commit_step(sqlite_store, "default", step)
    assert everything(sqlite_store) == {}


def test_collectors_share_a_long_queue_and_take_over_from_one_that_died(open_store, postgres, monkeypatch):
    monkeypatch.setattr(claims, "CLAIM_US", 10**9)
    url, calls = postgres.create_database(), [plain(number) for number in range(5)]
    first, second, third = (open_store(url) for _ in range(3))
    ingest(first, calls)
    stretches = [claims.claim(store, "default", 2) for store in (first, second, third)]
    assert [task and (task.first_us, task.last_us) for task in stretches] == [
        (calls[0].time_us, calls[1].time_us),
        (calls[2].time_us, calls[3].time_us),
        None,
    ]
    with first.write() as connection:
        connection.execute(update(tables.claims).values(until_us=0))
    assert judge_pending(third) == 5
    assert rows(third, tables.claims) == rows(third, tables.pending) == []


def test_judging_goes_on_in_a_new_process_when_its_own_is_killed(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(child, "_WORTH_A_PROCESS_SECONDS", -1)
    store, calls = open_store(tmp_path / "judged.db", "all"), messy_calls(1)
    judging = InChild(store, judge_task)
    try:
        ingest(store, calls[:10])
        assert judge_pending(store, judging) == 10
        os.kill(judging._process.pid, 9)
        ingest(store, calls[10:])
        with pytest.raises(ChildProcessError):
            judge_pending(store, judging)
        while judge_pending(store, judging):
            pass
        judging._process.stdin.close()  # as when the collector is killed
        assert judging._process.wait(60) == 0
    finally:
        judging.close()
    assert_agrees_with_analyze(store, calls)
