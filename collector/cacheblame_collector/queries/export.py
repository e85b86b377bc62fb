"""Requests, findings or incidents as a file, made a page at a time so that its size does not matter."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict

from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import findings, incidents, requests
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.paging import every
from cacheblame_collector.queries.results import Request, StoredFinding, StoredIncident

Subject = Literal["requests", "findings", "incidents"]
Format = Literal["csv", "jsonl", "json"]
Record = dict[str, Any]

_PAGE = 1_000
_USAGE = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_OF_FINDING = ("incident_id", "cause", "lost_tokens", "lost_usd")
COLUMNS: dict[Subject, list[str]] = {
    "requests": [
        *(name for name in Request.__struct_fields__ if name not in ("usage", "finding")),
        *_USAGE,
        *_OF_FINDING,
    ],
    "findings": [name for name in StoredFinding.__struct_fields__ if not name.startswith("diff")],
    "incidents": list(StoredIncident.__struct_fields__),
}
# A spreadsheet runs a cell that starts with one of these, also after blanks.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_ENCODER = msgspec.json.Encoder()


def export(store: Store, where: Filter, subject: Subject, format: Format) -> Iterator[bytes]:
    """Requests and findings come newest first, and incidents oldest first."""
    records, columns = _records(store, where, subject), COLUMNS[subject]
    if format == "csv":
        yield from csv_chunks(columns, records)
        return
    chunks = ([{name: record[name] for name in columns} for record in page] for page in _pages(records))
    if format == "jsonl":
        yield from map(_ENCODER.encode_lines, chunks)
        return
    yield b"["
    yield from (b"," * (number > 0) + _ENCODER.encode(chunk)[1:-1] for number, chunk in enumerate(chunks))
    yield b"]\n"


def csv_chunks(columns: list[str], records: Iterator[Record]) -> Iterator[bytes]:
    """What is unknown is an empty cell, and a list or mapping is JSON."""
    import pandas as pd  # here, since it is slow to load and large

    for page in chain([[]], _pages(records)):  # the empty page gives the header
        cells = [[_cell(record[name]) for name in columns] for record in page]
        frame = pd.DataFrame(cells, columns=columns, dtype=object)
        # Text is quoted, since a spreadsheet that splits at semicolons would otherwise start a cell inside it.
        yield frame.to_csv(index=False, header=not page, quoting=csv.QUOTE_NONNUMERIC).encode()


def _records(store: Store, where: Filter, subject: Subject) -> Iterator[Record]:
    if subject == "requests":
        return map(_flat, every(lambda cursor: requests.requests(store, where, cursor, _PAGE)))
    if subject == "findings":
        return map(asdict, every(lambda cursor: findings.findings(store, where, cursor=cursor, limit=_PAGE)))
    # In an order that new findings do not change, so that none is missed or repeated between pages.
    order: dict[str, Any] = {"sort": "first_seen", "descending": False, "limit": _PAGE}
    return map(asdict, every(lambda cursor: incidents.incidents(store, where, cursor=cursor, **order)))


def _flat(request: Request) -> Record:
    loss: Record = {name: getattr(request.finding, name, None) for name in _OF_FINDING}
    if request.finding is None and request.usage.cache_read_tokens is not None:  # or its loss is unknown
        loss |= {"lost_tokens": 0, "lost_usd": 0.0}
    return asdict(request) | asdict(request.usage) | loss


def _pages(records: Iterator[Record]) -> Iterator[list[Record]]:
    return iter(lambda: list(islice(records, _PAGE)), [])


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    return _ENCODER.encode(value).decode() if isinstance(value, dict | list | tuple) else value
