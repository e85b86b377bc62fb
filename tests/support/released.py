"""The databases that the first release wrote: see tests/migrations/released/README.md."""

import gzip
import json
import subprocess
from pathlib import Path

from tests.support.programs import find_program

ADMIN_KEY, READ_KEY, REVOKED_KEY = ("cb_" + letter * 48 for letter in "abc")

_FOLDER = Path(__file__).parents[1] / "migrations" / "released"


def restore(database_url):
    """Fills an empty database, and returns what the release's API answered on it, by path."""
    if database_url.startswith("postgresql"):
        psql = [find_program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", database_url]
        subprocess.run([*psql, "--file=-"], input=_read("postgresql.sql"), check=True, stdout=subprocess.DEVNULL)
        return json.loads(_read("answers.json"))["postgresql"]
    Path(database_url).write_bytes(_read("sqlite"))
    return json.loads(_read("answers.json"))["sqlite"]


def _read(name):
    return gzip.decompress((_FOLDER / f"{name}.gz").read_bytes())
