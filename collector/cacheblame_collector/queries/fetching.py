"""Fetches rows in one piece.

Python's SQLite driver gives up the GIL for each value that it fetches. Beside a busy ingest thread, getting it back
thousands of times takes seconds, so SQLite returns all the rows as one JSON value.
"""

from collections import namedtuple
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from cacheblame_collector.db.engines import is_sqlite

Fetch = Callable[..., list[Row[Any]]]


def fetch(connection: Connection, statement: Select[*tuple[Any, ...]]) -> list[Row[Any]]:
    """The statement's rows. Their order is not kept, so sort them afterwards."""
    return fetcher(connection, statement)()


def fetcher(connection: Connection, statement: Select[*tuple[Any, ...]]) -> Fetch:
    """For a statement that is run many times. The function takes the values of its parameters."""
    if not is_sqlite(connection):
        return lambda **parameters: list(connection.execute(statement, parameters))
    columns = statement.subquery().c
    whole = select(func.json_group_array(func.json_array(*map(_as_json, columns))))
    make_row = _row_type(tuple(columns.keys()))._make
    blobs = [index for index, column in enumerate(columns) if column.type.python_type is bytes]

    def run(**parameters: object) -> list[Row[Any]]:
        rows = msgspec.json.decode(connection.execute(whole, parameters).scalar_one())
        for row in rows:
            for index in blobs:
                row[index] = bytes.fromhex(row[index])
        return list(map(make_row, rows))

    return run


def _as_json(column: ColumnElement[Any]) -> ColumnElement[Any]:
    if column.type.python_type is float:  # JSON would keep 15 digits, and a cursor needs them all
        return func.json(func.nullif(func.quote(column), "NULL"))
    return func.hex(column) if column.type.python_type is bytes else column


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Fetched", names)
