"""Causes that the provider, or an agent's own log, reports where the requests show none."""

from typing import NamedTuple

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Cause, Reason


class _Part(NamedTuple):
    """A part of a request that is reported to have changed."""

    cause: Cause
    place: str  # see `Reason.place`: reword `name` and leave this as it is
    name: str


_MODEL = _Part("model_changed", "reported: the model", "the model")
_TOOLS = _Part("tools_changed", "reported: the tools", "the tools")
_SYSTEM = _Part("system_changed", "reported: the system prompt", "the system prompt")
_VERSION = _Part("system_changed", "reported: the agent's version", "the agent's version")
_MESSAGES = _Part("messages_changed", "reported: earlier messages", "earlier messages")
_CACHE_KEY = _Part("scope_changed", "reported: the cache key", "the cache key")
_TIER = _Part("scope_changed", "reported: the service tier", "the service tier")
_ACCOUNT = _Part("scope_changed", "reported: the account", "the account")
_FORMAT = _Part("settings_changed", "reported: the output format", "the output format")
_EFFORT = _Part("settings_changed", "reported: the effort", "the effort")
_VERBOSITY = _Part("settings_changed", "reported: the verbosity", "the verbosity")
_SPEED = _Part("settings_changed", "reported: the speed", "the speed")
_THINKING = _Part("settings_changed", "reported: the thinking setting", "the thinking setting")

_DIAGNOSES = {
    "model_changed": _MODEL,
    "tools_changed": _TOOLS,
    "system_changed": _SYSTEM,
    "messages_changed": _MESSAGES,
    "input_changed": _MESSAGES,
    "prompt_cache_key_changed": _CACHE_KEY,
    "service_tier_changed": _TIER,
    "text_format_changed": _FORMAT,
    "reasoning_effort_changed": _EFFORT,
    "verbosity_changed": _VERBOSITY,
}
_HINTS = {
    "tool_search": _TOOLS,  # a tool that is found this way joins the tool list
    "deferred_tools_delta": _TOOLS,
    "mcp_instructions_delta": _TOOLS,
    "command_mcp": _TOOLS,
    "command_output_style": _SYSTEM,
    "version_change": _VERSION,
    "command_effort": _EFFORT,
    "command_fast": _SPEED,
    "thinking_change": _THINKING,
    "command_login": _ACCOUNT,
    "thinking_dropped": _MESSAGES,
}


def reported_reason(snapshot: Snapshot, head_was_read: bool = False) -> Reason | None:
    """An event in a log is no cause if it concerns the start of the prompt, and that was read."""
    reports = [("The provider", _DIAGNOSES.get(snapshot.diagnosis))]
    hinted = [part for hint in snapshot.hints if (part := _HINTS.get(hint))]
    reporter = "The response" if snapshot.all_messages else "The log"
    reports += [(reporter, part) for part in hinted if part is _MESSAGES or not head_was_read]
    for reporter, part in reports:
        if part:
            return Reason(
                part.cause,
                part.place,
                f"Signs of a change in {part.name}",
                f"{reporter} points to a change in {part.name}",
                f"Keep {part.name} the same during a conversation. Record whole requests with cacheblame.watch or "
                "cacheblame proxy to see the change itself.",
            )
    return None
