"""The oldest SQLite libraries that long-term Linux releases ship. `.ci/run` puts them in the virtual environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import missing

# A Python built for a newer SQLite refers to functions that an old one lacks, and that nothing here calls.
PRELUDE = "import os, sys; sys.setdlopenflags(os.RTLD_LAZY); import sqlite3; print(sqlite3.sqlite_version);"
MIGRATIONS = "tests/migrations/test_released.py::test_a_released_database_opens_whole[sqlite]"
ROUTES = "tests/service/test_every_route.py::test_another_project_s_key_reads_and_changes_nothing[sqlite-{}]"


def run_with(version, script, *arguments):
    library = Path(sys.prefix, f"sqlite-{version}", "lib")
    if not library.is_dir():
        missing(f"SQLite {version}")
    command, env = [sys.executable, "-c", PRELUDE + script, *arguments], os.environ | {"LD_LIBRARY_PATH": str(library)}
    result = subprocess.run(command, env=env, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.stdout.startswith(version), result.stderr
    return result


@pytest.mark.parametrize(("version", "tests"), [("3.34", [MIGRATIONS, ROUTES]), ("3.37", [MIGRATIONS])])
def test_migrations_and_routes_work(version, tests):
    result = run_with(version, "import pytest; sys.exit(pytest.main())", "-q", "-p", "no:cacheprovider", *tests)
    assert result.returncode == 0, result.stdout


def test_an_older_one_is_refused_by_name(tmp_path):
    arguments = ["keys", "create", "--role", "admin", "--database", tmp_path / "new.db"]
    result = run_with("3.33", "from cacheblame_cli.main import main; main()", *arguments)
    assert "has SQLite 3.33.0, and cacheblame needs 3.34 or later" in result.stderr
    assert not (tmp_path / "new.db").exists()
