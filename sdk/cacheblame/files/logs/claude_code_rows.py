"""The fields of a Claude Code transcript that are read. Leaving the others undecoded is what makes reading fast."""

from typing import Any

import msgspec

from cacheblame.files.logs.common import ResultPart, Timestamp
from cacheblame.model.prompt import Label
from cacheblame.parsing.values import Json


class Part(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    name: str | None = None
    tool_use_id: str | None = None
    content: str | list[ResultPart] | ResultPart | None = None


class Message(msgspec.Struct, gc=False):
    id: Label | None = None
    model: Label | None = None
    content: str | list[Part] | None = None
    usage: Json | None = None
    diagnostics: Any = None
    context_management: Any = None


class Attachment(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    hook_name: str | None = None


class Thinking(msgspec.Struct, rename="camel", gc=False):
    level: Any = None
    max_thinking_tokens: Any = None


class Row(msgspec.Struct, rename="camel", gc=False):
    """Only these fields are decoded. Others repeat results, and the usage of subagents that have rows of their own."""

    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    timestamp: Timestamp = None
    version: str | None = None
    cwd: Any = None
    request_id: Label | None = None
    effort: Any = None
    permission_mode: str | None = None
    thinking_metadata: Thinking | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: Message | None = None
    attachment: Attachment | None = None
    content: Any = None
    # What `claude --output-format stream-json` and the Agent SDK print names these two differently.
    printed_session: Any = msgspec.field(default=None, name="session_id")
    printed_agent: Any = msgspec.field(default=None, name="parent_tool_use_id")
