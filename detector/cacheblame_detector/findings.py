"""Writes a miss up as a finding."""

from collections.abc import Sequence
from typing import NamedTuple

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import Section
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.times import rfc3339
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.search import Baseline
from cacheblame_detector.causes.volatile_text import VolatileText, volatile_text_in
from cacheblame_detector.diff.alignment import split
from cacheblame_detector.diff.compare import Difference, comparable, dimension_states
from cacheblame_detector.pricing.prices import Rates
from cacheblame_detector.reasons import Reason, spell_duration
from cacheblame_detector.rules import gap_seconds, lifetime_seconds
from cacheblame_detector.verdict import Finding, owner_of

_SECTIONS: dict[str, Section] = {"tools_changed": "tools", "system_changed": "system"}


class Miss(NamedTuple):
    baseline: Baseline
    reason: Reason
    expected_tokens: int
    read_tokens: int
    drop: bool = False
    breaks: Sequence[Difference] = ()


def time_of(snapshot: Snapshot) -> str | None:
    return None if snapshot.untimed_capture else rfc3339(snapshot.time_us)


def write_finding(
    new: Snapshot, miss: Miss, history: History, rates: Rates | None, *, predicted: bool = False
) -> Finding:
    old, reason = miss.baseline.snapshot, miss.reason
    shortfall = max(miss.expected_tokens - miss.read_tokens, 0)
    cost = rates.loss_usd(new.opening_usage, shortfall) if rates else None
    counted = reason.cause != "compacted"
    culprit = culprit_behind(old, new, reason, history)
    incident = fingerprint((new.project, new.tags.get("environment") or "", reason.cause, reason.place))
    return Finding(
        request_id=new.id,
        baseline_id=old.id,
        incident_id=f"{incident:016x}"[-12:],
        title=reason.title,
        time=time_of(new),
        drop=miss.drop,
        cause=reason.cause,
        owner=owner_of(reason.cause),
        dimensions=tuple(name for name, state in dimension_states(old, new).items() if state == "changed"),
        location=reason.location,
        summary=f"{reason.what}{f': {culprit.what}' if culprit else ''}.",
        fix=f"{culprit.fix} {reason.fix}" if culprit else reason.fix,
        breaks_next=tuple(difference.location for difference in miss.breaks if difference.reason != reason),
        evidence=reason.evidence + (() if predicted else _evidence(old, new, miss)),
        diagnosis=new.diagnosis or None,
        expected_tokens=miss.expected_tokens,
        read_tokens=miss.read_tokens,
        lost_tokens=shortfall if counted else 0,
        lost_usd=cost if counted else 0.0,
        cost_usd=cost,
        gap_seconds=gap_seconds(old, new),
        predicted=predicted,
    )


def culprit_behind(old: Snapshot, new: Snapshot, reason: Reason, history: History) -> VolatileText | None:
    section = _SECTIONS.get(reason.cause)
    pair = comparable(old, new, section) if section and reason.place not in ("set", "order", "key order") else None
    if not pair:
        return None
    parted = split(*pair)
    before, after = (history.text(blocks[0].fingerprint) if blocks else None for blocks in (parted.old, parted.new))
    return volatile_text_in(before, after) if before and after else None


def _evidence(old: Snapshot, new: Snapshot, miss: Miss) -> tuple[str, ...]:
    evidence = [f"It read {miss.read_tokens:,} tokens from the cache, of {miss.expected_tokens:,} that it could have."]
    if (gap := gap_seconds(old, new)) is not None:
        lifetime = spell_duration(lifetime_seconds(old, new))
        evidence.append(f"It started {spell_duration(gap)} after its baseline; the cache's lifetime is {lifetime}.")
    if new.diagnosis:
        evidence.append(f"The provider's own diagnosis is {new.diagnosis}.")
    if new.hints:
        evidence.append(f"Recorded since the baseline: {', '.join(new.hints)}.")
    if not (old.all_messages and new.all_messages):
        evidence.append("The messages were not recorded, so they could not be compared.")
    return tuple(evidence)
