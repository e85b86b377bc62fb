"""What a call cost, and what its tokens cost each. An amount that is not known is None, never zero."""

from collections.abc import Iterable, Mapping

import msgspec

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.providers.models import cache_rules, canonical_name
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.pricing.list_prices import ListPrice, list_price
from cacheblame_detector.pricing.rates import PrivatePrice, Rates, cost_at, rates_of
from cacheblame_detector.pricing.sellers import find_listing, may_be_a_reseller

_CLAUDE_LONG_WINDOW = 1_000_000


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
        return rates_of(price) if price and price.cache_read is not None else None

    def cost_usd(self, snapshot: Snapshot) -> float | None:
        """By a private price, or else as the provider reported it, or else by the list price."""
        if snapshot.reported_cost_usd is not None and not self._private_price(snapshot.model):
            return snapshot.reported_cost_usd
        price = self._price(snapshot, snapshot.model, snapshot.closing_usage)
        if snapshot.usage.output_tokens is None and price and price.output:
            return None
        if snapshot.usage.cache_read_tokens is None and price and price.cache_read is not None and _may_read(snapshot):
            return None  # it can be a tenth of what the counts suggest
        cost = cost_at(price, billed_usage(snapshot))
        for model, usage in snapshot.advisor_steps:  # `usage` includes them, so they were priced once already
            as_executor, as_advisor = cost_at(price, usage), cost_at(self._price(snapshot, model, usage), usage)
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


def _may_read(snapshot: Snapshot) -> bool:
    """Whether a call that does not report its read can have had one."""
    rules = cache_rules(snapshot.model)
    unmarked = rules.needs_markers and snapshot.markers == ()
    too_short = not rules.needs_markers and snapshot.usage.prompt_tokens < (rules.minimum_tokens or 0)
    return not (unmarked or too_short)
