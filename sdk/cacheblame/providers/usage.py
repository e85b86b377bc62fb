"""Token counts as each provider reports them."""

from msgspec.structs import astuple

from cacheblame.model.snapshot import AdvisorStep, Usage
from cacheblame.parsing.values import Json, cost, count, dig, first_count, label, mapping, mappings, string

_BILLED_APART = ("compaction", "advisor_message")
_CONVERSATION_STEPS = ("message", "fallback_message")


def anthropic_usage(usage: Json) -> Usage:
    """All that was billed: the top-level counts leave out a compaction's or an advisor's step."""
    steps = found if type(found := usage.get("iterations")) is list else ()
    apart = [step for step in steps if type(step) is dict and step.get("type") in _BILLED_APART]
    if not apart:
        return _anthropic_counts(usage)
    columns = zip(*(astuple(_anthropic_counts(part)) for part in (usage, *apart)), strict=True)
    *totals, long_write, _ = (None if column[0] is None else count(sum(filter(None, column))) for column in columns)
    return Usage(totals[0], totals[1], totals[2], totals[3], min(long_write or 0, totals[2] or 0))


def anthropic_steps(usage: Json) -> tuple[Usage, ...]:
    """The server-side steps that read the conversation, if there was more to the call than one of them."""
    steps = mappings(usage.get("iterations"))
    return tuple(
        _anthropic_counts(step) for step in steps if len(steps) > 1 and step.get("type") in _CONVERSATION_STEPS
    )


def advisor_steps(usage: Json) -> tuple[AdvisorStep, ...]:
    steps = (step for step in mappings(usage.get("iterations")) if step.get("type") == "advisor_message")
    return tuple(AdvisorStep(label(step.get("model")), _anthropic_counts(step)) for step in steps)


def _anthropic_counts(usage: Json) -> Usage:
    write = count(usage.get("cache_creation_input_tokens"))
    split = mapping(usage.get("cache_creation"))
    long_write = count(split.get("ephemeral_1h_input_tokens")) or 0
    if write is None and split:
        write = count(long_write + (count(split.get("ephemeral_5m_input_tokens")) or 0))
    return Usage(
        count(usage.get("input_tokens")),
        count(usage.get("cache_read_input_tokens")),
        write,
        count(usage.get("output_tokens")),
        long_write and min(long_write, write or 0),
    )


def converse_usage(usage: Json) -> Usage:
    uncached, output = count(usage.get("inputTokens")), count(usage.get("outputTokens"))
    read = first_count(usage.get("cacheReadInputTokens"), usage.get("cacheReadInputTokenCount"))
    write = first_count(usage.get("cacheWriteInputTokens"), usage.get("cacheWriteInputTokenCount"))
    long_writes = [part.get("inputTokens") for part in mappings(usage.get("cacheDetails")) if part.get("ttl") == "1h"]
    # Bedrock leaves out cache counts of zero. Its total includes them, and so shows that nothing else is missing.
    if count(usage.get("totalTokens")) == sum(filter(None, (uncached, read, write, output))):
        read, write = read or 0, write or 0
    return Usage(uncached, read, write, output, min(first_count(*long_writes) or 0, write or 0))


def openai_usage(usage: Json) -> Usage:
    """The counts of Chat Completions and Responses, and of the servers and gateways that imitate them."""
    details = _prompt_details(usage)
    prompt = first_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    read = first_count(
        details.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cached_tokens"),
    )
    write = first_count(
        details.get("cache_write_tokens"),
        details.get("cache_creation_tokens"),
        details.get("cache_creation_input_tokens"),
        details.get("created_cache_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    return inclusive_usage(
        prompt,
        read,
        write,
        _billed_output(usage, prompt or 0, (read or 0) + (write or 0)),
        write_1h=count(_write_split(usage).get("ephemeral_1h_input_tokens")),
        write_12h=count(_write_split(usage).get("ttl_12h_tokens")),
    )


def _billed_output(usage: Json, prompt: int, cached: int) -> int | None:
    """xAI and Gemini's imitation of OpenAI leave reasoning out of the output count, but not out of the total."""
    output = first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    uncounted = (count(usage.get("total_tokens")) or 0) - prompt - (output or 0)
    if output is None or not prompt or uncounted <= 0:
        return output
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    reasoning = count(dig(details, "reasoning_tokens"))
    is_reasoning = uncounted != cached if reasoning is None else uncounted == reasoning
    return output + uncounted if is_reasoning else output


def lifetime_unstated(usage: Json, counts: Usage) -> bool:
    """Whether there is a write, and the usage, in Anthropic's or OpenAI's form, does not split it by lifetime."""
    return bool(counts.cache_write_tokens) and not _write_split(usage)


def reported_cost_usd(usage: Json) -> float | None:
    """The cost that OpenRouter, Perplexity, xAI and some gateways put into the usage."""
    if type(ticks := usage.get("cost_in_usd_ticks")) is int:
        return cost(ticks / 1e10)
    stated = cost(dig(usage, "cost", "total_cost") or usage.get("cost"))
    if usage.get("is_byok"):  # with the user's own key, OpenRouter's `cost` is only its fee
        upstream = cost(dig(usage, "cost_details", "upstream_inference_cost"))
        return None if upstream is None else cost(upstream + (stated or 0))
    return stated


def tier_scope(tier: object) -> Json:
    """A cloud's service tier, if it has prices of its own. Vertex calls flex "ON_DEMAND_FLEX"."""
    name = string(tier).lower().rpartition("_")[2]
    return {"service_tier": name} if name in ("flex", "priority") else {}


def _prompt_details(usage: Json) -> Json:
    return mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))


def _write_split(usage: Json) -> Json:
    details = _prompt_details(usage)
    names = ("cache_creation_token_details", "cache_write_tokens_details", "cache_creation")
    return mapping(usage.get("cache_creation") or next(filter(None, map(details.get, names)), None))


def gemini_usage(usage: Json, *, finished: bool) -> Usage:
    """Gemini leaves out the counts that are zero. Before a stream has finished, it leaves out others too."""
    prompt, read = count(usage.get("promptTokenCount")), count(usage.get("cachedContentTokenCount"))
    if prompt is None or not finished:
        return inclusive_usage(prompt, read, None, None)
    output = sum(count(usage.get(name)) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
    return inclusive_usage(
        count(prompt + (count(usage.get("toolUsePromptTokenCount")) or 0)), read or 0, None, count(output)
    )


def interaction_usage(usage: Json) -> Usage:
    """The counts of Gemini's Interactions API, which are generateContent's under other names."""
    names = {
        "promptTokenCount": "total_input_tokens",
        "cachedContentTokenCount": "total_cached_tokens",
        "toolUsePromptTokenCount": "total_tool_use_tokens",
        "candidatesTokenCount": "total_output_tokens",
        "thoughtsTokenCount": "total_thought_tokens",
    }
    return gemini_usage({name: usage.get(other) for name, other in names.items()}, finished=True)


def inclusive_usage(
    prompt: int | None,
    read: int | None,
    write: int | None,
    output: int | None,
    *,
    write_1h: int | None = None,
    write_12h: int | None = None,
) -> Usage:
    """Usage from a prompt count that includes the cached tokens."""
    cached = (read or 0) + (write or 0)
    if cached > (prompt or 0):  # a gateway counted the same tokens as both read and written
        cached = max(read or 0, write or 0)
    uncached = None if prompt is None else max(0, prompt - cached)
    return Usage(uncached, read, write, output, min(write_1h or 0, write or 0), min(write_12h or 0, write or 0))
