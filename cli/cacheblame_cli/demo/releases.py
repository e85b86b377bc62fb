"""The simulated shop's releases."""

from typing import NamedTuple

DAY_SECONDS = 86_400
_STAGING_LEAD_DAYS = 0.4
_SHORT_NOTES = "When asked for a progress note, say what you are doing now, in ten words at most."


class ShopRelease(NamedTuple):
    name: str
    days_ago: float  # in production
    note_rule: str = "When asked for a progress note, say what you are doing now."
    note_effort: str = "high"
    clock: bool = False  # in the support agent's system prompt


FIRST = ShopRelease("2.13.0", float("inf"))
BEFORE = ShopRelease("2.14.0", 5.7)
BAD = ShopRelease("2.15.0", 4.0, _SHORT_NOTES, note_effort="low")
FIX = ShopRelease("2.15.1", 2.8, _SHORT_NOTES)
CLOCK = ShopRelease("2.16.0", 1.4, _SHORT_NOTES, clock=True)


def release_at(seconds_ago: float, environment: str) -> ShopRelease:
    days_ago = seconds_ago / DAY_SECONDS - (_STAGING_LEAD_DAYS if environment == "staging" else 0)
    return next(release for release in (CLOCK, FIX, BAD, BEFORE, FIRST) if release.days_ago >= days_ago)
