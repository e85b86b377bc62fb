"""Matches arriving records with the calls that are already stored, and with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from cacheblame.model.dedupe import call_names, merge, same_call
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import unpack_numbers
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.requests import Call, Stored, add_requests, load_requests, prompt_of, remove_requests
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.history import Place

_MAX_NAMESAKES = 100  # a mock or a gateway may give every call the same id


class Calls:
    """The calls that a batch touches, as they stand after each of its records."""

    def __init__(self, stored: Sequence[Stored]) -> None:
        self._stored = stored
        self._calls: list[Call | None] = []  # None once merged into a later one
        self._named: dict[str, dict[int, list[int]]] = {}  # numbers in `_calls`, by name and prompt
        for row, snapshot in stored:
            self._keep(Call(snapshot, unpack_numbers(row.held)), call_names(snapshot))

    def take(self, call: Call) -> bool:
        """False if the record adds nothing."""
        names = call_names(call.snapshot)
        if self._named.keys().isdisjoint(names):
            self._keep(call, names)
            return True
        matched: dict[int, Snapshot] = {}
        for number in self._namesakes(names, prompt_of(call.snapshot)):
            known = self._calls[number]
            if known and same_call(known.snapshot, call.snapshot):
                call = Call(merge(known.snapshot, call.snapshot), {*known.texts, *call.texts})
                matched[number] = known.snapshot
        if list(matched.values()) == [call.snapshot]:
            return False
        for number in matched:
            self._calls[number] = None
        self._keep(call, call_names(call.snapshot))
        return True

    def save(self, change: ProjectTransaction) -> None:
        count = len(self._stored)
        if outdated := [stored for stored, call in zip(self._stored, self._calls, strict=False) if not call]:
            remove_requests(change, outdated)
        add_requests(change, _placed(change, [call for call in self._calls[count:] if call]))

    def _keep(self, call: Call, names: set[str]) -> None:
        prompt = prompt_of(call.snapshot)
        for name in names:
            self._named.setdefault(name, {}).setdefault(prompt, []).append(len(self._calls))
        self._calls.append(call)

    def _namesakes(self, names: set[str], prompt: int) -> list[int]:
        numbers: set[int] = set()
        for name in names:
            groups = self._named.get(name, {})
            for group in (groups.get(prompt, []), groups.get(0, [])) if prompt else groups.values():
                numbers.update(group[-_MAX_NAMESAKES:])
        return sorted(numbers)


def stored_namesakes(change: ProjectTransaction, snapshots: Sequence[Snapshot]) -> list[Stored]:
    """The stored requests that share a name with one of the snapshots, and are not known to have another prompt."""
    bulk = change.bulk
    prompts: dict[str, set[int]] = defaultdict(set)
    for snapshot in snapshots:
        for name in call_names(snapshot):
            prompts[storable(name)].add(prompt_of(snapshot))
    places = set()
    for column in ("id", "provider_request_id"):
        named = f"FROM requests WHERE project = :project AND {column} = c0"
        first = f"SELECT prompt {named} ORDER BY prompt LIMIT 1"
        used = bulk.query(f"SELECT c0 FROM ({bulk.given(str)}) AS given WHERE ({first}) >= 0", list(zip(prompts)))
        rows = f"SELECT time_us, tiebreak {named} AND prompt BETWEEN c1 AND c2 ORDER BY prompt DESC"
        ranges = [(name, *bounds) for (name,) in used for bounds in _prompt_ranges(prompts[name])]
        for answer in bulk.lists(f"{rows} LIMIT {_MAX_NAMESAKES}", POSITION, ranges):
            places.update(answer)
    return load_requests(change, places)


def _prompt_ranges(prompts: set[int]) -> Iterator[tuple[int, int]]:
    if 0 in prompts:
        yield 1, 2**63 - 1
    yield from ((prompt, prompt) for prompt in prompts | {0})


def _placed(change: ProjectTransaction, calls: list[Call]) -> list[Call]:
    """Positions end in a short hash, so two calls of one microsecond can collide. One then moves to the next."""
    placed: dict[Place, Call] = {}
    while calls:
        wanted = [call.snapshot.position for call in calls]
        taken = set(change.bulk.select(tables.requests, POSITION, POSITION, wanted))
        moved = []
        for position, call in zip(wanted, calls, strict=True):
            if position in taken or placed.setdefault(position, call) is not call:
                moved.append(Call(msgspec.structs.replace(call.snapshot, time_us=position.time_us + 1), call.texts))
        calls = moved
    return list(placed.values())
