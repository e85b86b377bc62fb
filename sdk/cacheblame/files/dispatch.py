"""Hands each row to the reader of its format, so that one file can hold several."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from cacheblame.files.logs.claude_code import ClaudeCodeReader
from cacheblame.files.logs.codex import CodexReader
from cacheblame.files.logs.common import LogReader
from cacheblame.files.logs.pi import PiReader
from cacheblame.files.otlp import LOG_FIELDS, SPAN_FIELDS, OtlpReader
from cacheblame.files.recordings.call import RecordingFile
from cacheblame.files.recordings.reading import cassette_entries, read_cassette, read_recording
from cacheblame.files.unread_formats import unread_row
from cacheblame.model.content import Content
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.batch_order import BatchOrder
from cacheblame.parsing.chains import Chains
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import read_exchange
from cacheblame.parsing.jsontext import parse, parse_as
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.values import dig, mapping, mappings, parse_field

Fields = dict[str, msgspec.Raw]
Results = Iterable[Snapshot | ValueError]  # the requests in a row, and an error for each that cannot be read

_FIELDS = msgspec.json.Decoder(Fields)
_CLAUDE_CODE_FIELDS = {"sessionId", "parentUuid", "leafUuid", "messageId"}
_CLAUDE_CODE_MESSAGES = ("user", "assistant")
_CODEX_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "compacted")
_RECORDING_FIELDS = {"log", "startedDateTime", "interactions", "http_interactions", "entries"}
_shared_chains = cache(Chains)  # files repeat each other's tools and prompts, which are then parsed and kept once


class RowReader:
    """Reads the rows of one file, in order."""

    def __init__(self, content: Content, folder: Path, default_time_us: int) -> None:
        self.recognised = False
        self.unread_format: str | None = None  # what to tell the user, if a row is of a format that is not read
        self.log: LogReader | None = None  # the reader that took the latest row of an agent's log
        self._content = content
        self._file = RecordingFile(folder, default_time_us)
        self._exchanges = Reader(content, _shared_chains(content))
        self._claude_code = ClaudeCodeReader(default_time_us)
        self._codex = CodexReader(default_time_us)
        self._pi = PiReader(default_time_us)
        self._otlp: OtlpReader | None = None
        self._order = BatchOrder()
        self._untimed_capture = 0

    def read(self, text: bytes, default_time_us: int) -> Results:
        """The requests of logs and spans come from `drain` instead. Raises `ValueError`."""
        try:
            if self.log and self.log.read(text):
                return ()
        except msgspec.ValidationError:
            pass  # it may be a row of another kind, with other things under the same names
        fields = parse_as(_FIELDS, text)
        names = fields.keys()
        if len(names & {"url", "request", "response"}) > 1 and ("url" in names or "startedDateTime" not in names):
            return self._read_exchange(text, fields, default_time_us)
        if names & (SPAN_FIELDS | LOG_FIELDS):
            self.recognised, self._otlp = True, self._otlp or OtlpReader(self._content)
            return self._otlp.read(text, has_spans=bool(names & SPAN_FIELDS))
        if self._read_log_row(text, fields):
            return ()
        if _is_plain_snapshot(fields):
            return self._read_plain(text, fields, default_time_us)
        if names & _RECORDING_FIELDS and (calls := self.read_recording([parse_field(text, "")])):
            return calls
        if not self._is_of_unread_format(fields) and "type" not in names:
            raise ValueError("not an exchange (with `url` and `request`), a snapshot (with `usage`) or a row of a log")
        return ()

    def read_recording(self, documents: list[Any]) -> Results | None:
        """Reads a HAR file, one of its entries or a cassette. None if the documents are none of these."""
        first = mapping(next(iter(documents), None))
        if isinstance(entries := [first] if "startedDateTime" in first else dig(first, "log", "entries"), list):
            self.recognised = True
            return read_recording(mappings(entries), self._exchanges, self._file)
        if (entries := cassette_entries(documents)) is not None:
            self.recognised = True
            return read_cassette(entries, self._exchanges, self._file)
        return None

    def drain(self) -> list[Snapshot]:
        readers = (self._claude_code, self._codex, self._pi, self._otlp)
        return [snapshot for reader in readers if reader for snapshot in reader.drain()]

    @property
    def directories(self) -> dict[str, str]:
        return self._claude_code.directories | self._codex.directories | self._pi.directories

    def _read_exchange(self, text: bytes, fields: Fields, default_time_us: int) -> Results:
        self.recognised = True
        capture = 0 if _is_timed(fields) else self._name_capture(text)
        snapshot = self._exchanges.read(read_exchange(text, untimed_capture=capture, default_time_us=default_time_us))
        return [self._order.place_untimed(snapshot) if capture else snapshot] if snapshot else ()

    def _read_plain(self, text: bytes, fields: Fields, default_time_us: int) -> Results:
        capture = 0 if _is_timed(fields) else self._name_capture(text)
        try:
            snapshot = read_plain(text, self._content, default_time_us=default_time_us, untimed_capture=capture)
        except UnreadableError:
            if self._is_of_unread_format(fields):  # other tools' rows have a `usage` too
                return ()
            self.recognised = True
            raise
        self.recognised = True
        return [self._order.place_untimed(snapshot) if capture else self._order.place_plain(snapshot)]

    def _read_log_row(self, text: bytes, fields: Fields) -> bool:
        """Reads the row if it is of a coding agent's log, whose reader is then the first to try the next rows."""
        kind = parse(fields["type"]) if "type" in fields else None
        if kind in _CODEX_TYPES and "payload" in fields:
            self._read_log(self._codex, text)
        elif kind in _CLAUDE_CODE_MESSAGES and "message" in fields:
            self._read_log(self._claude_code, text)
        elif (kind == "session" and "cwd" in fields) or (kind == "message" and "message" in fields):
            self._read_log(self._pi, text)
        elif kind and fields.keys() & _CLAUDE_CODE_FIELDS and not unread_row(fields):
            with suppress(msgspec.ValidationError):  # bookkeeping, whose shape changes from version to version
                self._read_log(self._claude_code, text)
        else:
            return False
        return True

    def _read_log(self, log: LogReader, text: bytes) -> None:
        self.recognised, self.log = True, log
        log.read(text)

    def _is_of_unread_format(self, fields: Fields) -> bool:
        advice = unread_row(fields)
        self.unread_format = self.unread_format or advice
        return bool(advice)

    def _name_capture(self, text: bytes) -> int:
        # Of all that a file has, only its first row stays the same when it grows, moves or is saved another way.
        self._untimed_capture = self._untimed_capture or fingerprint(parse(text))
        return self._untimed_capture


def _is_timed(fields: Fields) -> bool:
    return "time" in fields and parse(fields["time"]) not in (None, "")


def _is_plain_snapshot(fields: Fields) -> bool:
    # A provider's response has `usage` too, under other names. It says what it is in `type` or `object`.
    if "usage" in fields:
        return bool(fields.keys() & {"dimensions", "tags", "time"}) or not fields.keys() & {"type", "object"}
    return "dimensions" in fields and bool(fields.keys() & {"id", "tags", "time"})
