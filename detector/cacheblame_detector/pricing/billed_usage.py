"""Works out which writes were billed for an hour, where the usage does not say."""

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.providers.models import HOUR
from cacheblame_detector.diff.offsets import marker_offsets, total_weight
from cacheblame_detector.pricing.list_prices import list_price
from cacheblame_detector.pricing.rates import cost_at

_ROUNDING = 0.02  # a reported cost is rounded, so a share of a write this near to none or all is taken as that


def billed_usage(snapshot: Snapshot) -> Usage:
    """The usage, with its one-hour writes. Where it does not state them, its reported cost or markers show them."""
    usage = snapshot.usage
    if not (snapshot.lifetime_unstated and usage.cache_write_tokens):
        return usage
    share = _one_hour_share_by_cost(snapshot)
    share = _one_hour_share_by_markers(snapshot) if share is None else share
    return replace(usage, cache_write_1h_tokens=round(share * usage.cache_write_tokens))


def _one_hour_share_by_cost(snapshot: Snapshot) -> float | None:
    if snapshot.reported_cost_usd is None:
        return None
    usage = snapshot.usage
    price = list_price(snapshot, snapshot.model, usage.prompt_tokens)
    least = cost_at(price, usage)
    most = cost_at(price, replace(usage, cache_write_1h_tokens=usage.cache_write_tokens or 0))
    if least is None or most is None or most <= least:
        return None
    share = (snapshot.reported_cost_usd - least) / (most - least)
    if abs(share - round(share)) < _ROUNDING:
        share = round(share)
    return share if 0 <= share <= 1 else None  # outside, the cost holds a discount or a fee


def _one_hour_share_by_markers(snapshot: Snapshot) -> float:
    """Providers write for an hour up to the last one-hour marker, and for five minutes after it."""
    is_long = [marker.ttl_seconds == HOUR for marker in snapshot.markers or ()]
    if all(is_long) or not any(is_long):
        return float(any(is_long))
    usage = snapshot.usage
    last_long = max(offset for offset, long in zip(marker_offsets(snapshot), is_long, strict=True) if long)
    tokens = usage.prompt_tokens * last_long / (total_weight(snapshot) or 1) - (usage.cache_read_tokens or 0)
    return min(max(tokens / (usage.cache_write_tokens or 1), 0), 1)
