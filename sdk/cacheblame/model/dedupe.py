"""Records of one call that arrived more than once, or by more than one way."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import msgspec

from cacheblame.model.prompt import SECTIONS
from cacheblame.model.snapshot import Snapshot, Usage

_MAX_NAMESAKES = 100  # a mock or a gateway may give every call the same id


def call_names(snapshot: Snapshot) -> set[str]:
    return {snapshot.id, snapshot.provider_request_id} - {""}


def same_call(one: Snapshot, other: Snapshot) -> bool:
    """Whether two records that share a name are of one call: the same id with another prompt is another call."""
    if one.messages and other.messages and one.id not in call_names(other) and other.id not in call_names(one):
        return False  # two responses under one request id, which recorders and mocks reuse
    if _cached_differently(one.usage, other.usage) and _set_up_differently(one, other):
        return False  # either alone is how two sources, or a stream's start and end, can see one call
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
        provider_request_id=next((name for name in names if name != richer.id), richer.provider_request_id),
        duration_ms=poorer.duration_ms if richer.duration_ms is None else richer.duration_ms,
        tags=poorer.tags | richer.tags,
        diagnosis=richer.diagnosis or poorer.diagnosis,
        hints=tuple(dict.fromkeys(richer.hints + poorer.hints)),
        compacted=richer.compacted or poorer.compacted,
        compaction_level=richer.compaction_level or poorer.compaction_level,
        imported=richer.imported and poorer.imported,
    )


def distinct_calls(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """One snapshot for each call."""
    calls: dict[int, Snapshot] = {}
    named: dict[tuple[str, str], dict[object, list[int]]] = {}  # numbers in `calls`, by name and prompt
    snapshots = list(snapshots)
    uses = Counter([each.id for each in snapshots] + [each.provider_request_id for each in snapshots])
    del uses[""]
    for number, snapshot in enumerate(snapshots):
        if uses[snapshot.id] <= 1 and uses[snapshot.provider_request_id] <= 1:  # most calls have one record
            calls[number] = snapshot
            continue
        project, names = snapshot.project, call_names(snapshot)
        for name in sorted(names):
            if groups := named.get((project, name)):
                for group in [groups.get(_prompt(snapshot), []), *islice(reversed(groups.values()), _MAX_NAMESAKES)]:
                    for earlier in group[-_MAX_NAMESAKES:]:
                        if earlier in calls and same_call(calls[earlier], snapshot):
                            snapshot = merge(calls.pop(earlier), snapshot)
                            names |= call_names(snapshot)
        calls[number], prompt = snapshot, _prompt(snapshot)
        for name in names:
            named.setdefault((project, name), {}).setdefault(prompt, []).append(number)
    return list(calls.values())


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
    tools, system, messages = snapshot.tools, snapshot.system, snapshot.all_messages
    return tools and tools.prefix, system and system.prefix, messages and messages.prefix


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
    known = sum(count is not None for count in msgspec.structs.astuple(usage))
    return known, usage.output_tokens or 0, usage.prompt_tokens, usage.cache_write_1h_tokens
