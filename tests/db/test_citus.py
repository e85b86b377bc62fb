"""Collected only where CITUS_BINDIR is set. Every other test of PostgreSQL then runs on the cluster too."""

import json
from contextlib import closing

import psycopg
from alembic import command
from sqlalchemy import func, select

from cacheblame_collector.db import tables
from cacheblame_collector.db.citus import distribute
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.worker import judge_all
from cacheblame_migrations import alembic_config
from tests.support.operating import bearer, cacheblame, client_of, send, talk
from tests.support.released import ADMIN_KEY, restore
from tests.support.stored import everything


def test_a_released_database_is_distributed_with_all_that_it_holds(postgres, open_store):
    restore(url := postgres.create_database(distributed=False))
    store = open_store(url)
    before = everything(store)
    answer = json.loads(cacheblame("database", "distribute", "--shards", 4, "--database", url, "--json").stdout)
    assert {"projects", "requests", "lookups"} < set(answer["distributed_tables"])
    assert everything(store) == before
    assert "already" in cacheblame("database", "distribute", "--database", url).stdout

    client = client_of(store)
    client.headers.update(bearer(ADMIN_KEY))
    send(client, [record for number in range(12) for record in talk("a", 3, edits=[2], project=f"p{number}")])
    judge_all(store)
    assert client.get("/api/v1/summary", params={"project": "p7"}).json()["lost_tokens"] == 50_100
    with psycopg.connect(url) as connection:
        counts = "SELECT result::int FROM run_command_on_shards('requests', 'SELECT count(*) FROM %s')"
        assert sum(count > 0 for (count,) in connection.execute(counts)) > 2


def test_a_distributed_database_is_migrated_with_all_that_it_holds(postgres, open_store):
    answers = restore(url := postgres.create_database(distributed=False))
    with closing(Store(url)) as store, store.write() as connection:
        command.upgrade(alembic_config(connection), "0014")
        distribute(connection, shards=2)
    client = client_of(open_store(url))
    path = next(path for path in answers if path.startswith("findings"))
    found = client.get(f"/api/v1/{path}", headers=bearer(ADMIN_KEY)).json()["items"]
    assert [each["summary"] for each in found] == [each["summary"] for each in answers[path]["items"]] != []


def test_a_reader_sees_one_moment_of_a_project(postgres, open_store):
    store = open_store(postgres.create_database())
    client, count = client_of(store), select(func.count()).where(tables.requests.c.project == "default")
    send(client, talk("a", 1))
    with store.read() as connection:
        assert connection.scalar(count) == 1
        send(client, talk("b", 1))
        assert connection.scalar(count) == 1


def test_a_table_that_a_later_version_adds_is_distributed_beside_the_others(postgres, open_store):
    with open_store(postgres.create_database()).write() as connection:
        connection.exec_driver_sql("SELECT undistribute_table('findings')")
    with open_store(connection.engine.url.render_as_string()).write() as connection:
        assert distribute(connection) == ["findings"]
        assert connection.exec_driver_sql("SELECT count(DISTINCT colocationid) FROM pg_dist_partition").scalar() == 1
