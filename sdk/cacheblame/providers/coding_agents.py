"""What coding agents say about themselves in a request."""

from collections.abc import Mapping

from cacheblame.parsing.body import Body
from cacheblame.parsing.values import label


def agent_tags(headers: Mapping[str, str], body: Body) -> dict[str, str]:
    codex = body.inner("client_metadata")
    session, thread = codex.value("session_id"), codex.value("thread_id")
    tags = {
        "conversation": headers.get("x-claude-code-session-id") or session or thread,
        "agent": headers.get("x-claude-code-agent-id") or (thread if session and thread != session else None),
        "source": headers.get("x-claude-code-agent-type")
        or headers.get("x-claude-code-request-class")
        or codex.value("x-openai-subagent"),
    }
    return {name: label(value) for name, value in tags.items() if label(value)}


def follows_compaction(headers: Mapping[str, str]) -> bool:
    """The request that writes the summary does not count: it should still read its conversation's cache."""
    return headers.get("x-claude-code-context-compacted", "").lower() not in ("", "0", "false")
