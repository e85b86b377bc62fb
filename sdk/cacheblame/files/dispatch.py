"""Handing each row to the reader of its format, so that one file can hold several."""

from contextlib import suppress

import msgspec

from cacheblame.files.claude_code import ClaudeCodeReader
from cacheblame.files.codex import CodexReader
from cacheblame.files.logs import LogReader
from cacheblame.model.content import Content
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.exchange_record import read_exchange
from cacheblame.parsing.jsontext import parse, parse_as
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_CLAUDE_CODE_FIELDS = {"sessionId", "parentUuid", "leafUuid", "messageId"}
_CLAUDE_CODE_MESSAGES = ("user", "assistant")
_CODEX_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "compacted")


class RowReader:
    """Reads the rows of one file, in order."""

    def __init__(self, content: Content, default_time_us: int) -> None:
        self.recognised = False
        self._content = content
        self._exchanges = Reader(content)
        self._claude_code = ClaudeCodeReader(default_time_us)
        self._codex = CodexReader(default_time_us)
        self._log: LogReader | None = None
        self._untimed_capture = 0

    def read(self, text: bytes, default_time_us: int) -> Snapshot | None:
        """The request, if the row is one by itself; those of logs come from `drain`. Raises `ValueError`."""
        try:
            if self._log and self._log.read(text):
                return None
        except msgspec.ValidationError:
            pass  # it may be a row of another kind, with other things under the same names
        fields = parse_as(_FIELDS, text)
        kind = parse(fields["type"]) if "type" in fields else None
        if len(fields.keys() & {"url", "request", "response"}) > 1:
            self.recognised = True
            capture = 0 if _is_timed(fields) else self._name_capture(text)
            return self._exchanges.read(read_exchange(text, untimed_capture=capture, default_time_us=default_time_us))
        if kind in _CODEX_TYPES and "payload" in fields:
            self._read_log(self._codex, text)
        elif kind in _CLAUDE_CODE_MESSAGES and "message" in fields:
            self._read_log(self._claude_code, text)
        elif kind and fields.keys() & _CLAUDE_CODE_FIELDS:
            with suppress(msgspec.ValidationError):  # bookkeeping, whose shape changes from version to version
                self._read_log(self._claude_code, text)
        elif _is_plain_snapshot(fields):
            self.recognised = True
            snapshot = read_plain(text, self._content, default_time_us=default_time_us)
            if _is_timed(fields):
                return snapshot
            return msgspec.structs.replace(snapshot, untimed_capture=self._name_capture(text))
        elif kind is None:
            raise ValueError("not an exchange (with `url` and `request`), a snapshot (with `usage`) or a row of a log")
        return None

    def drain(self) -> list[Snapshot]:
        return self._claude_code.drain() + self._codex.drain()

    @property
    def directories(self) -> dict[str, str]:
        return self._claude_code.directories | self._codex.directories

    def _read_log(self, log: LogReader, text: bytes) -> None:
        self.recognised, self._log = True, log
        log.read(text)

    def _name_capture(self, text: bytes) -> int:
        # Of all that a file has, only its first row stays the same when it grows, moves or is saved another way.
        self._untimed_capture = self._untimed_capture or fingerprint(parse(text))
        return self._untimed_capture


def _is_timed(fields: dict[str, msgspec.Raw]) -> bool:
    return "time" in fields and parse(fields["time"]) not in (None, "")


def _is_plain_snapshot(fields: dict[str, msgspec.Raw]) -> bool:
    # A provider's response has `usage` too, under other names. It says what it is in `type` or `object`.
    if "usage" in fields:
        return bool(fields.keys() & {"dimensions", "tags", "time"}) or not fields.keys() & {"type", "object"}
    return "dimensions" in fields and bool(fields.keys() & {"id", "tags", "time"})
