"""Model calls in the GenAI and OpenInference conventions, with the attributes that the anthropic SDK adds."""

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.settings import beta_names
from cacheblame.parsing.values import Json, count, label, without
from cacheblame.providers.endpoints import host_of
from cacheblame.providers.usage import inclusive_usage
from cacheblame_collector.ingest.otlp.nesting import span_name
from cacheblame_collector.ingest.otlp.prompts import SpanPromptReader
from cacheblame_collector.ingest.otlp.signals import Signal

_OPERATIONS = ("chat", "text_completion", "generate_content", "completion", "")
_EVENT = "gen_ai.client.inference.operation.details"
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)


def read(signal: Signal, prompts: SpanPromptReader) -> Snapshot | None:
    if not _is_model_call(signal):
        return None
    usage = _usage(signal)
    request_id = signal.text("anthropic.request.id")
    response_id = signal.text("gen_ai.response.id") or prompts.response_id(signal) or request_id
    if usage == Usage() and not response_id:
        return None
    call = Snapshot(
        id=response_id or span_name(signal),
        provider_request_id=request_id,
        time_us=signal.start_us,
        duration_ms=None if signal.is_event else count((signal.end_us - signal.start_us) // 1_000),
        tags={
            "conversation": signal.text("gen_ai.conversation.id", "session.id"),
            "agent": signal.text("gen_ai.agent.id", "gen_ai.agent.name", "agent.name"),
        },
        api="anthropic" if _provider(signal) == "anthropic" else "",
        host=host_of(signal.text("server.address"), signal.number("server.port"))
        if signal.text("server.address")
        else "",
        model=signal.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
        max_tokens=signal.number("gen_ai.request.max_tokens"),
        settings=_settings(signal),
        scope=without(
            {
                "workspace": signal.text("anthropic.workspace.id"),
                "organization": signal.text("anthropic.organization.id"),
            }
        ),
        usage=usage,
    )
    if signal.number("anthropic.usage.compaction.input_tokens"):
        call = replace(call, compacted=True, compaction_level="autocompact")
    return prompts.complete(call, signal)


def _is_model_call(signal: Signal) -> bool:
    """Agents, chains and embeddings carry token counts too."""
    if signal.is_event:
        return signal.name == _EVENT
    if kind := signal.text("openinference.span.kind"):
        return kind.upper() == "LLM"
    return signal.text("gen_ai.operation.name", "llm.request.type") in _OPERATIONS


def _provider(signal: Signal) -> str:
    return signal.text("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system").lower()


def _usage(signal: Signal) -> Usage:
    prompt, read, write, output = (signal.number(*names) for names in (_INPUT, _READ, _WRITE, _OUTPUT))
    if write:
        read = read or 0  # emitters leave out a count of zero
    if read and _provider(signal) == "anthropic":
        write = write or 0
    cached = (read or 0) + (write or 0)
    if prompt is not None and prompt < cached:  # against the conventions, this emitter counts uncached input alone
        prompt += cached
    long_write = signal.number("anthropic.usage.cache_creation.ephemeral_1h_input_tokens")
    return inclusive_usage(prompt, read, write, output, write_1h=long_write)


def _settings(signal: Signal) -> Json:
    """The anthropic SDK's spans state these whenever they are set. Of other emitters, silence says nothing."""
    effort = signal.text("gen_ai.request.reasoning.level")
    if not signal.name.startswith("anthropic.messages."):
        return without({"effort": effort})
    mode, budget = signal.text("anthropic.thinking.type"), signal.number("anthropic.thinking.budget_tokens")
    betas = beta_names(signal.attributes.get("anthropic.beta"))
    return {
        "effort": effort or None,
        "thinking": without({"budget_tokens": budget, "type": mode}) if mode not in ("", "disabled") else None,
        "betas": betas and [label(beta) for beta in betas[:64]],
    }
