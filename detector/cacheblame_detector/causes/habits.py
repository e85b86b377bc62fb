"""Fixes for people who use a coding agent and did not write it: a habit or a setting, never a change to its code."""

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import HOUR
from cacheblame_detector.results import Cause, Reason
from cacheblame_detector.rules import lifetime_seconds

_AGENTS = {"claude-code": "Claude Code", "codex": "Codex", "pi": "pi"}
_AT_THE_START = "when a session starts, or just after /compact or /clear, while the history is short."
_SEE_MORE = "To see what changed, run it through cacheblame proxy."

# By cause and place. A place of None stands for any other. "{agent}" is the agent's name.
_FIXES: dict[tuple[Cause, str | None], str] = {
    ("expired", None): "Run /compact before a break, while the cache is warm, or start a new session after one.",
    ("compacted", None): "Nothing to change. Compacting between tasks costs least.",
    ("model_changed", None): f"Switch models {_AT_THE_START}",
    ("settings_changed", None): f"Change effort, thinking and fast mode {_AT_THE_START}",
    ("scope_changed", None): f"Switch accounts {_AT_THE_START}",
    ("tools_changed", None): "Connect MCP servers and plugins before the session starts, and leave them as they are.",
    ("system_changed", None): f"Change the output style, permissions and other settings {_AT_THE_START}",
    ("system_changed", "reported: the agent's version"): "Finish a long session before updating {agent}.",
    ("messages_changed", None): f"{{agent}} edits its own history: update it, and /compact between tasks. {_SEE_MORE}",
    ("messages_changed", "thinking stripped"): (
        "Each message that you send costs the work since your last one again, so put follow-ups into one message, "
        "or use a model that keeps its reasoning between turns."
    ),
    ("provider_miss", None): "Nothing in your setup causes this. A shorter history makes each such miss cheaper.",
    ("unexplained", None): f"{{agent}}'s log does not hold its requests. {_SEE_MORE}",
}
_LONGER_LIFETIME = " If you often pause for under an hour, set ENABLE_PROMPT_CACHING_1H=1."
# These come first: by cause, and the event just before the request.
_FIXES_AFTER: dict[tuple[Cause, str], str] = {
    ("tools_changed", "tool_search"): (
        'A tool was loaded on demand. Set "alwaysLoad": true for MCP servers that you use in most sessions, or '
        "ENABLE_TOOL_SEARCH=false if you have few tools."
    ),
    ("settings_changed", "skill"): (
        "This version changes the thinking setting while a skill or custom command runs. Update it, or use them "
        + _AT_THE_START
    ),
}


def fix_for_agent_user(old: Snapshot, new: Snapshot, reason: Reason) -> str | None:
    """None unless the request comes from a coding agent's log."""
    source, _, subagent = new.tags.get("source", "").partition("/")
    if source not in _AGENTS or new.all_messages:
        return None
    if after := [fix for hint in new.hints if (fix := _FIXES_AFTER.get((reason.cause, hint)))]:
        return after[0]
    fix = _FIXES.get((reason.cause, reason.place)) or _FIXES.get((reason.cause, None))
    if reason.cause == "expired" and subagent:
        return "A subagent waited on a slow command or on your approval. Allow its usual commands in advance."
    if fix and reason.cause == "expired" and source == "claude-code" and lifetime_seconds(old, new) < HOUR:
        fix += _LONGER_LIFETIME
    return fix and fix.format(agent=_AGENTS[source])
