"""Codex rollouts: the items of a thread in order, with a token count after each response."""

from typing import Any

import msgspec

from cacheblame.files.logs.codex_lineage import Lineage
from cacheblame.files.logs.codex_rows import Counts, Output, Payload, Row, Tokens
from cacheblame.files.logs.common import Interval, duration_ms, log_tags
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.jsontext import parse_as
from cacheblame.parsing.times import parse_time
from cacheblame.parsing.values import count, label
from cacheblame.providers.usage import inclusive_usage

_ROW = msgspec.json.Decoder(Row, strict=False)


class _Thread:
    def __init__(self, meta: Payload, time_us: int) -> None:
        spawner = _spawner(meta)
        self.id = meta.id or ""
        self.lineage = Lineage(self.id, meta.forked_from_id or spawner, time_us)
        is_subagent = isinstance(meta.source, dict) and "subagent" in meta.source
        self._agent = self.id if is_subagent else None
        self.conversation = (is_subagent and (spawner or meta.parent_thread_id)) or self.id
        self._release = meta.cli_version
        self._turn = self._model = ""
        self._seller = meta.model_provider or ""
        self._settings: dict[str, Any] = {}
        self._scope: dict[str, Any] = {}
        self._window: int | None = None
        self._record: Payload | None = None  # the latest `token_usage_record`, until a token count repeats it
        self._compaction_tokens: Tokens | None = None
        self._tools: dict[str | None, str] = {}  # names, by call id
        self._since = Interval()
        self._answering: Interval | None = None  # what led to the response that is being written
        self._answered_us = 0
        self._totals: Tokens | None = None
        self._previous: Snapshot | None = None
        self._latest_name = ""  # of a replayed request too, since a fork continues that

    def read(self, kind: str, payload: Payload, time_us: int) -> Snapshot | None:
        if payload.turn_id and (kind == "turn_context" or payload.type == "task_started"):
            self._turn = payload.turn_id
            self.lineage.see_turn(payload.turn_id)
        if self.lineage.replaying:
            self.lineage.see_row(time_us)
        if kind == "response_item":
            self._read_item(payload, time_us)
        elif kind == "event_msg":
            if payload.type == "token_count" and payload.info:
                return self._read_counts(payload.info, time_us)
            self._read_event(payload)
        elif kind == "turn_context":
            self._read_context(payload, time_us)
        elif kind == "compacted":
            return self._read_compaction(payload, time_us)
        elif kind == "token_usage_record":
            self._record = payload
        elif kind == "session_meta" and payload.id == self.id:
            self._release = payload.cli_version or self._release
            self._since.state("version_change", payload.cli_version)
        return None

    def _read_item(self, item: Payload, time_us: int) -> None:
        if item.type.endswith("_output"):
            self._since.prompt(time_us)
            if item.type.endswith("_call_output"):
                output = item.output.content if isinstance(item.output, Output) else item.output
                self._since.add_result(item.call_id, self._tools.pop(item.call_id, None), output)
        elif item.role in ("user", "developer", "system"):
            self._since.prompt(time_us)
        elif item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call"):
            # Results can be written before the count of the response that asked for them. They are the next one's.
            if self._answering is None:
                self._answering, self._since = self._since, self._since.following()
            self._answered_us = time_us
            if item.name:
                self._tools[item.call_id] = item.name

    def _read_event(self, event: Payload) -> None:
        if event.type == "task_started":
            if self._answering:  # interrupted before it was counted
                self._answering.results += self._since.results
                self._answering.hints += self._since.hints
                self._since, self._answering = self._answering, None
            self._since.hint("user_turn")
            self._since.state("plan_mode", event.collaboration_mode_kind)
        elif event.type == "thread_rolled_back":
            self._since.hint("rewind")
        elif event.type == "turn_aborted":
            self._since.hint("interrupted")
        elif event.type in ("error", "stream_error"):
            self._since.hint("api_error")
        elif settings := event.thread_settings:
            self._seller = settings.model_provider_id or self._seller
            self._scope = {"service_tier": settings.service_tier or "default"}  # "priority" is its fast mode

    def _read_context(self, context: Payload, time_us: int) -> None:
        self._model = context.model or self._model
        self._settings = {"effort": label(context.effort)} if isinstance(context.effort, str) else {}
        self._since.prompt(time_us)
        self._since.state("date_change", context.current_date)
        self._since.state("permission_mode", (context.approval_policy, context.sandbox_policy))
        self._since.state("output_style", context.personality)

    def _read_compaction(self, compacted: Payload, time_us: int) -> Snapshot | None:
        """The call that compacts a thread on the server is billed, but has a usage record and no token count."""
        record, self._record, call = self._record, None, None
        if record and record.usage and record.response_id and record.response_id == compacted.compaction_response_id:
            self._compaction_tokens = record.usage
            call = self._request(record.response_id, record.usage, time_us)
        self._since.compaction = "autocompact"
        self._since.prompt(time_us)
        return call

    def _read_counts(self, counts: Counts, time_us: int) -> Snapshot | None:
        totals, tokens = counts.total_token_usage, counts.last_token_usage
        if totals and not tokens:
            tokens = totals.since(self._totals or Tokens())
        repeated, self._totals = totals is not None and totals == self._totals, totals
        if repeated or not tokens or not tokens.input_tokens or tokens == self._compaction_tokens:
            return None
        record, self._record, self._window = self._record, None, counts.model_context_window
        # A token count has no response id. A turn's id and the running totals are the same in every copy and replay.
        thread = self.lineage.parent if self.lineage.replaying else self.id
        name = f"codex-{fingerprint((self._turn if len(self._turn) == 36 else thread, totals or time_us, tokens)):016x}"
        return self._request(name, tokens, time_us, record.response_id if record and record.usage == tokens else None)

    def _request(self, name: str, tokens: Tokens, time_us: int, response_id: str | None = None) -> Snapshot | None:
        since, answered_us = self._answering, self._answered_us
        if since is None:
            since, answered_us, self._since = self._since, time_us, self._since.following()
        self._answering = None
        parent_id, self._latest_name = self._latest_name, name
        if self.lineage.replaying:
            return None
        start_us = since.start_us(answered_us, self._previous)
        self._previous = Snapshot(
            id=name,
            provider_request_id=response_id or "",
            time_us=start_us,
            duration_ms=duration_ms(start_us, answered_us),
            usage=inclusive_usage(*map(count, msgspec.structs.astuple(tokens))),
            tags=log_tags("codex", self.conversation, self._agent, self._release),
            api="openai-responses",
            model=self._model,
            seller=self._seller,
            context_window=self._window,
            settings=self._settings,
            scope=self._scope,
            messages=since.messages(),
            partial=True,
            parent_id=parent_id,
            hints=since.hints,
            compacted=bool(since.compaction),
            compaction_level=since.compaction,
        )
        return self._previous


class CodexReader:
    def __init__(self, default_time_us: int) -> None:
        self._time_us = default_time_us
        self._thread = _Thread(Payload(), default_time_us)  # for a log that has lost its head
        self._new: list[Snapshot] = []
        self.directories: dict[str, str] = {}  # in which each thread started

    def read(self, text: bytes) -> bool:
        row = parse_as(_ROW, text)
        if not (payload := row.payload):
            return False
        if row.timestamp is not None:
            self._time_us = parse_time(row.timestamp)
        if row.type == "session_meta" and payload.id != self._thread.id:
            lineage = self._thread.lineage
            if lineage.replaying and payload.id in lineage.ancestors:
                lineage.ancestors.add(payload.forked_from_id or _spawner(payload))
            else:
                self._thread = _Thread(payload, self._time_us)
                if isinstance(payload.cwd, str):
                    self.directories[label(self._thread.conversation)] = payload.cwd
        if snapshot := self._thread.read(row.type, payload, self._time_us):
            self._new.append(snapshot)
        return True

    def drain(self) -> list[Snapshot]:
        new, self._new = self._new, []
        return new


def _spawner(meta: Payload) -> str | None:
    match meta.source:
        case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}:
            return parent
    return None
