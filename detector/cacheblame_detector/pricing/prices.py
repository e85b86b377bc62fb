"""What a call cost, and what its tokens cost each. An amount that is not known is None, never zero."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.providers.models import HOUR, cache_rules, canonical_name
from cacheblame_detector.diff.offsets import marker_offsets, total_weight
from cacheblame_detector.pricing.list_prices import ListPrice, list_price
from cacheblame_detector.pricing.sellers import find_listing, may_be_a_reseller

PerMillion = Annotated[float, msgspec.Meta(ge=0, le=1e6)]

_TWELVE_HOUR_WRITE = 2.5  # times the input price, at OpenAI; genai-prices does not carry it
_CLAUDE_LONG_WINDOW = 1_000_000
_ROUNDING = 0.02  # a reported cost is rounded, so a share of a write this near to none or all is taken as that


class PrivatePrice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens."""

    input: PerMillion
    output: PerMillion
    cache_read: PerMillion
    cache_write: PerMillion | None = None
    cache_write_1h: PerMillion | None = None


class Rates(NamedTuple):
    """Dollars for one token."""

    input: float
    output: float
    read: float
    write: float
    write_1h: float
    write_12h: float

    def unread(self, usage: Usage) -> list[tuple[int, float]]:
        """The tokens that were not read from the cache, with their rates, in the order of the prompt."""
        return [
            (usage.cache_write_12h_tokens, self.write_12h),
            (usage.cache_write_1h_tokens, self.write_1h),
            (_short_writes(usage), self.write),
            (usage.input_tokens or 0, self.input),
        ]

    def cost_usd(self, usage: Usage) -> float | None:
        if usage.input_tokens is None and usage.cache_read_tokens is None:
            return None
        return (
            (usage.cache_read_tokens or 0) * self.read
            + (usage.output_tokens or 0) * self.output
            + usage.cache_write_12h_tokens * self.write_12h
            + usage.cache_write_1h_tokens * self.write_1h
            + _short_writes(usage) * self.write
            + (usage.input_tokens or 0) * self.input
        )

    def loss_usd(self, usage: Usage, lost_tokens: int) -> float:
        """What was paid for the first tokens after the read, less what reading them would have cost."""
        loss = 0.0
        for tokens, rate in self.unread(usage):
            counted = min(tokens, lost_tokens)
            loss += counted * (rate - self.read)
            lost_tokens -= counted
        return loss


class Prices:
    """Published prices, and private ones, which apply to every model whose name starts with theirs.

    `gateways` are public hosts that are known to charge the provider's price.
    """

    def __init__(self, private: Mapping[str, PrivatePrice] | None = None, gateways: Iterable[str] = ()) -> None:
        self._gateways = {host.lower() for host in gateways}
        self._private = sorted((private or {}).items(), reverse=True)

    def rates(self, snapshot: Snapshot) -> Rates | None:
        """None unless the price of a cache read is known too: without it, no loss or saving can be."""
        price = self._price(snapshot, snapshot.model, snapshot.closing_usage)
        return _rates(price) if price and price.cache_read is not None else None

    def cost_usd(self, snapshot: Snapshot) -> float | None:
        """By a private price, or else as the provider reported it, or else by the list price."""
        if snapshot.reported_cost_usd is not None and not self._private_price(snapshot.model):
            return snapshot.reported_cost_usd
        price = self._price(snapshot, snapshot.model, snapshot.closing_usage)
        if snapshot.usage.output_tokens is None and price and price.output:
            return None
        if snapshot.usage.cache_read_tokens is None and price and price.cache_read is not None and _may_read(snapshot):
            return None  # it can be a tenth of what the counts suggest
        cost = _cost_usd(price, billed_usage(snapshot))
        for model, usage in snapshot.advisor_steps:  # `usage` includes them, so they were priced once already
            as_executor, as_advisor = _cost_usd(price, usage), _cost_usd(self._price(snapshot, model, usage), usage)
            if cost is None or as_executor is None or as_advisor is None:
                return None
            cost += as_advisor - as_executor
        return cost

    def context_window(self, snapshot: Snapshot, context_tokens: int = 0) -> int | None:
        if snapshot.context_window:
            return snapshot.context_window
        if (betas := snapshot.settings.get("betas")) and "context-1m" in str(betas):
            return _CLAUDE_LONG_WINDOW
        listing = find_listing(snapshot.host, snapshot.seller, snapshot.model)
        window, rules = listing.model.context_window if listing else None, cache_rules(snapshot.model)
        if window and context_tokens > window:  # the provider took that much, so a longer window was on
            return _CLAUDE_LONG_WINDOW if rules.family == "claude" else None
        return None if rules.long_window_beta and "betas" not in snapshot.settings else window

    def _price(self, snapshot: Snapshot, model: str, usage: Usage) -> PrivatePrice | ListPrice | None:
        if self._private and (private := self._private_price(model)):
            return private
        if may_be_a_reseller(snapshot.host) and not self._is_gateway(snapshot):
            return None
        return list_price(snapshot, model, usage.prompt_tokens)

    def _is_gateway(self, snapshot: Snapshot) -> bool:
        """A response that names the account at the provider was passed through as it came."""
        names_account = snapshot.scope.get("organization") or snapshot.scope.get("workspace")
        return bool(names_account) or not self._gateways.isdisjoint((snapshot.host, snapshot.host.rpartition(":")[0]))

    def _private_price(self, model: str) -> PrivatePrice | None:
        spellings = (model, canonical_name(model))
        return next((price for each in spellings for name, price in self._private if each.startswith(name)), None)


def read_prices(text: str) -> Prices:
    """From the TOML of a prices file. Raises `ValueError`."""
    entries = msgspec.toml.decode(text)
    gateways = entries.pop("gateways", [])
    if not (isinstance(gateways, list) and all(isinstance(host, str) and "/" not in host for host in gateways)):
        raise ValueError('gateways must be a list of host names, such as ["llm.example.com"]')
    return Prices(msgspec.convert(entries, dict[str, PrivatePrice]), gateways)


def billed_usage(snapshot: Snapshot) -> Usage:
    """The usage, with its one-hour writes. Where it does not state them, its reported cost or markers show them."""
    usage = snapshot.usage
    if not (snapshot.lifetime_unstated and usage.cache_write_tokens):
        return usage
    share = _one_hour_share_by_cost(snapshot)
    share = _one_hour_share_by_markers(snapshot) if share is None else share
    return replace(usage, cache_write_1h_tokens=round(share * usage.cache_write_tokens))


def _short_writes(usage: Usage) -> int:
    return max((usage.cache_write_tokens or 0) - usage.cache_write_1h_tokens - usage.cache_write_12h_tokens, 0)


def _one_hour_share_by_cost(snapshot: Snapshot) -> float | None:
    usage = snapshot.usage
    price = list_price(snapshot, snapshot.model, usage.prompt_tokens)
    least = _cost_usd(price, usage)
    most = _cost_usd(price, replace(usage, cache_write_1h_tokens=usage.cache_write_tokens or 0))
    if snapshot.reported_cost_usd is None or least is None or most is None or most <= least:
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


def _may_read(snapshot: Snapshot) -> bool:
    """Whether a call that does not report its read can have had one."""
    rules = cache_rules(snapshot.model)
    unmarked = rules.needs_markers and snapshot.markers == ()
    too_short = not rules.needs_markers and snapshot.usage.prompt_tokens < (rules.minimum_tokens or 0)
    return not (unmarked or too_short)


def _cost_usd(price: PrivatePrice | ListPrice | None, usage: Usage) -> float | None:
    if price is None or (price.cache_read is None and usage.cache_read_tokens):
        return None
    return _rates(price).cost_usd(usage)


@lru_cache(maxsize=4096)
def _rates(price: PrivatePrice | ListPrice) -> Rates:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    write_1h = write if price.cache_write_1h is None else price.cache_write_1h
    per_million = (price.input, price.output, read, write, write_1h, price.input * _TWELVE_HOUR_WRITE)
    return Rates(*(rate / 1e6 for rate in per_million))
