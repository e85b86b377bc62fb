"""Session logs of the pi coding agent: a row for each message or event, linked into a tree from version 2 on."""

import msgspec

from cacheblame.files.logs.common import Interval, ResultPart, Timestamp, duration_ms, log_tags
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import Count, Label
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.jsontext import parse_as
from cacheblame.parsing.times import parse_time

_APIS = {
    "anthropic-messages": "anthropic",
    "bedrock-converse-stream": "bedrock-converse",
    "openai-completions": "openai-chat",
    **dict.fromkeys(("openai-responses", "openai-codex-responses", "azure-openai-responses"), "openai-responses"),
    **dict.fromkeys(("google-generative-ai", "google-gemini-cli", "google-vertex"), "gemini"),
}


class _Usage(msgspec.Struct, rename="camel", gc=False):
    input: Count = 0  # uncached
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count | None = msgspec.field(default=None, name="cacheWrite1h")


class _Message(msgspec.Struct, rename="camel", gc=False):
    role: str = ""
    timestamp: Timestamp = None  # of an answer, when its request started
    content: str | list[ResultPart] | None = None
    api: str = ""
    provider: Label = ""
    model: Label = ""
    response_id: Label | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None


class _Row(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | msgspec.UnsetType | None = msgspec.UNSET
    timestamp: Timestamp = None
    cwd: str | None = None
    thinking_level: Label | None = None
    message: _Message | None = None


class _Turn(msgspec.Struct, gc=False):
    """A response, or the start of the session, and the rows that follow it."""

    since: Interval
    response: Snapshot | None = None
    thinking_level: str | None = None
    continued: bool = False


_ROW = msgspec.json.Decoder(_Row, strict=False)
_UNLINKED_TYPES = ("session", "message", "thinking_level_change", "model_change", "compaction")  # of version 1


class PiReader:
    def __init__(self, default_time_us: int) -> None:
        self.directories: dict[str, str] = {}
        self._default_time_us = default_time_us
        self._session: str | None = None
        self._turn = _Turn(Interval())
        self._by_row: dict[str | None, _Turn] = {}
        self._new: list[Snapshot] = []

    def read(self, text: bytes) -> bool:
        row = parse_as(_ROW, text)
        if row.type not in _UNLINKED_TYPES and row.parent_id is msgspec.UNSET:
            return False
        if row.type == "session":
            self._session, self._turn = row.id, _Turn(Interval())
            self.directories |= {row.id: row.cwd} if row.id and row.cwd else {}
        elif row.parent_id is not msgspec.UNSET:
            self._turn = self._by_row.get(row.parent_id, self._turn)
        self._turn.thinking_level = row.thinking_level or self._turn.thinking_level
        if row.type == "compaction":
            self._turn.since.compaction = "autocompact"
        elif row.type == "message" and row.message:
            self._read_message(row, row.message)
        if row.id:
            self._by_row[row.id] = self._turn
        return True

    def drain(self) -> list[Snapshot]:
        new, self._new = self._new, []
        return new

    def _read_message(self, row: _Row, message: _Message) -> None:
        since, usage = self._turn.since, message.usage
        if message.role == "toolResult":
            since.add_result(message.tool_call_id, message.tool_name, message.content)
        elif message.role == "user":
            since.hint("user_turn")
        elif message.role == "assistant":
            if usage and (usage.input or usage.cache_read or usage.cache_write):  # else it ended before any answer
                self._read_answer(row, message, usage)
            if message.stop_reason in ("aborted", "error"):
                self._turn.since.hint("interrupted" if message.stop_reason == "aborted" else "api_error")

    def _read_answer(self, row: _Row, message: _Message, usage: _Usage) -> None:
        before, since, parent = self._turn, self._turn.since, self._turn.response
        if parent and before.continued:
            since.hint("rewind")
        started_us, written_us = (
            0 if time is None else parse_time(time) for time in (message.timestamp, row.timestamp)
        )
        since.prompt(started_us)
        start_us = since.start_us(written_us, parent) or self._default_time_us
        long_write = min(usage.cache_write_1h or 0, usage.cache_write)
        counts = Usage(usage.input, usage.cache_read, usage.cache_write, usage.output, long_write)
        response = Snapshot(
            # Most logs have no response id. These fields are the same in the copy that a fork begins with.
            id=f"pi-{fingerprint((started_us, message.model, counts)):016x}",
            provider_request_id=message.response_id or "",
            time_us=start_us,
            duration_ms=duration_ms(start_us, written_us),
            usage=counts,
            lifetime_unstated=bool(usage.cache_write) and usage.cache_write_1h is None,
            tags=log_tags("pi", self._session, None, None),
            api=_APIS.get(message.api, ""),
            seller=message.provider,
            model=message.model,
            settings={"thinking": before.thinking_level} if before.thinking_level else {},
            messages=since.messages(),
            partial=True,
            parent_id=parent.id if parent else "",
            hints=since.hints,
            compacted=bool(since.compaction),
            compaction_level=since.compaction,
        )
        before.since, before.continued = since.following(), True
        self._turn = _Turn(since.following(), response, before.thinking_level)
        self._new.append(response)
