"""Which traffic a query covers."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Literal, get_args

import msgspec
from sqlalchemy import ColumnElement, Connection, FromClause, or_, select

from cacheblame_collector.db import tables
from cacheblame_collector.db.engines import is_sqlite
from cacheblame_collector.db.tables import END_OF_TIME_US
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.rollups.tags import BUILT_IN_TAGS

Tag = Literal["model", "source", "environment", "release"]
TAGS: tuple[Tag, ...] = get_args(Tag)

Condition = ColumnElement[bool]
Match = Mapping[str, Collection[str] | None]  # the values that each column may have; None for any


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """A field that is None matches everything. An empty string matches the requests that lack the tag."""

    project: str | None = None
    since_us: int | None = None  # inclusive
    until_us: int | None = None  # exclusive
    model: str | None = None
    source: str | None = None
    environment: str | None = None
    release: str | None = None
    conversation: str | None = None
    custom_tags: tuple[tuple[str, str], ...] = ()  # names and values, which must all match

    def with_tag(self, pair: str) -> "Filter":
        """Narrowed by any tag, given as NAME:VALUE. Raises `ValueError`."""
        name, colon, value = pair.partition(":")
        if not (name and colon):
            raise ValueError("expected NAME:VALUE, as in customer:acme")
        if name not in BUILT_IN_TAGS:
            return msgspec.structs.replace(self, custom_tags=tuple(sorted({*self.custom_tags, (name, value)})))
        if getattr(self, name) not in (None, value):
            raise ValueError(f"{name} is already given, with another value")
        return msgspec.structs.replace(self, **{name: value})

    @property
    def period(self) -> tuple[int, int]:
        return self.since_us or 0, END_OF_TIME_US if self.until_us is None else self.until_us

    @property
    def tags(self) -> dict[str, list[str]]:
        return {tag: [value] for tag in TAGS if (value := getattr(self, tag)) is not None}

    @property
    def row_match(self) -> Match:
        """What to match in the tables of requests, findings and events. Rollups have no conversation."""
        return {**self.tags, "conversation": one(self.conversation)}


def one(value: str | None) -> list[str] | None:
    """An optional value as an entry of a `Match`."""
    return None if value is None else [value]


def matching(table: FromClause, match: Match) -> list[Condition]:
    return [table.c[name].in_(values) for name, values in match.items() if values is not None]


def containing(connection: Connection, text: str, *columns: ColumnElement[str]) -> list[Condition]:
    """Each word of the text is in one of the columns, in any case."""
    return [_contains(connection, columns, word) for word in text.split(maxsplit=10)]


def _contains(connection: Connection, columns: Sequence[ColumnElement[str]], word: str) -> Condition:
    if word.isascii():
        pattern = "%" + re.sub("[%_/]", r"/\g<0>", word) + "%"
        # SQLite's LIKE ignores case by itself, and is three times as fast as SQLAlchemy's ILIKE for it.
        return or_(*((each.like if is_sqlite(connection) else each.ilike)(pattern, escape="/") for each in columns))
    # SQLite, and PostgreSQL in the C locale, know the case of ASCII letters only, so the pattern spells out each case.
    cases = (sorted({letter, letter.lower(), letter.upper(), letter.upper().lower()}) for letter in word)
    joined = reduce(lambda left, right: left + " " + right, columns)
    return joined.regexp_match("".join(f"(?:{'|'.join(map(re.escape, forms))})" for forms in cases))


def within(column: ColumnElement[int], since_us: int, until_us: int) -> Condition:
    return column.between(since_us, until_us - 1)


def unindexed(number: ColumnElement[int]) -> ColumnElement[int]:
    """The same value, written so that the database cannot use an index on it."""
    return number + 0


def projects_in(connection: Connection, project: str | None) -> list[str]:
    """The names of all projects, or of the one. Every index starts with the project, so queries must list them."""
    names = select(tables.projects.c.project).where(*matching(tables.projects, {"project": one(project)}))
    return sorted(row.project for row in fetch(connection, names))
