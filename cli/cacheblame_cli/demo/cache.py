"""A simulated provider cache, built from the documented rules and independent of the detector."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from xxhash import xxh3_64_intdigest, xxh32_digest

from cacheblame_cli.demo.rendering import (
    BYTES_PER_TOKEN,
    OPENAI_LIFETIME_SECONDS,
    Json,
    PromptPiece,
    anthropic_prompt,
    openai_prompt,
)

Api = Literal["anthropic", "openai-chat", "openai-responses"]

_LOOKBACK = 20
_MINIMUM_TOKENS = [
    (re.compile(r"opus-4-[56]|haiku-4-5"), 4_096),
    (re.compile(r"opus-4-7|mythos-preview|3-5-haiku"), 2_048),
    (re.compile(r"(opus|fable|mythos|haiku)-5|sonnet-5-\d\b"), 512),
]
_DEFAULT_MINIMUM_TOKENS = 1_024
_INTERVAL_TOKENS = 128
_OPENAI_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|6)")


@dataclass(slots=True)
class _Entry:
    readable_at: float
    expires_at: float
    lifetime_seconds: int


class PromptCache:
    """One provider's cache. Give it requests in the order in which they start."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def usage(
        self,
        request: Json,
        now_seconds: float,
        *,
        api: Api = "anthropic",
        scope: str = "",
        betas: Sequence[str] = (),
        first_token_seconds: float = 0.0,
        output_tokens: int = 1,
    ) -> Json:
        """The `usage` of the response, in the API's own form. Raises `InvalidRequestError` for bad markers.

        Requests share entries within one `scope`, such as a workspace. What a request writes can be read once
        its response begins, `first_token_seconds` from now.
        """
        model = request["model"]
        seed = xxh3_64_intdigest(f"{scope}\n{model}".encode())
        now, readable_at = now_seconds, now_seconds + first_token_seconds
        pieces = anthropic_prompt(request, betas) if api == "anthropic" else openai_prompt(request)
        tokens = sum(piece.tokens for piece in pieces)
        if api == "anthropic":
            points = [index for index, piece in enumerate(pieces) if piece.lifetime_seconds]
            reachable = {index for point in points for index in _lookback(pieces, point)}
            read, written = self._at_breakpoints(pieces, reachable, minimum_tokens(model), seed, now, readable_at)
            return {
                "input_tokens": tokens - read - written.total(),
                "cache_creation_input_tokens": written.total(),
                "cache_read_input_tokens": read,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": written[300],
                    "ephemeral_1h_input_tokens": written[3_600],
                },
                "output_tokens": output_tokens,
            }
        if _OPENAI_BREAKPOINTS.search(model):
            reachable = _openai_breakpoints(pieces, (request.get("prompt_cache_options") or {}).get("mode"))
            read, written = self._at_breakpoints(pieces, reachable, _DEFAULT_MINIMUM_TOKENS, seed, now, readable_at)
            details = {"cached_tokens": read, "cache_write_tokens": written.total()}
        else:
            details = {"cached_tokens": self._at_intervals(pieces, seed, now, readable_at)}
        prompt, output = ("prompt", "completion") if api == "openai-chat" else ("input", "output")
        return {
            f"{prompt}_tokens": tokens,
            f"{prompt}_tokens_details": details,
            f"{output}_tokens": output_tokens,
            f"{output}_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens + output_tokens,
        }

    def _at_breakpoints(
        self, pieces: list[PromptPiece], reachable: set[int], minimum: int, seed: int, now: float, readable_at: float
    ) -> tuple[int, Counter[int]]:
        """The tokens read, and those written for each lifetime."""
        keys = _cumulative_keys([piece.data for piece in pieces], seed)
        ends = list(accumulate(piece.tokens for piece in pieces))
        read = next((ends[index] for index in sorted(reachable, reverse=True) if self._read(keys[index], now)), 0)
        cached, written = read, Counter[int]()
        for piece, key, end in zip(pieces, keys, ends, strict=True):
            if piece.lifetime_seconds and end >= minimum:
                self._write(key, now, readable_at, piece.lifetime_seconds)
                written[piece.lifetime_seconds] += max(0, end - cached)
                cached = max(cached, end)
        return read, written

    def _at_intervals(self, pieces: list[PromptPiece], seed: int, now: float, readable_at: float) -> int:
        """The tokens read from a cache that keeps every prefix in whole steps, and reports no writes."""
        step = _INTERVAL_TOKENS * BYTES_PER_TOKEN
        sizes = [piece.tokens * BYTES_PER_TOKEN for piece in pieces]
        # Each piece is fitted to its tokens, and ends in its hash so that what was cut off still counts.
        prompt = b"".join(
            (piece.data[: max(0, size - 4)].ljust(size - 4) + xxh32_digest(piece.data))[:size]
            for piece, size in zip(pieces, sizes, strict=True)
        )
        steps = [prompt[end - step : end] for end in range(step, len(prompt) + 1, step)]
        read = 0
        for number, key in enumerate(_cumulative_keys(steps, xxh3_64_intdigest(pieces[0].data, seed)), 1):
            if (tokens := number * _INTERVAL_TOKENS) >= _DEFAULT_MINIMUM_TOKENS:
                if self._read(key, now):
                    read = tokens
                else:
                    self._write(key, now, readable_at, OPENAI_LIFETIME_SECONDS)
        return read

    def _read(self, key: int, now: float) -> bool:
        entry = self._entries.get(key)
        if entry is None or not entry.readable_at <= now <= entry.expires_at:
            return False
        entry.expires_at = max(entry.expires_at, now + entry.lifetime_seconds)
        return True

    def _write(self, key: int, now: float, readable_at: float, lifetime_seconds: int) -> None:
        entry = self._entries.get(key)
        if entry is None or entry.expires_at < now:
            self._entries[key] = _Entry(readable_at, now + lifetime_seconds, lifetime_seconds)
        else:
            entry.readable_at = min(entry.readable_at, readable_at)
            entry.expires_at = max(entry.expires_at, now + lifetime_seconds)


def count_tokens(request: Json, api: Api = "anthropic") -> int:
    """What the provider's counting endpoint answers."""
    return sum(piece.tokens for piece in (anthropic_prompt if api == "anthropic" else openai_prompt)(request))


def minimum_tokens(model: str) -> int:
    return next((tokens for pattern, tokens in _MINIMUM_TOKENS if pattern.search(model)), _DEFAULT_MINIMUM_TOKENS)


def _cumulative_keys(parts: list[bytes], seed: int) -> list[int]:
    return list(accumulate(parts, lambda key, part: xxh3_64_intdigest(part, key), initial=seed))[1:]


def _lookback(pieces: list[PromptPiece], point: int) -> Iterator[int]:
    """Where a breakpoint looks for an entry. A run of tool calls, or of their results, is one position."""
    positions, previous = 0, ""
    for index in range(point, -1, -1):
        kind = pieces[index].kind
        if kind == "settings":
            continue
        positions += kind != previous or kind not in ("tool_use", "tool_result")
        if positions > _LOOKBACK:
            return
        previous = kind
        yield index


def _openai_breakpoints(pieces: list[PromptPiece], mode: str | None) -> set[int]:
    """Adds the implicit breakpoint to `pieces`, and says where the request looks for an entry."""
    reachable = {index for index, piece in enumerate(pieces) if piece.lifetime_seconds}
    endings = [index for index, piece in enumerate(pieces) if piece.kind == "ending"]
    if mode == "explicit" or not endings:
        return reachable
    pieces[endings[-1]] = pieces[endings[-1]]._replace(lifetime_seconds=OPENAI_LIFETIME_SECONDS)
    return reachable | {endings[0], *endings[-_LOOKBACK - 1 :]}
