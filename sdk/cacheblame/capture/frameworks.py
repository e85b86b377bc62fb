"""The agent's name, the session id and the trace id, where a framework or OpenTelemetry has them."""

import sys
from collections.abc import Mapping
from types import CodeType, FrameType
from uuid import UUID

from cacheblame.capture.tags import tag_text

TagPaths = tuple[tuple[str, str], ...]  # pairs of a tag and a dotted path to it from a function's variables

_LANGCHAIN = (
    ("agent", "config.metadata.lc_agent_name"),
    ("conversation", "config.configurable.thread_id"),
    ("conversation", "config.configurable.session_id"),
)
# How each package hands a run's identity down to the model call. If a new version does it differently, its calls
# only go without these tags.
_TAG_PATHS: dict[str, TagPaths] = {
    "langchain_core": _LANGCHAIN,
    "langgraph": _LANGCHAIN,
    "pydantic_ai": (("agent", "run_context.agent.name"), ("conversation", "run_context.conversation_id")),
    "strands": (("agent", "agent.name"), ("conversation", "agent._session_manager.session_id")),
    "crewai": (("agent", "from_agent.role"),),
    "google": (("agent", "invocation_context.agent.name"), ("conversation", "invocation_context.session.id")),
    "agents": (
        ("agent", "bindings.public_agent.name"),
        ("conversation", "session.session_id"),
        ("conversation", "run_config.group_id"),
    ),
}


def tag_paths(package: str, code: CodeType) -> TagPaths:
    """The paths to follow in a library's function. Most functions have none."""
    paths = _TAG_PATHS.get(package, ())
    variables = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    return paths if paths and paths[0][1].partition(".")[0] in variables else ()


def read_tags(frame: FrameType, paths: TagPaths) -> dict[str, str]:
    tags: dict[str, str] = {}
    variables = frame.f_locals
    for tag, path in paths:
        value: object = variables
        for name in path.split("."):
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
        if isinstance(value, str | int | UUID) and (text := tag_text(value).strip()):
            tags.setdefault(tag, text)
    return tags


def current_trace_id() -> str:
    """Empty unless the application uses OpenTelemetry and is inside a span."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    trace_id = current_span().get_span_context().trace_id if current_span else 0
    return f"{trace_id:032x}" if trace_id else ""
