"""Reading one file, and later what has been added to it."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from io import BufferedReader, FileIO
from os import fstat
from pathlib import Path

import msgspec

from cacheblame.files.compression import DAMAGED, decompressed
from cacheblame.files.dispatch import Results, RowReader
from cacheblame.files.reading import CUT_OFF, UNKNOWN_FORMAT, Problem, Reading
from cacheblame.files.rows import Row, RowCutter
from cacheblame.files.unread_formats import unread_start
from cacheblame.model.content import Content

MAX_ROW_BYTES = 256 * 2**20
_ROWS_TO_RECOGNISE = 1_000  # a file with no known row among so many is something else
_LINES_TO_REPORT = 128
_PEEKED_BYTES = 4_096
_YAML_CASSETTE = re.compile(rb"^(?:\xef\xbb\xbf)?(?:interactions|http_interactions|when):", re.MULTILINE)


class FileReader:
    def __init__(self, path: Path, content: Content) -> None:
        self._path = path
        self._content = content
        self._reading = Reading(path)
        self._rows = RowReader(content, path.parent, 0)
        self._modified_us = self._line_count = self._row_count = 0
        self._bookmark: tuple[int, bytes] | None = None  # the offset reached, and what stands before it

    def read(self, report: Callable[[int], None] = lambda offset: None) -> Reading:
        """Reads on from the last call if it can, else from the start. What it cannot read becomes a problem."""
        reading = self._reading = Reading(self._path)
        try:
            with BufferedReader(FileIO(self._path), 2**17) as file:
                self._read_file(file, report)
        except OSError as error:
            self._bookmark = None
            return Reading(self._path, problems=[Problem.of(self._path, error)])
        reading.recognised, reading.directories = self._rows.recognised, self._rows.directories
        reading.snapshots += self._rows.drain()
        if self._row_count and not reading.recognised and not any(map(self._says_more_than_unknown, reading.problems)):
            reading.problems = [Problem(self._path, None, self._rows.unread_format or UNKNOWN_FORMAT)]
        elif self._rows.unread_format:
            self._complain(None, self._rows.unread_format)
        return reading

    def _says_more_than_unknown(self, problem: Problem) -> bool:
        """A problem of the whole file does, and so does a fault inside a file that is one JSON object, such as HAR."""
        is_syntax = problem.reason.startswith("JSON is malformed") and not problem.reason.endswith("(byte 0)")
        return problem.line is None or (is_syntax and self._row_count == 1)

    def _read_file(self, file: "BufferedReader[FileIO]", report: Callable[[int], None]) -> None:
        self._modified_us = max(fstat(file.fileno()).st_mtime_ns // 1000, 0)
        if not self._seek_bookmark(file):
            self._rows = RowReader(self._content, self._path.parent, self._modified_us)
            self._line_count = self._row_count = 0
        advance = (lambda: report(file.tell())) if file.seekable() else (lambda: None)
        stream = file if self._line_count else decompressed(file)
        try:
            start = b"" if self._line_count else stream.peek(_PEEKED_BYTES)[:_PEEKED_BYTES]
            if advice := unread_start(start):
                self._complain(None, advice)
            elif _YAML_CASSETTE.search(start):
                self._read_yaml(stream.read(MAX_ROW_BYTES + 1))
            elif (last_line := self._read_lines(stream.readline, advance)) and stream is file and file.seekable():
                self._bookmark = (file.tell(), last_line[-1024:])
        except DAMAGED as error:
            self._complain(None, f"the compressed data is damaged or cut off after line {self._line_count}: {error}")

    def _read_yaml(self, data: bytes) -> None:
        from cacheblame.files.recordings.yaml_documents import (
            load_documents,  # few runs need it, and it is slow to import
        )

        self._row_count = 1
        try:
            if len(data) > MAX_ROW_BYTES:
                raise ValueError(f"not read: it is over {MAX_ROW_BYTES >> 20} MiB")
            self._keep(None, self._rows.read_recording(load_documents(data)) or ())
        except ValueError as error:
            self._complain(None, str(error))

    def _seek_bookmark(self, file: "BufferedReader[FileIO]") -> bool:
        bookmark, self._bookmark = self._bookmark, None
        if bookmark:
            offset, tail = bookmark
            file.seek(offset - len(tail))
            if file.read(len(tail)) == tail:
                return True
            file.seek(0)
        return False

    def _read_lines(self, readline: Callable[[int], bytes], advance: Callable[[], None]) -> bytes:
        """Returns the last line, if more rows can follow it."""
        cutter, line, rows = RowCutter(), b"", self._rows
        for number, line in enumerate(iter(partial(readline, MAX_ROW_BYTES + 1), b""), self._line_count + 1):
            self._line_count = number
            if len(line) + cutter.open_size > MAX_ROW_BYTES:
                self._complain(None, f"not read from line {number} on: it is over {MAX_ROW_BYTES >> 20} MiB")
                return b""
            if not number % _LINES_TO_REPORT:
                advance()
                if self._is_hopeless():
                    return b""
            try:
                if rows.log and not cutter.open_size and rows.log.read(line):  # nearly every line of an agent's log
                    self._row_count += 1
                    continue
            except ValueError:
                pass  # the longer way below mends the row, or reports it
            if not cutter.open_size and line.startswith(b'{"') and line.endswith((b"}\n", b"}\r\n")):
                self._read_row(number, line, uncut=True)
            else:
                self._read_rows(cutter.feed(number, line))
        for number, _ in cutter.close():
            self._complain(number, CUT_OFF)
            return b""
        return line if line.endswith(b"\n") else b""

    def _read_rows(self, rows: Iterable[Row]) -> None:
        for number, text in rows:
            if self._is_hopeless():
                return
            self._read_row(number, text, uncut=False)

    def _read_row(self, number: int, text: bytes, *, uncut: bool) -> None:
        try:
            if results := self._rows.read(text, self._modified_us + self._row_count):
                self._keep(number, results)
        except ValueError as error:
            if uncut and isinstance(error, msgspec.DecodeError):  # most often two rows on one line
                cutter = RowCutter()
                self._read_rows([*cutter.feed(number, text), *cutter.close()])
                return
            self._complain(number, str(error))
        self._row_count += 1

    def _keep(self, line: int | None, results: Results) -> None:
        for result in results:
            if isinstance(result, ValueError):
                self._complain(line, str(result))
                continue
            self._reading.snapshots.append(result)
            if line:
                self._reading.lines[result.id] = line

    def _is_hopeless(self) -> bool:
        return self._row_count >= _ROWS_TO_RECOGNISE and not self._rows.recognised

    def _complain(self, line: int | None, reason: str) -> None:
        self._reading.problems.append(Problem(self._path, line, reason))
