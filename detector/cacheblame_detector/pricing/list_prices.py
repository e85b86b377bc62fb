"""Published prices: those of genai-prices, with the surcharges that it does not carry."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import cache_rules, canonical_name
from cacheblame_detector.pricing.sellers import Listing, find_listing

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_REGIONAL = 1.1  # for inference that is kept in one region, at Anthropic, Google Cloud and OpenAI alike
_REGIONAL_OPENAI_HOST = re.compile(r"[a-z]{2}\.api\.openai\.com")
_CLAUDE_ONE_HOUR_WRITE = 2.0  # times the input price; resellers charge it, but their lists leave it out
_SONNET_4 = re.compile(r"claude-sonnet-4($|-0|-2025)")
_SONNET_4_LONG_INPUT, _SONNET_4_LONG_OUTPUT = 2.0, 1.5  # for prompts above 200,000 tokens
_EARLY_FAST_MODE, _EARLY_FAST_MODE_FACTOR = re.compile(r"claude-opus-4-[67]\b"), 6.0
_TIERS = {(seller, "flex"): 0.5 for seller in ("aws", "azure", "google", "openai")} | {("aws", "priority"): 1.75}
_PRICE_PERIOD_US = 1_800_000_000  # dated and off-peak prices change on the half hour


class ListPrice(NamedTuple):
    """Dollars for a million tokens, in prompts above a size. None is a price that is not listed."""

    above_tokens: int
    input: float
    output: float
    cache_read: float | None
    cache_write: float | None
    cache_write_1h: float | None

    def scaled(self, input_factor: float, output_factor: float) -> "ListPrice":
        read, write, write_1h = (None if price is None else price * input_factor for price in self[3:])
        return ListPrice(
            self.above_tokens, self.input * input_factor, self.output * output_factor, read, write, write_1h
        )


def list_price(snapshot: Snapshot, model: str, prompt_tokens: int) -> ListPrice | None:
    """The price of `model` with the seller, time, speed, service tier and region of a call."""
    scope = snapshot.scope
    for price in _prices(
        snapshot.host,
        snapshot.seller,
        model,
        snapshot.time_us // _PRICE_PERIOD_US,
        snapshot.settings.get("fast_mode") in (True, "fast"),
        str(scope.get("service_tier")) if scope else "",
        str(scope.get("region") or "") if scope else "",
    ):
        if prompt_tokens > price.above_tokens:
            return price
    return None


@lru_cache(maxsize=4096)
def _prices(host: str, seller: str, model: str, period: int, fast: bool, tier: str, region: str) -> list[ListPrice]:
    """Those for the largest prompts first. Pricing each call in genai-prices instead is 50 times slower."""
    if _REGIONAL_OPENAI_HOST.fullmatch(host):
        host, region = "api.openai.com", host[:2]
    listing = find_listing(host, seller, model)
    if listing is None:
        return []
    context = {"service_tier": tier} | ({"speed": "fast"} if fast else {})
    context |= {"processing": "batch"} if tier == "batch" else {}
    listed = listing.model.get_prices(datetime.fromtimestamp(period * _PRICE_PERIOD_US / 1e6, UTC), context)
    prices = _by_size(listed, is_claude=cache_rules(model).family == "claude")
    if len(prices) == 1 and _SONNET_4.match(canonical_name(model)):
        prices.insert(0, prices[0].scaled(_SONNET_4_LONG_INPUT, _SONNET_4_LONG_OUTPUT)._replace(above_tokens=200_000))
    factor = _unlisted_factor(listing, model, fast, tier)
    if factor is None:
        return []
    factor *= _REGIONAL if _is_regional(listing, model, region) else 1
    return [price.scaled(factor, factor) for price in prices]


def _unlisted_factor(listing: Listing, model: str, fast: bool, tier: str) -> float | None:
    """What a speed or tier that the list lacks costs, as a multiple of the standard price. None if it is unknown."""
    listed = {value for variant in listing.model.price_variants or () for value in variant.when.values()}
    if fast and "fast" not in listed and _EARLY_FAST_MODE.match(canonical_name(model)):
        return _EARLY_FAST_MODE_FACTOR
    return _TIERS.get((listing.seller, tier)) if tier in ("flex", "priority") and tier not in listed else 1


def _is_regional(listing: Listing, model: str, region: str) -> bool:
    """Bedrock's surcharge is in its list already, under each regional model id."""
    charges = listing.seller in ("anthropic", "google", "openai") and cache_rules(model).regional_surcharge
    return charges and region not in ("", "global")


def _by_size(listed: "ModelPrice", *, is_claude: bool) -> list[ListPrice]:
    from genai_prices.types import TieredPrices, calc_unit_price

    def price(name: str, prompt_tokens: int) -> float | None:
        each = getattr(listed, f"{name}_mtok")
        return None if each is None else float(calc_unit_price(each, 1, prompt_tokens, 1))

    tiered = [each for each in vars(listed).values() if isinstance(each, TieredPrices)]
    prices = []
    for start in sorted({-1, *(tier.start for each in tiered for tier in each.tiers)}, reverse=True):
        uncached, output, read, write, write_1h = (price(name, start + 1) for name in ListPrice._fields[1:])
        if uncached is not None:
            write_1h = uncached * _CLAUDE_ONE_HOUR_WRITE if write_1h is None and is_claude else write_1h
            prices.append(ListPrice(start, uncached, output or 0.0, read, write, write_1h))
    return prices
