"""Claude Code's `api_request` events and `llm_request` spans."""

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.otlp.signals import Signal
from cacheblame.parsing.call_ids import id_from
from cacheblame.parsing.values import Json, cost, count, label


def read(signal: Signal) -> Snapshot | None:
    if signal.name not in ("api_request", "claude_code.api_request", "claude_code.llm_request"):
        return None
    names = ("input_tokens", "cache_read_tokens", "cache_creation_tokens", "output_tokens")
    uncached, read, write, output = map(signal.number, names)
    if uncached is None or signal.attributes.get("success") in (False, "false"):
        return None
    usage = Usage(uncached, read, write, output)
    session = signal.text("session.id")
    request_id = signal.text("request_id")
    # A call's event and its span differ in time, so a name made up for them must not depend on it.
    call_id = request_id or id_from(fingerprint((session, usage)))
    duration_ms = signal.number("duration_ms") if signal.is_event else count((signal.end_us - signal.start_us) // 1_000)
    return Snapshot(
        id=call_id,
        provider_request_id=request_id,
        time_us=signal.end_us - (duration_ms or 0) * 1_000 if signal.is_event else signal.start_us,
        duration_ms=duration_ms,
        tags={"conversation": session, "agent": _agent(signal, call_id), "source": signal.text("query_source")},
        api="anthropic",
        model=signal.text("model").removesuffix("[1m]"),
        context_window=1_000_000 if signal.text("model").endswith("[1m]") else None,
        settings=_settings(signal),
        usage=usage,
        reported_cost_usd=cost(signal.attributes.get("cost_usd")) or None,  # 0 is for a model that it has no price for
        lifetime_unstated=True,  # one hour within a subscription's allowance, and otherwise mostly five minutes
    )


def _agent(signal: Signal, call_id: str) -> str:
    """An event names only a subagent's type. Several of one type run at once, so none is known to continue another."""
    source = signal.text("query_source")
    if signal.is_event and not signal.text("agent_id") and source.startswith("agent:"):
        return label(f"{signal.text('agent.name') or source} {call_id}")
    return signal.text("agent_id", "agent.name")


def _settings(signal: Signal) -> Json:
    settings: Json = {}
    if speed := signal.text("speed"):
        settings["fast_mode"] = speed == "fast" or None
    if effort := signal.text("effort"):
        settings["effort"] = effort
    return settings
