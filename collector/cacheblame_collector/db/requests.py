"""Adds requests and removes them. An upgrade is one of each."""

import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cacheblame.model.fingerprints import FINGERPRINT_VERSION
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import pack_numbers, pack_snapshots, snapshot_text, unpack_numbers
from cacheblame_collector.db.columns import POSITION, label_values_of, storable
from cacheblame_collector.db.rows import RequestRow
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.history import Place
from cacheblame_collector.detection.verdicts import queue, withdraw
from cacheblame_collector.rollups.conversations import conversation_of
from cacheblame_detector.budgets import composition, context_tokens

_LARGEST = 2**31 - 1
_NO_PARTS = (None, None, None, None)


class Stored(NamedTuple):
    row: RequestRow
    snapshot: Snapshot


class Call(NamedTuple):
    snapshot: Snapshot
    texts: Collection[int]  # those of its settings that the project has


def prompt_of(snapshot: Snapshot) -> int:
    """Two records whose values of this are not 0, and differ, are not of the same call."""
    history = snapshot.all_messages
    return history.prefix if history and snapshot.fingerprint_version == FINGERPRINT_VERSION else 0


def load_requests(change: ProjectTransaction, positions: Collection[Place]) -> list[Stored]:
    """In order of position."""
    rows = sorted(map(RequestRow._make, change.bulk.select(tables.requests, RequestRow._fields, POSITION, positions)))
    snapshots = change.loader.filed(row[:3] for row in rows)
    return [Stored(row, snapshots[row[:3]]) for row in rows]


def add_requests(change: ProjectTransaction, calls: Sequence[Call]) -> None:
    rows, texts = [], []
    for snapshot, held in calls:
        text = snapshot_text(snapshot)
        row = _request_row(change, snapshot, zlib.crc32(text) >> 1, pack_numbers(held))
        change.prompts.hold(snapshot, held)
        change.ledger.request(row, snapshot, 1)
        change.loader.shelf.add_snapshot(row[:3], snapshot, len(text))
        rows.append(row)
        texts.append(text)
    change.bulk.insert(tables.requests, [(*row, body) for row, body in zip(rows, pack_snapshots(texts), strict=True)])
    queue(change, [row[:2] for row in rows])


def remove_requests(change: ProjectTransaction, requests: Sequence[Stored]) -> None:
    """As if they had never arrived."""
    withdraw(change, {row[:2]: snapshot for row, snapshot in requests})
    for row, snapshot in requests:
        change.ledger.request(row, snapshot, -1)
    change.bulk.delete(tables.pending, [request.row[:2] for request in requests])
    delete_requests(change, requests)


def delete_requests(change: ProjectTransaction, requests: Sequence[Stored]) -> None:
    """Only their own rows, and the nodes and texts that nothing else uses."""
    for row, snapshot in requests:
        change.prompts.release(snapshot, unpack_numbers(row.held))
    change.bulk.delete(tables.requests, [request.row[:2] for request in requests])


def price(change: ProjectTransaction, snapshot: Snapshot) -> float | None:
    try:
        return change.store.detector.prices.cost_usd(snapshot)
    except Exception:  # judging will meet the same fault, and set the request aside with its reason
        return None


def _request_row(change: ProjectTransaction, snapshot: Snapshot, stamp: int, held: bytes) -> RequestRow:
    usage, tags = snapshot.usage, snapshot.tags
    labels = label_values_of(snapshot.model, tags)
    context, parts = context_tokens(snapshot), composition(snapshot)
    return RequestRow._make(
        (
            *snapshot.position,
            stamp,
            prompt_of(snapshot),
            price(change, snapshot),
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            context and min(context, _LARGEST),
            *([min(parts[name], _LARGEST) for name in tables.PARTS] if parts else _NO_PARTS),
            snapshot.imported,
            snapshot.untimed_capture != 0,
            change.ledger.is_capped(snapshot.time_us, labels),
            storable(snapshot.id),
            storable(snapshot.provider_request_id) or None,
            conversation_of(snapshot),
            storable(tags.get("agent", "")),
            *labels,
            held,
        )
    )
