"""Statements over many rows of one project.

Binding rows one by one costs more than the database's own work, and SQLite's driver gives up the GIL for each.
So rows travel many to a statement, and each is found by an index probe that no planner can turn into a scan.
Text must already be `storable`.
"""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, Table

from cacheblame_collector.db.engines import has_citus, is_sqlite
from cacheblame_collector.db.rows import Row

Values = tuple[Any, ...]  # of columns that the same call names

_SQLITE_ROWS = 64  # to a statement: each other count is one more statement to prepare and keep
_FROM_JSON = {
    int: "(value->>{})::bigint",
    float: "(value->>{})::float8",
    bool: "(value->>{})::boolean",
    str: "value->>{}",
    bytes: "decode(value->>{}, 'base64')",
}


class _Entry(Protocol):
    """A named tuple of a `Position` and one integer, which is named after its column."""

    @property
    def _fields(self) -> tuple[str, ...]: ...


R = TypeVar("R", bound=Row)
E = TypeVar("E", bound=_Entry)


class Bulk:
    def __init__(self, connection: Connection, project: str) -> None:
        self.connection = connection
        self.project = project
        self._on_sqlite = is_sqlite(connection)

    def insert(self, table: Table, rows: Sequence[Row], on_conflict: str = "") -> None:
        if rows:
            self.insert_values(table, rows[0].__struct_fields__, list(map(astuple, rows)), on_conflict)

    def insert_values(
        self, table: Table, columns: Sequence[str], rows: Sequence[Values], on_conflict: str = ""
    ) -> None:
        if not self._on_sqlite:
            self.query(_postgresql_insert(table, tuple(columns), on_conflict), rows)
            return
        for start in range(0, len(rows), _SQLITE_ROWS):
            part = rows[start : start + _SQLITE_ROWS]
            sql = _sqlite_insert(table, tuple(columns), len(part), on_conflict)
            self.connection.exec_driver_sql(sql, (self.project, *chain.from_iterable(part)))

    def rows(self, table: Table, row_type: type[R], by: Sequence[str], keys: Collection[Values]) -> list[R]:
        """The rows in which the columns `by` equal one of the keys."""
        names = row_type.__struct_fields__
        return [row_type(**dict(zip(names, row, strict=True))) for row in self.select(table, names, by, keys)]

    def select(self, table: Table, columns: Sequence[str], by: Sequence[str], keys: Collection[Values]) -> list[Values]:
        """Like `rows`, for only some columns."""
        return self.query(_select(self._on_sqlite, table, tuple(columns), tuple(by)), keys)

    def delete(self, table: Table, keys: Collection[Values], condition: str = "true") -> None:
        """Deletes the rows that have these primary keys and meet the condition."""
        by = tuple(column.name for column in table.primary_key)[1:]
        if self._on_sqlite:
            key = ("project", *by)
            chosen = f"({_quoted(key)}) IN ({_select(True, table, key, by)})"
        else:
            chosen = f"project = :project AND ctid = ANY(ARRAY({_select(False, table, ('ctid',), by)}))"
        self.query(f"DELETE FROM {table.name} WHERE {chosen} AND {condition}", keys)

    def entries(self, entry_type: type[E], source: str, arguments: Sequence[Values]) -> list[list[E]]:
        """Runs `SELECT ... {source}` once for each tuple of arguments, which it reads as c0, c1...

        Returns a list for each tuple, in no certain order. Each comes from the database as one JSON value.
        """
        if not arguments:
            return []
        column, decode = _entry_reader(entry_type)
        types = (*map(type, arguments[0]), int)
        entry = f"'[[' || time_us || ',' || tiebreak || '],' || {column} || ']'"
        joined = f"{'group_concat' if self._on_sqlite else 'string_agg'}({entry}, ',')"
        found = f"SELECT {joined} FROM (SELECT time_us, tiebreak, {column} {source}) AS found"
        sql = f"SELECT c{len(types) - 1}, ({found}) FROM ({self.given(*types)}) AS given"
        lists: list[list[E]] = [[] for _ in arguments]
        for index, text in self.query(sql, [(*values, index) for index, values in enumerate(arguments)]):
            if text:
                lists[index] = decode(f"[{text}]")
        return lists

    def given(self, *types: type) -> str:
        """For `query`: SQL that selects the rows given to it, as columns c0, c1..."""
        return _given(self._on_sqlite, types)

    def query(self, sql: str, rows: Collection[Values]) -> list[Values]:
        """Runs SQL that reads the `given` rows, and in which `:project` is the project."""
        if not rows:
            return []
        if not self._on_sqlite:
            # Shown a project that its statistics lack, the planner would expect no rows and take any index. Citus
            # must see it to find the worker, so there the column has no statistics.
            project = "%(project)s::text" if has_citus(self.connection) else "(SELECT %(project)s::text)"
            sql = sql.replace(":project", project).replace(":rows", "%(rows)s")
        given = msgspec.json.encode(list(rows)).decode()
        result = self.connection.exec_driver_sql(sql, {"project": self.project, "rows": given})
        return list(map(tuple, result.fetchall())) if result.returns_rows else []


def update_with(table: Table, **values: str) -> str:
    """An `on_conflict` that sets columns. In the values, `old` is the stored row and `excluded` the given one."""
    key = _quoted([column.name for column in table.primary_key])
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(f'"{name}" = {value}' for name, value in values.items())


def added(*names: str) -> dict[str, str]:
    return {name: f'old."{name}" + excluded."{name}"' for name in names}


def replaced(*names: str) -> dict[str, str]:
    return {name: f'excluded."{name}"' for name in names}


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _types(table: Table, names: Sequence[str]) -> tuple[type, ...]:
    return tuple(table.c[name].type.python_type for name in names)


@cache
def _entry_reader(entry_type: Any) -> tuple[str, Any]:
    return entry_type._fields[1], msgspec.json.Decoder(list[entry_type]).decode


@cache
def _sqlite_insert(table: Table, columns: tuple[str, ...], count: int, on_conflict: str) -> str:
    values = ", ".join(["(?1" + ", ?" * len(columns) + ")"] * count)
    return f"INSERT INTO {table.name} AS old (project, {_quoted(columns)}) VALUES {values} {on_conflict}"


@cache
def _postgresql_insert(table: Table, columns: tuple[str, ...], on_conflict: str) -> str:
    rows = f"SELECT :project, * FROM ({_given(False, _types(table, columns))}) AS given"
    return f"INSERT INTO {table.name} AS old (project, {_quoted(columns)}) {rows} {on_conflict}"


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
