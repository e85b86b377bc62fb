"""The totals of a set of requests, which add up what is known and count what is not."""

from collections.abc import Iterable

import msgspec

from cacheblame_detector.formatting import counted


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    requests: int
    input_tokens: int  # uncached
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    hit_rate: float | None  # of the requests that report their cache read; None if there are none
    cost_usd: float | None  # of the requests with a known cost; None if there are only others
    unpriced_requests: int
    lost_tokens: int
    lost_usd: float | None  # of the findings with a known price; None if there are only others
    unmeasured_requests: int = 0  # those that do not report their cache read
    unmeasured_tokens: int = 0  # their prompts, which `input_tokens` includes although a part may have been read
    unpriced_findings: int = 0

    @classmethod
    def of(cls, *, cost_usd: float | None, lost_usd: float | None, **counts: int) -> "Summary":
        """`counts` are the other fields. The dollars are sums of the known amounts."""
        sums = cls(hit_rate=None, cost_usd=None, lost_usd=None, **counts)
        measured = sums.input_tokens + sums.cache_read_tokens + sums.cache_write_tokens - sums.unmeasured_tokens
        return msgspec.structs.replace(
            sums,
            hit_rate=sums.cache_read_tokens / measured if measured > 0 else None,
            cost_usd=None if sums.requests and sums.unpriced_requests == sums.requests else cost_usd or 0.0,
            lost_usd=None if sums.lost_tokens and sums.unpriced_findings and not lost_usd else lost_usd or 0.0,
        )

    @property
    def caveats(self) -> dict[str, str]:
        """What a known figure leaves out, by the figure's field."""
        left_out = {
            "hit_rate": (self.unmeasured_requests, "request", "that did not report cache use"),
            "cost_usd": (self.unpriced_requests, "request", "of unknown cost"),
            "lost_usd": (self.unpriced_findings, "finding", "of unknown price"),
        }
        return {
            field: f"without {counted(number, noun)} {why}"
            for field, (number, noun, why) in left_out.items()
            if number and getattr(self, field) is not None
        }


def known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
