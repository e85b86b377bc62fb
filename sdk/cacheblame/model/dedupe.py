"""Records of one call that arrived more than once, or by more than one way."""

from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import msgspec

from cacheblame.model.prompt import SECTIONS
from cacheblame.model.snapshot import Snapshot, Usage

# A mock or a gateway may give every call the same id, so a record is compared with only this many that share it.
MAX_CALLS_PER_NAME = 100


class Added(NamedTuple):
    number: int
    replaced: list[int]  # the numbers of the records that were merged into it


def call_names(snapshot: Snapshot) -> set[str]:
    return {snapshot.id, snapshot.provider_request_id} - {""}


def same_call(one: Snapshot, other: Snapshot) -> bool:
    """Whether two records that share a name are of one call: the same id with another prompt is another call."""
    if one.messages and other.messages and one.id not in call_names(other) and other.id not in call_names(one):
        return False  # two responses under one request id, which recorders and mocks reuse
    if _cached_differently(one.usage, other.usage) and _set_up_differently(one, other):
        return False  # one difference alone is not enough: two sources, or a stream's start and end, can disagree
    if one.fingerprint_version != other.fingerprint_version:
        return True
    pairs = [(one.all_messages, other.all_messages)]
    if bool(one.all_messages) == bool(other.all_messages):  # different sources describe tools and system differently
        pairs += [(one.tools, other.tools), (one.system, other.system)]
    return all(ours.prefix == theirs.prefix for ours, theirs in pairs if ours and theirs)


def merge(one: Snapshot, other: Snapshot) -> Snapshot:
    """The fuller record of a call, completed from the other. Equal to `one` when `other` adds nothing."""
    poorer, richer = sorted((other, one), key=_richness)
    counted = max(richer, poorer, key=_completeness)
    # A name that is lost here would let a third record of the call count again.
    names = [name for name in (richer.provider_request_id, poorer.provider_request_id, poorer.id) if name]
    return msgspec.structs.replace(
        richer,
        usage=counted.usage,
        summed=counted.summed,
        steps=counted.steps,
        advisor_steps=counted.advisor_steps,
        lifetime_unstated=counted.lifetime_unstated,
        reported_cost_usd=poorer.reported_cost_usd if richer.reported_cost_usd is None else richer.reported_cost_usd,
        retention=richer.retention or poorer.retention,
        context_window=richer.context_window or poorer.context_window,
        provider_request_id=next((name for name in names if name != richer.id), richer.provider_request_id),
        duration_ms=poorer.duration_ms if richer.duration_ms is None else richer.duration_ms,
        tags=poorer.tags | richer.tags,
        call_site=richer.call_site or poorer.call_site,
        digest_texts=poorer.digest_texts | richer.digest_texts,
        trace_id=richer.trace_id or poorer.trace_id,
        diagnosis=richer.diagnosis or poorer.diagnosis,
        hints=tuple(dict.fromkeys(richer.hints + poorer.hints)),
        compacted=richer.compacted or poorer.compacted,
        compaction_level=richer.compaction_level or poorer.compaction_level,
        imported=richer.imported and poorer.imported,
    )


class Calls:
    """Distinct calls, built up from their records. `analyze` and the collector both de-duplicate with it."""

    def __init__(self) -> None:
        self.by_number: dict[int, Snapshot] = {}  # in the order in which they last changed
        self._numbers = count()
        self._by_name: dict[tuple[str, str], list[int]] = {}
        self._by_prompt: dict[tuple[str, str, object], list[int]] = {}

    def keep(self, snapshot: Snapshot) -> int:
        """Takes a record that is known to be a call of its own, and returns its number."""
        number, project, prompt = next(self._numbers), snapshot.project, _prompt(snapshot)
        self.by_number[number] = snapshot
        for name in call_names(snapshot):
            self._by_name.setdefault((project, name), []).append(number)
            self._by_prompt.setdefault((project, name, prompt), []).append(number)
        return number

    def add(self, snapshot: Snapshot) -> Added | None:
        """Merges a record with the known records of its call. None if it adds nothing to them."""
        matched: dict[int, Snapshot] = {}
        for number in self._candidates(snapshot):
            if (known := self.by_number.get(number)) and same_call(known, snapshot):
                snapshot, matched[number] = merge(known, snapshot), known
        if list(matched.values()) == [snapshot]:
            return None
        for number in matched:
            del self.by_number[number]
        return Added(self.keep(snapshot), list(matched))

    def _candidates(self, snapshot: Snapshot) -> list[int]:
        """The latest calls with one of the snapshot's names, and the latest with its prompt as well."""
        project = snapshot.project
        numbers: set[int] = set()
        for name in call_names(snapshot):
            if named := self._by_name.get((project, name)):
                alike = self._by_prompt.get((project, name, _prompt(snapshot)), [])
                numbers.update(named[-MAX_CALLS_PER_NAME:], alike[-MAX_CALLS_PER_NAME:])
        return sorted(numbers)


def distinct_calls(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """One snapshot for each call, in no particular order."""
    snapshots = list(snapshots)
    names = [each.id for each in snapshots] + [each.provider_request_id for each in snapshots]
    repeated = {name for name, uses in Counter(names).items() if uses > 1 and name}
    calls, alone = Calls(), []
    for snapshot in snapshots:
        if snapshot.id in repeated or snapshot.provider_request_id in repeated:
            calls.add(snapshot)
        else:
            alone.append(snapshot)  # most calls have one record
    return alone + list(calls.by_number.values())


def _cached_differently(one: Usage, other: Usage) -> bool:
    return _any_conflict(
        [(one.cache_read_tokens, other.cache_read_tokens), (one.cache_write_tokens, other.cache_write_tokens)]
    )


def _set_up_differently(one: Snapshot, other: Snapshot) -> bool:
    pairs = [(one.model or None, other.model or None), (one.tags.get("conversation"), other.tags.get("conversation"))]
    return _any_conflict(pairs + [(value, other.settings.get(name)) for name, value in one.settings.items()])


def _any_conflict(pairs: Iterable[tuple[object, object]]) -> bool:
    return any(ours is not None and theirs is not None and ours != theirs for ours, theirs in pairs)


def _prompt(snapshot: Snapshot) -> object:
    """What best tells apart the calls that share a name: the messages, or else the tools and system prompt."""
    if messages := snapshot.all_messages:
        return messages.prefix
    return snapshot.tools and snapshot.tools.prefix, snapshot.system and snapshot.system.prefix


def _richness(snapshot: Snapshot) -> tuple[object, ...]:
    return (
        bool(snapshot.all_messages),
        sum(getattr(snapshot, section) is not None for section in SECTIONS),
        bool(snapshot.parent_id),
        len(snapshot.settings),
        not snapshot.untimed_capture,
        # Equally rich records must merge the same way in either order. A file's own time is no evidence.
        0 if snapshot.untimed_capture else -snapshot.time_us,
    )


def _completeness(snapshot: Snapshot) -> tuple[int, ...]:
    usage = snapshot.usage
    known = sum(tokens is not None for tokens in msgspec.structs.astuple(usage))
    return (
        known,
        usage.output_tokens or 0,
        usage.prompt_tokens,
        usage.cache_write_1h_tokens,
        not snapshot.lifetime_unstated,
    )
