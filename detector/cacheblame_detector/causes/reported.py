"""Causes that the provider, or an agent's own log, reports where the requests show none."""

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Cause, Reason

_DIAGNOSES: dict[str, tuple[Cause, str]] = {
    "model_changed": ("model_changed", "the model"),
    "tools_changed": ("tools_changed", "the tools"),
    "system_changed": ("system_changed", "the system prompt"),
    "messages_changed": ("messages_changed", "earlier messages"),
    "input_changed": ("messages_changed", "earlier messages"),
    "prompt_cache_key_changed": ("scope_changed", "the cache key"),
    "service_tier_changed": ("scope_changed", "the service tier"),
    "text_format_changed": ("settings_changed", "the output format"),
    "reasoning_effort_changed": ("settings_changed", "the effort"),
    "verbosity_changed": ("settings_changed", "the verbosity"),
}
_HINTS: dict[str, tuple[Cause, str]] = {
    "tool_search": ("tools_changed", "the tools"),  # a tool that is found this way joins the tool list
    "deferred_tools_delta": ("tools_changed", "the tools"),
    "mcp_instructions_delta": ("tools_changed", "the tools"),
    "command_mcp": ("tools_changed", "the tools"),
    "command_output_style": ("system_changed", "the system prompt"),
    "version_change": ("system_changed", "the agent's version"),
    "command_effort": ("settings_changed", "the effort"),
    "command_fast": ("settings_changed", "the speed"),
    "thinking_change": ("settings_changed", "the thinking setting"),
    "command_login": ("scope_changed", "the account"),
    "thinking_dropped": ("messages_changed", "earlier messages"),
}


def reported_reason(snapshot: Snapshot) -> Reason | None:
    reports = [("The provider", _DIAGNOSES.get(snapshot.diagnosis))]
    reports += [("The response" if snapshot.all_messages else "The log", _HINTS.get(hint)) for hint in snapshot.hints]
    for witness, report in reports:
        if report:
            cause, part = report
            return Reason(
                cause,
                f"reported: {part}",
                f"Signs of a change in {part}",
                f"{witness} points to a change in {part}",
                f"Keep {part} the same during a conversation. Record whole requests with cacheblame.watch or "
                "cacheblame proxy to see the change itself.",
            )
    return None
