"""Finds the model calls among spans and events."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame.model.vocabulary import MEANINGFUL_TAGS
from cacheblame.otlp import claude_code, genai
from cacheblame.otlp.nesting import Arrival
from cacheblame.otlp.prompts import SpanPromptReader
from cacheblame.otlp.signals import Signal
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.times import LATEST_US
from cacheblame.transport.envelope import Rejection

_LITELLM_INNER = "raw_gen_ai_request"


class FoundCalls(NamedTuple):
    signals: list[Arrival]
    rejected: list[Rejection]


def read_calls(signals: Sequence[Signal], prompts: SpanPromptReader) -> FoundCalls:
    found = FoundCalls([], [])
    # LiteLLM makes up a response id. It gives the provider's, by which the hook knows the call, in a span inside.
    provider_ids = {each.parent_id: each.text("llm.anthropic.id") for each in signals if each.name == _LITELLM_INNER}
    for index, signal in enumerate(signals):
        try:
            call = _call(signal, prompts)
        except UnreadableError as error:
            found.rejected.append(Rejection(index, error.field, error.reason))
            continue
        if call and (provider_id := provider_ids.get(signal.span_id)):
            call = replace(call, provider_request_id=provider_id)
        found.signals.append((signal.stripped(), call))
    return found


def _call(signal: Signal, prompts: SpanPromptReader) -> Snapshot | None:
    if signal.failed:
        return None
    call = claude_code.read(signal) or genai.read(signal, prompts)
    if call is None:
        return None
    if not 0 < call.time_us <= LATEST_US:
        raise UnreadableError("time", "expected a time between 1970 and 2200")
    service = signal.text("service.name")
    tags = {
        "environment": signal.text("deployment.environment.name", "deployment.environment"),
        "release": signal.text("service.version", "app.version"),
        "source": "" if service.startswith("unknown_service") else service,
    }
    for overrides in (call.tags, {name: signal.text(f"cacheblame.{name}") for name in MEANINGFUL_TAGS}):
        tags |= {name: value for name, value in overrides.items() if value}
    return replace(call, trace_id=signal.trace_id, tags={name: value for name, value in tags.items() if value})
