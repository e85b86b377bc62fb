"""PostgreSQL behind a real PgBouncer, and one that is frozen."""

import pytest
from sqlalchemy import text

from cacheblame_collector.db import postgresql
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance.deletion import delete_project
from tests.support.operating import client_of, send, talk
from tests.support.postgres import Postgres, pgbouncer


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(postgresql, "_SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(postgresql, "_CONNECT_SECONDS", 2)


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_it_migrates_stores_judges_and_deletes_behind_pgbouncer(postgres, open_store, mode):
    with pgbouncer(postgres.create_database(), mode) as url:
        store = open_store(url)
        client = client_of(store)
        send(client, talk("a", 4, edits=[2]))
        judge_all(store)
        assert [each["cause"] for each in client.get("/api/v1/incidents").json()["items"]] == ["system_changed"]
        assert delete_project(store, "default") == 4


def test_a_slow_statement_is_waited_for(postgres, open_store):
    with open_store(postgres.create_database()).read() as connection:
        assert connection.scalar(text("SELECT 7 FROM pg_sleep(0.7)")) == 7


def test_a_frozen_server_gives_503_and_the_collector_resumes(open_store):
    with Postgres() as postgres, pgbouncer(direct := postgres.create_database()) as pooled:
        clients = [client_of(open_store(url)) for url in (direct, pooled)]
        with postgres.frozen():
            answers = [client.post("/api/v1/snapshots", json=talk("a", 2)) for client in clients]
        assert [(answer.status_code, answer.headers["retry-after"]) for answer in answers] == [(503, "1")] * 2
        for client in clients:
            send(client, talk("a", 2, start=0))
        assert clients[0].get("/api/v1/summary").json()["requests"] == 2
