"""Incidents: the findings that share a cause and a place."""

from collections.abc import Sequence

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import HOUR
from cacheblame_detector.formatting import dollars
from cacheblame_detector.pricing.prices import Rates
from cacheblame_detector.results import Cause, Finding, Owner, known_sum


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    cause: Cause
    owner: Owner
    title: str
    findings: int
    lost_tokens: int
    lost_usd: float | None
    first_seen: str | None
    last_seen: str | None
    project: str
    environment: str | None
    release: str | None  # this and `source` are those of its first finding
    source: str | None
    advice: str | None = None

    @classmethod
    def of(cls, findings: Sequence[Finding], first: Snapshot, saving_usd: float) -> "Incident":
        """`findings` are in order, `first` is the request of the first, and the saving is its environment's."""
        finding = findings[0]
        return cls(
            id=finding.incident_id,
            cause=finding.cause,
            owner=finding.owner,
            title=finding.title,
            findings=len(findings),
            lost_tokens=sum(each.lost_tokens for each in findings),
            lost_usd=known_sum(each.lost_usd for each in findings),
            first_seen=next((each.time for each in findings if each.time), None),
            last_seen=next((each.time for each in reversed(findings) if each.time), None),
            project=first.project,
            environment=first.tags.get("environment"),
            release=first.tags.get("release"),
            source=first.tags.get("source"),
            advice=lifetime_advice(saving_usd) if finding.cause == "expired" else None,
        )


def longer_lifetime_saving_usd(snapshot: Snapshot, finding: Finding | None, rates: Rates | None) -> float:
    """The longer lifetime turns the expiries that it outlasts into reads, and makes every other write dearer."""
    usage = snapshot.usage
    short_writes = (usage.cache_write_tokens or 0) - usage.cache_write_1h_tokens - usage.cache_write_12h_tokens
    if rates is None or short_writes <= 0:
        return 0.0
    if rates.write_1h > rates.write:
        lifetime, rate = HOUR, rates.write_1h
    elif snapshot.api == "openai-responses":
        lifetime, rate = 12 * HOUR, rates.write_12h
    else:
        return 0.0
    expired = finding and finding.cause == "expired" and (finding.gap_seconds or 0) <= lifetime
    rescued = min(finding.lost_tokens, short_writes) if finding and expired else 0
    return rescued * (rates.write - rates.read) - (short_writes - rescued) * (rate - rates.write)


def lifetime_advice(saving_usd: float) -> str:
    amount = dollars(abs(saving_usd))
    if saving_usd > 0:
        return f"With these gaps, the longer cache lifetime would have saved {amount}, after its dearer writes."
    if saving_usd < 0:
        return f"With these gaps, the longer cache lifetime would have cost {amount} more than it saved."
    return "No longer cache lifetime with a known price applies to these requests."
