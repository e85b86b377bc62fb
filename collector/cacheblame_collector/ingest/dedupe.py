"""Matches arriving records with the calls that are already stored, and with each other."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import msgspec

from cacheblame.model.dedupe import MAX_CALLS_PER_NAME, Calls, call_names
from cacheblame.model.snapshot import Position
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import unpack_numbers
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.requests import NewRequest, Stored, add_requests, load_requests, prompt_of, remove_requests
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_detector.causes.cache_state import without_false_zeros


def store_calls(transaction: ProjectTransaction, arrived: Sequence[NewRequest]) -> list[bool]:
    """Stores the records, each merged with the others of its call. Returns whether each added something."""
    calls = Calls()
    stored = {calls.keep(each.snapshot): each for each in _stored_with_same_name(transaction, arrived)}
    texts: dict[int, Collection[int]] = {number: unpack_numbers(each.row.held) for number, each in stored.items()}
    accepted = []
    for call in arrived:
        added = calls.add(without_false_zeros(call.snapshot))
        accepted.append(added is not None)
        if added:
            earlier = [texts[number] for number in added.replaced]
            texts[added.number] = set(call.texts).union(*earlier) if earlier else call.texts
    if outdated := [each for number, each in stored.items() if number not in calls.by_number]:
        remove_requests(transaction, outdated)
    new = [
        NewRequest(without_false_zeros(snapshot), texts[number])  # again, as a merge can bring zeros
        for number, snapshot in calls.by_number.items()
        if number not in stored
    ]
    add_requests(transaction, _placed(transaction, new))
    return accepted


def _stored_with_same_name(transaction: ProjectTransaction, arrived: Sequence[NewRequest]) -> list[Stored]:
    """The stored requests that share a name with an arriving one, and are not known to have another prompt."""
    bulk = transaction.bulk
    prompts: dict[str, set[int]] = defaultdict(set)
    for snapshot, _ in arrived:
        for name in call_names(snapshot):
            prompts[storable(name)].add(prompt_of(snapshot))
    positions: set[Position] = set()
    for column in ("id", "provider_request_id"):
        named = f"FROM requests WHERE project = :project AND {column} = c0"
        first = f"SELECT prompt {named} ORDER BY prompt LIMIT 1"
        used = bulk.query(f"SELECT c0 FROM ({bulk.given(str)}) AS given WHERE ({first}) >= 0", list(zip(prompts)))
        ranges = [(name, *bounds) for (name,) in used for bounds in _prompt_ranges(prompts[name])]
        in_range = f"{named} AND prompt BETWEEN c1 AND c2 ORDER BY prompt DESC LIMIT {MAX_CALLS_PER_NAME}"
        positions.update(entry.position for entries in bulk.entries(IndexEntry, in_range, ranges) for entry in entries)
    return load_requests(transaction, positions)


def _prompt_ranges(prompts: set[int]) -> Iterator[tuple[int, int]]:
    if 0 in prompts:
        yield 1, 2**63 - 1
    yield from ((prompt, prompt) for prompt in prompts | {0})


def _placed(transaction: ProjectTransaction, calls: list[NewRequest]) -> list[NewRequest]:
    """Positions end in a short hash, so two calls of one microsecond can collide. One then moves to the next."""
    placed: dict[Position, NewRequest] = {}
    while calls:
        wanted = [call.snapshot.position for call in calls]
        taken = set(transaction.bulk.select(tables.requests, POSITION, POSITION, wanted))
        moved = []
        for position, call in zip(wanted, calls, strict=True):
            if position in taken or placed.setdefault(position, call) is not call:
                moved.append(
                    NewRequest(msgspec.structs.replace(call.snapshot, time_us=position.time_us + 1), call.texts)
                )
        calls = moved
    return list(placed.values())
