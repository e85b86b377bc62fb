import re
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import text

from cacheblame_collector.db.engines import DatabaseError
from cacheblame_collector.db.store import Store
from cacheblame_migrations import MigrationError, alembic_config, upgrade


def test_models_and_migrations_agree(store):
    with store.write() as connection:
        command.check(alembic_config(connection))


def test_alembic_writes_the_next_revision_from_a_checkout(tmp_path):
    root = Path(__file__).parents[2]
    shutil.copy(root / "pyproject.toml", tmp_path)
    shutil.copytree(root / "migrations", tmp_path / "migrations")
    script = "import alembic.config, sqlalchemy as sa; from cacheblame_collector.db.tables import projects;"
    script += "projects.append_column(sa.Column('colour', sa.Text)); alembic.config.main()"
    arguments = ["revision", "--autogenerate", "-m", "Add a colour"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    *earlier, written = sorted(tmp_path.glob("migrations/*/versions/*.py"))
    assert written.name == f"{len(earlier) + 1:04}_add_a_colour.py"
    assert re.findall(r"batch_op\.(\w+)", written.read_text()) == ["add_column"]


def test_collectors_that_start_at_the_same_moment_all_come_up(database_url):
    script = "import sys; from cacheblame_collector.db.store import Store; from cacheblame_migrations import upgrade;"
    script += "store = Store(sys.argv[1]); print(flush=True); input(); upgrade(store)"
    command = [sys.executable, "-c", script, database_url]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]


def test_a_newer_database_is_refused_untouched(store):
    with store.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(MigrationError, match="newer"):
        upgrade(store)
    with store.read() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


def test_the_database_of_another_program_is_refused_untouched(open_store, tmp_path):
    path = tmp_path / "notes.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    with pytest.raises(MigrationError, match="another program"):
        open_store(path)
    assert path.read_bytes() == before


def test_the_file_and_its_log_are_the_owners_alone_and_commits_are_synchronous(sqlite_store):
    with sqlite_store.write() as connection:
        assert connection.scalar(text("PRAGMA synchronous")) == 2
        assert connection.scalar(text("PRAGMA journal_mode")) == "wal"
    files = sqlite_store.path.parent.glob("only.db*")
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3


def test_a_commit_that_need_not_be_durable_leaves_the_next_one_synchronous(store):
    setting, on, off = ("PRAGMA synchronous", 2, 1) if store.path else ("SHOW synchronous_commit", "on", "off")
    for durable in (False, True):
        with store.write(durable=durable) as connection:
            assert connection.scalar(text(setting)) == (on if durable else off)


def test_a_folder_is_not_a_database(tmp_path):
    with pytest.raises(DatabaseError, match="directory"):
        Store(tmp_path)
