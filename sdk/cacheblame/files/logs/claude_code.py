"""Claude Code transcripts: a tree of rows, in which one response takes a row for each content block."""

from functools import lru_cache
from sys import intern

import msgspec

from cacheblame.files.logs.claude_code_events import BOUNDARIES, read_event, read_typed, start_skill, time_of_row
from cacheblame.files.logs.claude_code_rows import Message, Row
from cacheblame.files.logs.common import NOTHING, Interval, ResultPart, duration_ms, log_tags
from cacheblame.files.logs.copied_rows import LONG_PAUSE, CopiedRows
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.jsontext import parse, parse_as
from cacheblame.parsing.values import Json, count, label, string
from cacheblame.providers.anthropic import billed_scope, read_reply
from cacheblame.providers.usage import anthropic_usage

_ROW = msgspec.json.Decoder(Row)
_SHORTEST_UNIQUE_ID = 16
_FASTEST_ANSWER_US = 50_000
_ORDINARY_PARTS = ("text", "thinking", "tool_use")


class _Turn(msgspec.Struct, gc=False):
    """A response, or the start of a chain, and the rows that follow it."""

    agent: str | None
    since: Interval
    response: Snapshot | None = None
    continued: bool = False


class ClaudeCodeReader:
    def __init__(self, default_time_us: int) -> None:
        self._default_time_us = default_time_us
        self._by_row: dict[str | None, _Turn] = {}
        self._by_response: dict[str, _Turn] = {}
        self._latest: dict[tuple[str | None, str | bool], _Turn] = {}  # by session and agent
        self._tools: dict[str | None, str | None] = {}  # names, by call id
        self._changed: dict[str, Snapshot] = {}
        self._copied = CopiedRows()
        self.directories: dict[str, str] = {}  # in which each session started

    def read(self, text: bytes) -> bool:
        row = parse_as(_ROW, text)
        session, uuid, kind, message = row.session_id, row.uuid, row.type, row.message
        if not session and row.printed_session:
            session, row.agent_id = label(row.printed_session), label(row.printed_agent)
            row.session_id = session
        if not (uuid or session or message):
            return False
        if session not in self.directories and session and isinstance(row.cwd, str):
            self.directories[label(session)] = row.cwd
        lane = (session, row.agent_id or row.is_sidechain or False)
        if kind != "assistant" and uuid in self._by_row:  # a resumed session writes rows again
            self._latest[lane] = self._by_row[uuid]
            return True
        turn = self._by_row.get(row.parent_uuid or row.logical_parent_uuid) or _without_parent(
            row, self._latest.get(lane)
        )
        if kind == "assistant" and message:
            turn = self._read_answer(row, message, turn, text)
        elif kind == "user" and message:
            self._read_prompt(row, message, turn.since, text)
        elif row.attachment or row.subtype:
            read_event(row, turn.since)
        if row.permission_mode:
            turn.since.state("permission_mode", row.permission_mode)
        if uuid:
            self._by_row[uuid] = turn
        self._latest[lane] = turn
        return True

    def drain(self) -> list[Snapshot]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _read_prompt(self, row: Row, message: Message, since: Interval, text: bytes) -> None:
        since.prompt(time_of_row(row))
        typed = not row.is_meta
        for part in message.content if isinstance(message.content, list) else ():
            if part.type == "tool_result":
                typed = False
                output = [part.content] if isinstance(part.content, ResultPart) else part.content
                since.add_result(part.tool_use_id, tool := self._tools.pop(part.tool_use_id, None), output)
                if tool == "Skill":
                    start_skill(since)
        if typed:
            since.hint("user_turn")
            if not row.is_sidechain and self._copied.paused_before(time_of_row(row)):
                since.hint(LONG_PAUSE)
            read_typed(row, message, since, text)
        if row.is_compact_summary:
            since.compaction = "autocompact"

    def _read_answer(self, row: Row, message: Message, before: _Turn, text: bytes) -> _Turn:
        usage = message.usage
        if message.model == "<synthetic>" or usage is None:
            return before
        name = message.id or row.request_id or row.uuid or f"call_{fingerprint((row.timestamp, usage)):016x}"
        if not row.request_id and len(name) < _SHORTEST_UNIQUE_ID:
            name = self._own_name(name, usage, before)
        turn, written_us = self._by_response.get(name), time_of_row(row)
        if turn and turn.response:
            response = _with_later_row(turn.response, usage, written_us)
        else:
            response = self._first_row(name, row, message, before, written_us)
            turn = self._by_response[name] = _Turn(before.agent, before.since.following())
            before.since, before.continued = before.since.following(), True
            if not row.is_sidechain and (paused := self._copied.add(response, before.response)):
                self._mark_paused(paused)
        steps = usage.get("iterations")
        has_steps = isinstance(steps, list) and len(steps) > 1
        ordinary = not (has_steps or message.diagnostics or message.context_management or "cost" in usage)
        for part in message.content if isinstance(message.content, list) else ():
            if part.type == "tool_use":
                self._tools[part.id] = part.name
            ordinary = ordinary and part.type in _ORDINARY_PARTS
        if not ordinary:  # the few rows that say more than their counts are worth parsing whole
            response = _with_reply(response, parse(text)["message"])
        turn.response = self._changed[name] = response
        return turn

    def _mark_paused(self, names: list[str]) -> None:
        for name in names:
            turn = self._by_response[name]
            if response := turn.response:
                hints = (*response.hints, LONG_PAUSE)
                turn.response = self._changed[name] = msgspec.structs.replace(response, hints=hints)

    def _own_name(self, name: str, usage: Json, before: _Turn) -> str:
        """A unique id, where a relay gives every response the same one.

        A row starts a new response if it follows new input and counts a prompt of another size.
        """
        same_id = self._by_response.get(name)
        if not (same_id and same_id.response):
            return name
        tokens, latest = anthropic_usage(usage).prompt_tokens, before.response
        if latest and latest.id.partition("~")[0] == name:
            known = latest.usage.prompt_tokens
            if not (before.since.prompted_us and known and tokens not in (0, known)):
                return latest.id
        if tokens in (0, same_id.response.usage.prompt_tokens):
            return name
        return f"{name}~{fingerprint((tokens, before.since.prompted_us)):016x}"

    def _first_row(self, name: str, row: Row, message: Message, before: _Turn, written_us: int) -> Snapshot:
        since, parent, usage = before.since, before.response, message.usage or {}
        since.state("version_change", row.version)
        if parent and before.continued:
            since.hint("rewind")
        if parent and written_us and abs(written_us - parent.time_us) < _FASTEST_ANSWER_US:
            since.hint("time_rewritten")  # version 1.0 stamps the rows that it copies on resuming with that moment
        start_us = since.start_us(written_us, parent)
        speed = usage.get("speed")
        return Snapshot(
            id=name,
            provider_request_id=row.request_id or "",
            time_us=start_us or self._default_time_us,
            duration_ms=duration_ms(start_us, written_us),
            untimed_capture=parent.untimed_capture if parent else 0 if start_us else fingerprint(name),
            usage=anthropic_usage(usage),
            tags=log_tags("claude-code", row.session_id, row.agent_id or before.agent, row.version),
            api="anthropic",
            model=intern(message.model or ""),
            settings=_settings(speed == "fast" if speed else None, string(row.effort)),
            scope=billed_scope(usage) or NOTHING,
            digest_texts=NOTHING,
            messages=since.messages(),
            partial=True,
            parent_id=parent.id if parent else "",
            hints=since.hints,
            compacted=bool(since.compaction),
            compaction_level=since.compaction,
        )


def _without_parent(row: Row, latest: _Turn | None) -> _Turn:
    """The turn that a row follows, if its parent is not in the log."""
    # Real logs name parents that they never wrote. Only a null parent starts a chain.
    if latest and (row.parent_uuid is not None or row.subtype in BOUNDARIES):
        return latest
    # Version 1.0 gives subagents no id, so the first row of each stands for one.
    return _Turn(row.agent_id or ((row.uuid or "sidechain") if row.is_sidechain else None), Interval())


@lru_cache(maxsize=64)  # requests share the dictionary
def _settings(is_fast: bool | None, effort: str) -> Json:
    settings: Json = {} if is_fast is None else {"fast_mode": is_fast or None}
    return settings | {"effort": label(effort)} if effort else settings


def _with_later_row(response: Snapshot, usage: Json, written_us: int) -> Snapshot:
    """Early rows of a response hold a placeholder for its output."""
    counts = response.usage
    if (count(usage.get("output_tokens")) or 0) > (counts.output_tokens or 0):
        counts = anthropic_usage(usage)
    elapsed = duration_ms(response.time_us, written_us) or response.duration_ms
    return msgspec.structs.replace(response, usage=counts, duration_ms=elapsed)


def _with_reply(response: Snapshot, message: Json) -> Snapshot:
    reply = read_reply([message])
    return msgspec.structs.replace(
        response,
        usage=reply.usage if reply.steps else response.usage,
        summed=response.summed or reply.summed,
        steps=reply.steps or response.steps,
        advisor_steps=reply.advisor_steps or response.advisor_steps,
        reported_cost_usd=reply.reported_cost_usd,  # through OpenRouter
        diagnosis=reply.diagnosis or response.diagnosis,
        hints=tuple(dict.fromkeys(response.hints + reply.hints)),
        compacted=response.compacted or bool(reply.compaction_level),
        compaction_level=response.compaction_level or reply.compaction_level,
    )
