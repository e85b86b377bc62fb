"""What users stored with the first release opens whole, through every later migration."""

import subprocess
import sys
from datetime import datetime

from alembic import command
from pytest import approx

from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance.deletion import delete_project
from cacheblame_migrations import alembic_config
from tests.support.operating import bearer, client_of, send, talk
from tests.support.released import ADMIN_KEY, READ_KEY, REVOKED_KEY, restore
from tests.support.stored import assert_nothing_dangles, everything

_WORKED_OUT_WHEN_ASKED = ("advice", "compaction_line")  # not stored, so newer code may improve on them


def assert_holds(answer, released, where):
    """The answer has all that the release's had. It may have more fields."""
    if isinstance(released, dict):
        for name in released.keys() - _WORKED_OUT_WHEN_ASKED:
            assert_holds(answer[name], released[name], f"{where}.{name}")
    elif isinstance(released, list):
        assert len(answer) == len(released), where
        for number, pair in enumerate(zip(answer, released, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    else:
        assert answer == (approx(released) if isinstance(released, float) else released), where


def changed_lines(diff):
    return {line for line in diff.splitlines() if line.startswith(("+", "-")) and not line.startswith(("+++", "---"))}


def test_a_released_database_opens_whole(database_url, open_store):
    answers = restore(database_url)
    store = open_store(database_url)
    with store.write() as connection:
        command.check(alembic_config(connection))
    client = client_of(store)

    for path, released in answers.items():
        response = client.get(f"/api/v1/{path}", headers=bearer(ADMIN_KEY)).raise_for_status()
        if path.endswith("/diff"):
            assert changed_lines(response.text) >= changed_lines(released), path
        else:
            assert_holds(response.json(), released, path)
    assert_nothing_dangles(store)  # which also loads every request's prompt

    assert client.get("/api/v1/projects", headers=bearer(READ_KEY)).json() == {"items": ["shop"]}
    assert client.delete("/api/v1/projects/shop", headers=bearer(READ_KEY)).status_code == 403
    assert client.get("/api/v1/limits", headers=bearer(REVOKED_KEY)).status_code == 401
    assert client.get("/api/v1/limits").status_code == 401


def test_a_conversation_goes_on_across_the_upgrade_and_can_be_deleted(database_url, open_store):
    answers = restore(database_url)
    store = open_store(database_url)
    client = client_of(store)
    client.headers.update(bearer(ADMIN_KEY))
    first = next(each for each in answers["requests?limit=1000"]["items"] if each["id"] == "new-0")
    start = datetime.fromisoformat(first["time"]).timestamp()

    tags = {"project": "shop", "source": "orders", "release": "1.1", "customer": "acme"}
    receipt = send(client, talk("new", 5, edits=range(1, 5), start=start, **tags))
    judge_all(store)
    assert (receipt["accepted"], receipt["duplicates"]) == (1, 4)
    finding = client.get("/api/v1/requests/new-4").json()["request"]["finding"]
    assert (finding["cause"], finding["baseline_id"]) == ("system_changed", "new-3")

    for project in ("default", "shop"):
        delete_project(store, project)
    assert not everything(store).keys() & {"requests", "nodes", "texts", "usage_rollups", "incidents"}


KILLED_IN_THE_LAST_REVISION = """
import os, sys
from sqlalchemy import event
from alembic.script import ScriptDirectory
from cacheblame_collector.db.store import Store
from cacheblame_migrations import alembic_config, upgrade

store, head = Store(sys.argv[1]), ScriptDirectory.from_config(alembic_config()).get_current_head()

@event.listens_for(store.writer, "before_cursor_execute")
def kill(connection, cursor, statement, *_):
    if statement.startswith("UPDATE alembic_version") and head in statement:
        os.kill(os.getpid(), 9)

upgrade(store)
"""


def test_a_migration_that_is_killed_halfway_can_be_run_again(database_url, open_store):
    answers = restore(database_url)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_LAST_REVISION, database_url]).returncode == -9
    store = open_store(database_url)
    with store.write() as connection:
        command.check(alembic_config(connection))
    assert len(everything(store)["requests"]) == len(answers["requests?limit=1000"]["items"])
    assert_nothing_dangles(store)
