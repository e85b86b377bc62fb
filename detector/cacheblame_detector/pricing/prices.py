"""What tokens cost."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from cacheblame.model.snapshot import Snapshot, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

PerMillion = Annotated[float, msgspec.Meta(ge=0, le=1e6)]

# Published surcharges that genai-prices does not carry, as multiples of its rates.
_TWELVE_HOUR_WRITE = 2.5
_US_ONLY_INFERENCE = 1.1
_SONNET_4_LONG_INPUT, _SONNET_4_LONG_OUTPUT = 2.0, 1.5  # for prompts above 200,000 tokens

_SONNET_4 = re.compile(r"claude-(4-sonnet|sonnet-4($|-0|-2025))")  # as each reseller names it
_CLAUDE_LONG_WINDOW = 1_000_000
_PRICE_PERIOD_US = 1_800_000_000  # dated and off-peak prices change on the half hour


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

    @classmethod
    def of(cls, price: PrivatePrice, factor: float = 1.0) -> "Rates":
        write = price.input if price.cache_write is None else price.cache_write
        write_1h = write if price.cache_write_1h is None else price.cache_write_1h
        rates = (price.input, price.output, price.cache_read, write, write_1h, price.input * _TWELVE_HOUR_WRITE)
        return cls(*(rate * factor / 1e6 for rate in rates))

    def unread(self, usage: Usage) -> list[tuple[int, float]]:
        """The tokens that were not read from the cache, with their rates, in the order of the prompt."""
        short = max((usage.cache_write_tokens or 0) - usage.cache_write_1h_tokens - usage.cache_write_12h_tokens, 0)
        return [
            (usage.cache_write_12h_tokens, self.write_12h),
            (usage.cache_write_1h_tokens, self.write_1h),
            (short, self.write),
            (usage.input_tokens or 0, self.input),
        ]

    def cost_usd(self, usage: Usage) -> float | None:
        if usage.input_tokens is None and usage.cache_read_tokens is None:
            return None
        cost = (usage.cache_read_tokens or 0) * self.read + (usage.output_tokens or 0) * self.output
        for tokens, rate in self.unread(usage):
            cost += tokens * rate
        return cost

    def loss_usd(self, usage: Usage, lost_tokens: int) -> float:
        """What was paid for the first tokens after the read, less what reading them would have cost."""
        loss = 0.0
        for tokens, rate in self.unread(usage):
            counted = min(tokens, lost_tokens)
            loss += counted * (rate - self.read)
            lost_tokens -= counted
        return loss


class Prices:
    """Published prices, and private ones, which apply to every model whose name starts with theirs."""

    def __init__(self, private: Mapping[str, PrivatePrice] | None = None) -> None:
        self._private = sorted(((name, Rates.of(price)) for name, price in (private or {}).items()), reverse=True)

    def rates(self, snapshot: Snapshot) -> Rates | None:
        for name, rates in self._private:
            if snapshot.model.startswith(name):
                return rates
        tiers = _tiers(
            snapshot.host,
            snapshot.model,
            snapshot.time_us // _PRICE_PERIOD_US,
            snapshot.settings.get("fast_mode") in (True, "fast"),
            str(snapshot.scope.get("service_tier")),
            snapshot.api == "anthropic" and snapshot.scope.get("region") == "us",
        )
        if len(tiers) == 1:
            return tiers[0][1]
        tokens = snapshot.closing_usage.prompt_tokens
        return next((rates for above, rates in tiers if tokens > above), None)

    def cost_usd(self, snapshot: Snapshot) -> float | None:
        rates = self.rates(snapshot)
        return rates.cost_usd(snapshot.usage) if rates else None

    def context_window(self, snapshot: Snapshot, context_tokens: int = 0) -> int | None:
        if snapshot.context_window:
            return snapshot.context_window
        if "context-1m" in str(snapshot.settings.get("betas")):
            return _CLAUDE_LONG_WINDOW
        model = _find_model(snapshot.host, snapshot.model)
        window = model.context_window if model else None
        if window and context_tokens > window:
            # The provider took that much, so a longer window was on. Logs do not record the beta.
            return _CLAUDE_LONG_WINDOW if "claude" in snapshot.model else None
        return window


@lru_cache(maxsize=1024)
def _find_model(host: str, name: str) -> "ModelInfo | None":
    if not name:
        return None
    from genai_prices.data_snapshot import get_snapshot  # takes up to a second

    # Behind a gateway the host says nothing, but the shape of the name may.
    reseller = "aws" if "anthropic." in name or "amazon." in name else "openrouter" if "/" in name else None
    for provider, url in ((None, f"https://{host}/"), (reseller, None), (None, None)):
        try:
            return get_snapshot().find_provider_model(name, None, provider, url)[1]
        except LookupError:
            continue
    return None


@lru_cache(maxsize=4096)
def _tiers(host: str, name: str, period: int, fast: bool, tier: str, us_only: bool) -> list[tuple[int, Rates]]:
    """The rates for prompts above each size, largest first. Pricing each call in genai-prices is 50 times slower."""
    from genai_prices.types import TieredPrices

    model = _find_model(host, name)
    if model is None:
        return []
    context = {"service_tier": tier} | ({"speed": "fast"} if fast else {})
    context |= {"processing": "batch"} if tier == "batch" else {}
    listed = model.get_prices(datetime.fromtimestamp(period * _PRICE_PERIOD_US / 1e6, UTC), context)
    tiered = [price for price in vars(listed).values() if isinstance(price, TieredPrices)]
    starts = sorted({-1, *(step.start for price in tiered for step in price.tiers)}, reverse=True)
    factor = _US_ONLY_INFERENCE if us_only else 1.0
    tiers = [(start, Rates.of(price, factor)) for start in starts if (price := _price_at(listed, start + 1))]
    if len(tiers) == 1 and _SONNET_4.search(model.id):
        [(_, short)] = tiers
        long = Rates(*(rate * _SONNET_4_LONG_INPUT for rate in short))
        tiers.insert(0, (200_000, long._replace(output=short.output * _SONNET_4_LONG_OUTPUT)))
    return tiers


def _price_at(listed: "ModelPrice", prompt_tokens: int) -> PrivatePrice | None:
    from genai_prices.types import calc_unit_price

    def rate(name: str) -> float | None:
        price = getattr(listed, f"{name}_mtok")
        return None if price is None else float(calc_unit_price(price, 1, prompt_tokens, 1))

    input_rate, read = rate("input"), rate("cache_read")
    if input_rate is None:
        return None
    return PrivatePrice(
        input_rate,
        rate("output") or 0.0,
        input_rate if read is None else read,
        rate("cache_write"),
        rate("cache_write_1h"),
    )
