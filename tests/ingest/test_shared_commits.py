"""POSTs that wait together are committed together, and each gets its own answer."""

import re
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import event

from cacheblame_collector.db import tables
from cacheblame_collector.ingest import bodies as admission
from cacheblame_collector.ingest import snapshots
from tests.support.operating import client_of, send, talk
from tests.support.service import wait_for
from tests.support.stored import rows


def post_behind_a_writer(store, client, bodies, meanwhile=lambda: None):
    """The first POST waits for the writer, and the others for it."""
    intake = client.app.state.intake

    def post(body):
        try:
            return client.post("/api/v1/snapshots", json=body).json()
        except ZeroDivisionError as error:
            return error

    with client, ThreadPoolExecutor(len(bodies)) as pool:
        with store.write():
            first = pool.submit(post, bodies[0])
            wait_for(lambda: intake.waits.longest_seconds() > 0.1 and not intake.commits._waiting)
            others = pool.map(post, bodies[1:])
            wait_for(lambda: len(intake.commits._waiting) == len(bodies) - 1)
            meanwhile()
        return [first.result(), *others]


def test_waiting_posts_share_one_commit_and_the_metrics_show_their_wait(sqlite_store):
    def metric(name):
        return float(re.search(rf"^cacheblame_{name}\S* (\S+)", client.get("/metrics").text, re.MULTILINE)[1])

    client, commits, lags = client_of(sqlite_store), [], []
    send(client, talk("known", 1, start=0))
    with sqlite_store.write() as connection:
        connection.execute(tables.pending.delete())
    event.listen(sqlite_store.writer, "commit", commits.append)
    bodies = [talk(f"t{number}", number + 1, project=f"p{number % 2}") for number in range(8)] + [
        talk("known", 2, start=0)
    ]
    answers = post_behind_a_writer(sqlite_store, client, bodies, lambda: lags.append(metric("ingest_lag_seconds")))

    assert [(each["accepted"], each["duplicates"]) for each in answers] == [*((n + 1, 0) for n in range(8)), (1, 1)]
    assert len(commits) == 3  # the writer's, the first POST's and that of all the others
    assert lags[0] > 0.1
    assert metric("ingest_wait_seconds_count") == 10 and metric("ingest_wait_seconds_sum") > 0.1


def test_a_post_that_makes_the_commit_fail_fails_alone(sqlite_store, monkeypatch):
    def brittle(transaction, calls):
        return 1 / 0 if any(call.snapshot.id == "bad-0" for call in calls) else store_calls(transaction, calls)

    store_calls = snapshots.store_calls
    monkeypatch.setattr(snapshots, "store_calls", brittle)
    bodies = [talk("first", 1), talk("good", 1, project="a"), talk("bad", 1, project="b"), talk("fine", 1, project="b")]
    answers = post_behind_a_writer(sqlite_store, client_of(sqlite_store), bodies)
    assert isinstance(answers.pop(2), ZeroDivisionError)
    assert [(each["accepted"], each["duplicates"]) for each in answers] == [(1, 0)] * 3
    assert {row.id for row in rows(sqlite_store, tables.requests)} == {"first-0", "good-0", "fine-0"}


def test_small_posts_are_told_to_wait_when_too_many_records_do(sqlite_store, monkeypatch):
    def post_another():
        statuses.append(client.post("/api/v1/snapshots", json=talk("late", 1)).status_code)

    monkeypatch.setattr(admission, "_MAX_WAITING_RECORDS", 3)
    client, statuses = client_of(sqlite_store), []
    post_behind_a_writer(sqlite_store, client, [talk("a", 2), talk("b", 2)], post_another)
    post_another()
    assert statuses == [429, 200]
