"""A price as dollars for each kind of token, and the arithmetic on it."""

from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from cacheblame.model.snapshot import Usage
from cacheblame_detector.pricing.list_prices import ListPrice

PerMillion = Annotated[float, msgspec.Meta(ge=0, le=1e6)]

_TWELVE_HOUR_WRITE = 2.5  # times the input price, at OpenAI; genai-prices does not carry it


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


def cost_at(price: PrivatePrice | ListPrice | None, usage: Usage) -> float | None:
    if price is None or (price.cache_read is None and usage.cache_read_tokens):
        return None
    return rates_of(price).cost_usd(usage)


@lru_cache(maxsize=4096)
def rates_of(price: PrivatePrice | ListPrice) -> Rates:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    write_1h = write if price.cache_write_1h is None else price.cache_write_1h
    per_million = (price.input, price.output, read, write, write_1h, price.input * _TWELVE_HOUR_WRITE)
    return Rates(*(rate / 1e6 for rate in per_million))


def _short_writes(usage: Usage) -> int:
    return max((usage.cache_write_tokens or 0) - usage.cache_write_1h_tokens - usage.cache_write_12h_tokens, 0)
