"""Statements over many rows of one project, with rows as plain tuples that leave the project out.

Binding rows one by one costs more than the database's own work, and SQLite gives up the GIL for each.
So rows travel many to a statement, and each is found by an index probe that no planner can turn into a scan.
Text must already be `storable`.
"""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain
from typing import Any

import msgspec
from sqlalchemy import Connection, Table

Row = tuple[Any, ...]

_SQLITE_ROWS = 64  # to a statement: each other count is one more statement to prepare and keep
_LISTS = msgspec.json.Decoder(list[tuple[int, ...]])
_FROM_JSON = {
    int: "(value->>{})::bigint",
    float: "(value->>{})::float8",
    bool: "(value->>{})::boolean",
    str: "value->>{}",
    bytes: "decode(value->>{}, 'base64')",
}


class Bulk:
    def __init__(self, connection: Connection, project: str) -> None:
        self.connection = connection
        self.project = project
        self.on_sqlite = connection.dialect.name == "sqlite"

    def insert(self, table: Table, rows: Sequence[Row], on_conflict: str = "") -> None:
        """Rows hold every column, in the table's order."""
        if self.on_sqlite:
            for start in range(0, len(rows), _SQLITE_ROWS):
                part = rows[start : start + _SQLITE_ROWS]
                sql = _sqlite_insert(table, len(part), on_conflict)
                self.connection.exec_driver_sql(sql, (self.project, *chain.from_iterable(part)))
        elif rows:
            self.query(_postgresql_insert(table, on_conflict), rows)

    def select(self, table: Table, columns: Sequence[str], by: Sequence[str], keys: Collection[Row]) -> list[Row]:
        """The rows in which the columns `by` equal one of the keys."""
        return self.query(_select(self.on_sqlite, table, tuple(columns), tuple(by)), keys)

    def delete(self, table: Table, keys: Collection[Row], condition: str = "true") -> None:
        """By primary key."""
        by = tuple(column.name for column in table.primary_key)[1:]
        if not self.on_sqlite:
            places = _select(False, table, ("ctid",), by)
            self.query(f"DELETE FROM {table.name} WHERE ctid = ANY(ARRAY({places})) AND {condition}", keys)
        elif keys:
            match = " AND ".join(f'"{name}" = ?' for name in ("project", *by))
            sql = f"DELETE FROM {table.name} WHERE {match} AND {condition}"
            self.connection.exec_driver_sql(sql, [(self.project, *key) for key in keys])

    def lists(self, sql: str, columns: Sequence[str], questions: Sequence[Row]) -> list[list[Row]]:
        """For each question, the rows of integer `columns` that `sql` selects when given it as c0, c1..."""
        if not questions:
            return []
        types = (*map(type, questions[0]), int)
        row = "'[' || " + " || ',' || ".join(columns) + " || ']'"
        answer = f"SELECT {'group_concat' if self.on_sqlite else 'string_agg'}({row}, ',') FROM ({sql}) AS found"
        outer = f"SELECT c{len(types) - 1}, ({answer}) FROM ({self.given(*types)}) AS given"
        answers: list[list[Row]] = [[]] * len(questions)
        for index, text in self.query(outer, [(*question, index) for index, question in enumerate(questions)]):
            if text:
                answers[index] = _LISTS.decode(f"[{text}]")
        return answers

    def given(self, *types: type) -> str:
        """For `query`: SQL that selects the rows given to it, as columns c0, c1..."""
        return _given(self.on_sqlite, types)

    def query(self, sql: str, rows: Collection[Row]) -> list[Row]:
        """Runs SQL that reads `given` rows, and in which `:project` is the project."""
        if not rows:
            return []
        if not self.on_sqlite:
            # Shown a project that its statistics lack, the planner would expect no rows and take any index.
            sql = sql.replace(":project", "(SELECT %(project)s::text)").replace(":rows", "%(rows)s")
        given = msgspec.json.encode(list(rows)).decode()
        result = self.connection.exec_driver_sql(sql, {"project": self.project, "rows": given})
        return list(map(tuple, result.fetchall())) if result.returns_rows else []


def update_with(table: Table, **values: str) -> str:
    """An `on_conflict` that sets columns. In the values, `old` is the stored row and `excluded` the given one."""
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(f'"{name}" = {value}' for name, value in values.items())


def added(*names: str) -> dict[str, str]:
    return {name: f'old."{name}" + excluded."{name}"' for name in names}


def replaced(*names: str) -> dict[str, str]:
    return {name: f'excluded."{name}"' for name in names}


def _names(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.c)


def _types(table: Table, names: Sequence[str]) -> tuple[type, ...]:
    return tuple(table.c[name].type.python_type for name in names)


@cache
def _sqlite_insert(table: Table, count: int, on_conflict: str) -> str:
    values = ", ".join(["(?1" + ", ?" * (len(table.c) - 1) + ")"] * count)
    return f"INSERT INTO {table.name} AS old ({_names(table)}) VALUES {values} {on_conflict}"


@cache
def _postgresql_insert(table: Table, on_conflict: str) -> str:
    rows = _given(False, _types(table, table.c.keys()[1:]))
    return f"INSERT INTO {table.name} AS old ({_names(table)}) SELECT :project, * FROM ({rows}) AS given {on_conflict}"


@cache
def _given(on_sqlite: bool, types: tuple[type, ...]) -> str:
    if on_sqlite:
        values = (f"json_extract(value, '$[{index}]') AS c{index}" for index in range(len(types)))
        return f"SELECT {', '.join(values)} FROM json_each(:rows)"
    values = (f"{_FROM_JSON[kind].format(index)} AS c{index}" for index, kind in enumerate(types))
    return f"SELECT {', '.join(values)} FROM jsonb_array_elements(:rows::jsonb)"


@cache
def _select(on_sqlite: bool, table: Table, columns: tuple[str, ...], by: tuple[str, ...]) -> str:
    wanted = ", ".join(f't."{name}"' for name in columns)
    match = " AND ".join(["t.project = :project", *(f't."{name}" = c{index}' for index, name in enumerate(by))])
    given = f"({_given(on_sqlite, _types(table, by))}) AS given"
    if on_sqlite:
        return f"SELECT {wanted} FROM {given} CROSS JOIN {table.name} AS t WHERE {match}"
    return f"SELECT found.* FROM {given}, LATERAL (SELECT {wanted} FROM {table.name} AS t WHERE {match} OFFSET 0) found"
