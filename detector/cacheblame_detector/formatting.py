"""Amounts and names as commands, alerts, pages and the detector write them. None is written as unknown."""

import re

UNKNOWN = "unknown"

# As lists show them, and as a search finds them.
CAUSE_NAMES: dict[str, str] = {
    "model_changed": "Model changed",
    "tools_changed": "Tools changed",
    "system_changed": "System prompt changed",
    "messages_changed": "History edited",
    "settings_changed": "Settings changed",
    "scope_changed": "Scope changed",
    "marker_missing": "Marker missing",
    "marker_misplaced": "Marker misplaced",
    "marker_ignored": "Marker ignored",
    "lookback_exceeded": "Lookback exceeded",
    "below_minimum": "Below minimum",
    "concurrent": "Concurrent start",
    "expired": "Expired",
    "compacted": "Compacted",
    "provider_miss": "Provider miss",
    "unexplained": "Unexplained",
}


def dollars(amount: float | None) -> str:
    """In cents, or in fractions of a cent where it would otherwise read as zero."""
    return _dollars(amount, fractions_below=0.01)


def loss(amount: float | None, unpriced_findings: int) -> str:
    """Dollars that leave out the findings without a price."""
    return f"at least {dollars(amount)}" if unpriced_findings and amount is not None else dollars(amount)


def unit_price(amount: float | None) -> str:
    """Dollars for one request, where fractions of a cent matter."""
    return _dollars(amount, fractions_below=1)


def _dollars(amount: float | None, fractions_below: float) -> str:
    if amount is None:
        return UNKNOWN
    if amount < 0:
        return "-" + _dollars(-amount, fractions_below)
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < fractions_below else f"${abs(amount):,.2f}"


def percent(share: float | None, digits: int = 1) -> str:
    return UNKNOWN if share is None else f"{share:.{digits}%}"


def counted(number: int, noun: str) -> str:
    """A number with its noun: 1 request, 2 requests, 1,200 misses."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def spell_duration(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= size:
            amount = round(seconds / size, 1)
            return f"{amount:g} {unit}{'' if amount == 1 else 's'}"
    return f"{round(seconds, 1):g} seconds"


def spell_ttl(seconds: int) -> str:
    """As a request states a cache's lifetime."""
    return f"{seconds // 3_600}h" if seconds >= 3_600 else f"{seconds // 60}m"


def short_release(release: str) -> str:
    """A release that is a whole commit hash, as the hook's default is, is written as Git abbreviates it."""
    return release[:7] if re.fullmatch("[0-9a-f]{40}", release) else release
