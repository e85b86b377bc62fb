"""The fields of a Codex rollout that are read."""

from typing import Any

import msgspec

from cacheblame.files.logs.common import ResultPart, Timestamp
from cacheblame.model.prompt import Count, Label


class Tokens(msgspec.Struct, frozen=True, gc=False):
    input_tokens: int | None = None  # cached ones included
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    output_tokens: int | None = None

    def since(self, earlier: "Tokens") -> "Tokens":
        """The difference of two running totals, which can start again from zero."""
        if (self.input_tokens or 0) < (earlier.input_tokens or 0):
            return self
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(earlier), strict=True)
        return Tokens(*(None if now is None else now - (then or 0) for now, then in pairs))


class Counts(msgspec.Struct, gc=False):
    last_token_usage: Tokens | None = None
    total_token_usage: Tokens | None = None
    model_context_window: Count | None = None


class Output(msgspec.Struct, gc=False):
    content: str | list[ResultPart] | None = None


class Settings(msgspec.Struct, gc=False):
    model_provider_id: Label | None = None
    service_tier: Label | None = None


class Payload(msgspec.Struct, gc=False):
    type: str = ""
    # session_meta
    id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    source: Any = None
    cli_version: str | None = None
    cwd: Any = None
    model_provider: Label | None = None
    # turn_context
    turn_id: str | None = None
    model: Label | None = None
    effort: Any = None
    current_date: Any = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    personality: Any = None
    collaboration_mode_kind: Any = None
    # response_item and event_msg
    role: str | None = None
    name: str | None = None
    call_id: str | None = None
    output: str | list[ResultPart] | Output | None = None
    info: Counts | None = None
    thread_settings: Settings | None = None
    # token_usage_record and compacted
    response_id: Label | None = None
    usage: Tokens | None = None
    compaction_response_id: Label | None = None


class Row(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: Timestamp = None
    payload: Payload | None = None
