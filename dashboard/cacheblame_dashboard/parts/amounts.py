"""Figures that say what they leave out: requests without a price, or without counts of cache use."""

from collections.abc import Callable
from typing import NamedTuple

from dash import html

from cacheblame.model.snapshot import Usage
from cacheblame_collector.queries import findings
from cacheblame_collector.queries.results import Loss, StoredIncident
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.labels import GREY, INPUT_KINDS
from cacheblame_dashboard.parts.elements import Child, figure
from cacheblame_dashboard.parts.tables import INCOMPLETE
from cacheblame_detector.formatting import counted, dollars, percent
from cacheblame_detector.summary import Summary

Formatter = Callable[[float | None], str]
UNMEASURED = ("Cache use unknown", f"{GREY}66")
# Above this share of unpriced tokens, ranking by dollars could put the largest loss last.
_RANK_BY_TOKENS = 0.1


class Amount(NamedTuple):
    value: float | None
    formatter: Formatter
    caveat: str = ""  # what a known value leaves out

    def cell(self) -> Child:
        words = self.formatter(self.value)
        return html.Span(words, title=self.caveat, className=INCOMPLETE) if self.caveat else figure(words)


def hit_rate(totals: Summary) -> Amount:
    return Amount(totals.hit_rate, percent, totals.caveats.get("hit_rate", ""))


def spend(totals: Summary) -> Amount:
    return Amount(totals.cost_usd, dollars, totals.caveats.get("cost_usd", ""))


def lost(totals: Summary) -> Amount:
    """A miss cannot be seen in a request that does not report its cache use, so its loss is unknown too."""
    if totals.lost_usd is None or 0 < totals.requests == totals.unmeasured_requests:
        return Amount(None, dollars)
    unpriced = _without_unpriced(totals.unpriced_findings)
    return Amount(totals.lost_usd, dollars, "; ".join(filter(None, [unpriced, totals.caveats.get("hit_rate")])))


def misses(totals: Summary, found: int) -> int | None:
    return None if 0 < totals.requests == totals.unmeasured_requests else found


def lost_by(group: Loss | StoredIncident) -> Amount:
    return Amount(group.lost_usd, dollars, _without_unpriced(group.unpriced_findings) if group.lost_usd else "")


def _without_unpriced(count: int) -> str:
    return f"without {counted(count, 'miss')} of unknown price" if count else ""


def input_tokens(counts: Summary | Usage) -> dict[tuple[str, str], int]:
    """By label and colour. The input of a request that does not report its cache use is not called uncached."""
    known = {look: getattr(counts, kind) or 0 for kind, look in INPUT_KINDS.items()}
    if isinstance(counts, Summary):
        unmeasured = counts.unmeasured_tokens
    else:
        unmeasured = counts.prompt_tokens if counts.cache_read_tokens is None else 0
    left = unmeasured
    for kind in ("input_tokens", "cache_write_tokens"):
        taken = min(left, known[INPUT_KINDS[kind]])
        known[INPUT_KINDS[kind]] -= taken
        left -= taken
    return known | {UNMEASURED: unmeasured}


def uncached(usage: Usage) -> int | None:
    return None if usage.cache_read_tokens is None else usage.input_tokens


def unpriced_share(context: PageContext) -> float:
    """Of the lost tokens. Where only some misses of a model have a price, it goes by their number."""
    losses = findings.losses(context.store, context.where, by="model")
    unpriced = sum(loss.lost_tokens * loss.unpriced_findings / loss.findings for loss in losses)
    return unpriced / (sum(loss.lost_tokens for loss in losses) or 1)


def ranks_by_tokens(share_unpriced: float) -> bool:
    return share_unpriced > _RANK_BY_TOKENS
