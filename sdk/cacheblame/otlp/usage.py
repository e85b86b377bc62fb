"""Token counts on a span. Few libraries follow the conventions wholly, so each one's habits are allowed for."""

import ast
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Usage
from cacheblame.otlp.signals import Signal
from cacheblame.parsing.values import Json, dig, mapping, string
from cacheblame.providers import usage as providers

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_TOTAL = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens")
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
)
_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_WRITE_1H = (
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    "gen_ai.usage.details.ephemeral_1h_input_tokens",
)
_COUNTS_UNCACHED_INPUT = ("opentelemetry.instrumentation.bedrock",)  # the conventions ask for all input
_LEAVES_OUT_ZEROS = ("pydantic-ai",)
_LONGEST_USAGE = 4_000  # characters


class SpanUsage(NamedTuple):
    usage: Usage
    lifetime_unstated: bool
    reported_cost_usd: float | None = None


def read_usage(signal: Signal, provider: str) -> SpanUsage:
    """From the provider's whole usage object where a library passes it on, and otherwise from single attributes."""
    if stated := mapping(dig(signal.json("ai.response.providerMetadata"), "anthropic", "usage")):  # Vercel's AI SDK
        usage = providers.anthropic_usage(stated)
        usage = replace(usage, output_tokens=max(usage.output_tokens or 0, signal.number(*_OUTPUT) or 0))
    else:
        stated = _litellm_usage(signal)
        usage = providers.openai_usage(stated)
    if usage.cache_read_tokens is None:
        usage = _from_attributes(signal, provider)
        return SpanUsage(usage, bool(usage.cache_write_tokens) and signal.number(*_WRITE_1H) is None)
    return SpanUsage(usage, providers.lifetime_unstated(stated, usage), providers.reported_cost_usd(stated))


def _from_attributes(signal: Signal, provider: str) -> Usage:
    prompt, read, write, output = (signal.number(*names) for names in (_INPUT, _READ, _WRITE, _OUTPUT))
    if write or (prompt and signal.emitter in _LEAVES_OUT_ZEROS):
        read = read or 0
    if read and provider == "anthropic":
        write = write or 0
    cached = (read or 0) + (write or 0)
    if prompt is not None and (
        prompt < cached
        or signal.emitter in _COUNTS_UNCACHED_INPUT
        or signal.number(*_TOTAL) == prompt + cached + (output or 0)
    ):
        prompt += cached
    return providers.inclusive_usage(prompt, read, write, output, write_1h=signal.number(*_WRITE_1H))


def _litellm_usage(signal: Signal) -> Json:
    """LiteLLM puts its cache counts only into this attribute, as Python prints a dict."""
    text = string(signal.attributes.get("metadata.usage_object"))
    if text and len(text) <= _LONGEST_USAGE:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return mapping(signal.json("metadata.usage_object") or ast.literal_eval(text))
    return {}
