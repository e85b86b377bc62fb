"""Adds requests and removes them. A fuller record of a stored call does one of each."""

import logging
import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cacheblame.model.fingerprints import FINGERPRINT_VERSION
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import pack_numbers, pack_snapshots, snapshot_text, unpack_numbers
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.lineage import Lineage, lineages
from cacheblame_collector.db.rows import RequestRow, labels_of
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.verdicts import queue, withdraw
from cacheblame_detector.budgets import composition, context_tokens

_MAX_INTEGER = 2**31 - 1

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    row: RequestRow
    snapshot: Snapshot


class NewRequest(NamedTuple):
    snapshot: Snapshot
    texts: Collection[int]  # the ids of the texts of its settings that the project has


def prompt_of(snapshot: Snapshot) -> int:
    """Two records whose values of this are not 0, and differ, are not of the same call."""
    messages = snapshot.all_messages
    return messages.prefix if messages and snapshot.fingerprint_version == FINGERPRINT_VERSION else 0


def load_requests(transaction: ProjectTransaction, positions: Collection[Position]) -> list[Stored]:
    """In order of position."""
    rows = sorted(transaction.bulk.rows(tables.requests, RequestRow, POSITION, positions), key=lambda row: row.position)
    snapshots = transaction.loader.load(row.entry for row in rows)
    return [Stored(row, snapshots[row.entry]) for row in rows]


def add_requests(transaction: ProjectTransaction, calls: Sequence[NewRequest]) -> None:
    texts = [snapshot_text(call.snapshot) for call in calls]
    rows = []
    found = lineages(transaction.loader, [call.snapshot for call in calls])
    for call, lineage, text, body in zip(calls, found, texts, pack_snapshots(texts), strict=True):
        rows.append(row := _request_row(transaction, call, lineage, zlib.crc32(text) >> 1, body))
        transaction.prompts.hold(call.snapshot, call.texts)
        transaction.totals.request(row, call.snapshot, 1)
    transaction.bulk.insert(tables.requests, rows)
    queue(transaction, [call.snapshot.position for call in calls])


def remove_requests(transaction: ProjectTransaction, requests: Sequence[Stored]) -> None:
    """Leaves the project as if they had never arrived."""
    withdraw(transaction, {row.position: snapshot for row, snapshot in requests})
    for row, snapshot in requests:
        transaction.totals.request(row, snapshot, -1)
    transaction.bulk.delete(tables.pending, [row.position for row, _ in requests])
    delete_requests(transaction, requests)


def delete_requests(transaction: ProjectTransaction, requests: Sequence[Stored]) -> None:
    """Deletes only their own rows, and the nodes and texts that nothing else uses. The totals stay."""
    for row, snapshot in requests:
        transaction.prompts.release(snapshot, unpack_numbers(row.held))
    transaction.bulk.delete(tables.requests, [row.position for row, _ in requests])


def price(transaction: ProjectTransaction, snapshot: Snapshot) -> float | None:
    try:
        return transaction.store.detector.prices.cost_usd(snapshot)
    except Exception:  # one request must not keep the rest of its batch from being stored
        log.exception("Could not price request %r of project %r", snapshot.id, transaction.name)
        return None


def _request_row(
    transaction: ProjectTransaction, call: NewRequest, lineage: Lineage, body_checksum: int, body: bytes
) -> RequestRow:
    snapshot = call.snapshot
    usage, labels, context = snapshot.usage, labels_of(snapshot.model, snapshot.tags), context_tokens(snapshot)
    weights = {part: min(weight, _MAX_INTEGER) for part, weight in (composition(snapshot) or {}).items()}
    return RequestRow(
        *labels,
        time_us=snapshot.time_us,
        tiebreak=snapshot.position.tiebreak,
        body_checksum=body_checksum,
        prompt=prompt_of(snapshot),
        cost_usd=price(transaction, snapshot),
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        context_tokens=context and min(context, _MAX_INTEGER),
        system_weight=weights.get("system"),
        tools_weight=weights.get("tools"),
        history_weight=weights.get("history"),
        results_weight=weights.get("results"),
        imported=snapshot.imported,
        untimed=snapshot.untimed_capture != 0,
        capped=transaction.totals.is_capped(snapshot.time_us, labels),
        id=storable(snapshot.id),
        provider_request_id=storable(snapshot.provider_request_id) or None,
        conversation=lineage.conversation,
        turn_key=lineage.turn_key,
        previous_turn_key=lineage.previous_turn_key,
        agent=storable(snapshot.tags.get("agent", "")),
        held=pack_numbers(call.texts),
        body=body,
    )
