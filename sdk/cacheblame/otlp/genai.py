"""Model calls in the GenAI and OpenInference conventions, with the attributes that the anthropic SDK adds."""

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.otlp.nesting import span_name
from cacheblame.otlp.prompts import SpanPromptReader
from cacheblame.otlp.signals import Signal
from cacheblame.otlp.usage import read_usage
from cacheblame.parsing.settings import MAX_SETTINGS, beta_names
from cacheblame.parsing.values import Json, count, label, without
from cacheblame.providers.endpoints import host_of

_OPERATIONS = ("chat", "text_completion", "generate_content", "completion", "responses", "anthropic_messages", "")
_EVENT = "gen_ai.client.inference.operation.details"


def read(signal: Signal, prompts: SpanPromptReader) -> Snapshot | None:
    if not _is_model_call(signal):
        return None
    provider = _provider(signal)
    usage, lifetime_unstated, reported_cost_usd = read_usage(signal, provider)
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
            "conversation": signal.text("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"),
            "agent": signal.text("gen_ai.agent.id", "gen_ai.agent.name", "agent.name"),
            "source": signal.text("ai.telemetry.functionId"),
        },
        api="anthropic" if provider == "anthropic" else "",
        host=host_of(signal.text("server.address"), signal.number("server.port"))
        if signal.text("server.address")
        else "",
        seller=provider,
        model=_model(signal, provider),
        max_tokens=signal.number("gen_ai.request.max_tokens"),
        settings=_settings(signal),
        scope=without(
            {
                "workspace": signal.text("anthropic.workspace.id"),
                "organization": signal.text("anthropic.organization.id"),
            }
        ),
        usage=usage,
        lifetime_unstated=lifetime_unstated,
        reported_cost_usd=reported_cost_usd,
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
    if vercel := signal.text("ai.operationId"):  # "ai.generateText" adds up the "ai.generateText.doGenerate" inside
        return vercel.endswith((".doGenerate", ".doStream"))
    if signal.attributes.get("litellm.cache_hit") is True:  # answered from LiteLLM's own store, with no provider
        return False
    operation = signal.text("gen_ai.operation.name", "llm.request.type")
    return operation in _OPERATIONS or operation.removeprefix("a").removesuffix("_stream") in _OPERATIONS  # async


def _provider(signal: Signal) -> str:
    name = signal.text("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system").lower()
    return name.partition(".")[0] if signal.emitter == "ai" else name  # Vercel's AI SDK says "anthropic.messages"


def _model(signal: Signal, provider: str) -> str:
    """LiteLLM's gateway gives an alias as the model, and the real one in an attribute of its own."""
    real = signal.text("litellm.provider.model").removeprefix(f"{provider}/")
    return real or signal.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")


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
        "betas": betas and [label(beta) for beta in betas[:MAX_SETTINGS]],
    }
