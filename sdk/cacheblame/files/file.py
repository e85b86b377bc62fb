"""Reading one file, and later what has been added to it."""

import gzip
import zlib
from collections.abc import Callable, Iterable
from io import BufferedReader, FileIO
from os import fstat
from pathlib import Path

import msgspec

from cacheblame.files.dispatch import RowReader
from cacheblame.files.reading import CUT_OFF, UNKNOWN_FORMAT, Problem, Reading
from cacheblame.files.rows import Row, RowCutter
from cacheblame.model.content import Content

MAX_ROW_BYTES = 256 * 2**20
_ROWS_TO_RECOGNISE = 1_000  # a file with no known row among so many is something else
_LINES_TO_REPORT = 128


class FileReader:
    def __init__(self, path: Path, content: Content) -> None:
        self._path = path
        self._content = content
        self._reading = Reading(path)
        self._rows = RowReader(content, 0)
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
            return Reading(self._path, problems=[Problem(self._path, None, error.strerror or str(error))])
        reading.recognised, reading.directories = self._rows.recognised, self._rows.directories
        reading.snapshots += self._rows.drain()
        if self._row_count and not reading.recognised and all(problem.line for problem in reading.problems):
            reading.problems = [Problem(self._path, None, UNKNOWN_FORMAT)]
        return reading

    def _read_file(self, file: "BufferedReader[FileIO]", report: Callable[[int], None]) -> None:
        self._modified_us = max(fstat(file.fileno()).st_mtime_ns // 1000, 0)
        if not self._seek_bookmark(file):
            self._rows = RowReader(self._content, self._modified_us)
            self._line_count = self._row_count = 0
        advance = (lambda: report(file.tell())) if file.seekable() else (lambda: None)
        if self._line_count or not file.peek(2).startswith(b"\x1f\x8b"):
            last_line = self._read_lines(file.readline, advance)
            if last_line and file.seekable():
                self._bookmark = (file.tell(), last_line[-1024:])
            return
        try:
            self._read_lines(gzip.GzipFile(fileobj=file).readline, advance)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self._complain(None, f"the gzip data is damaged or cut off after line {self._line_count}: {error}")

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
        cutter, last_line = RowCutter(), b""
        while line := readline(MAX_ROW_BYTES + 1):
            number = self._line_count = self._line_count + 1
            if len(line) + cutter.open_size > MAX_ROW_BYTES:
                self._complain(None, f"not read from line {number} on: it is over {MAX_ROW_BYTES >> 20} MiB")
                return b""
            if not cutter.open_size and line.startswith(b'{"') and line.endswith((b"}\n", b"}\r\n")):
                self._read_row(number, line, uncut=True)
            else:
                self._read_rows(cutter.feed(number, line))
            if not number % _LINES_TO_REPORT:
                advance()
                if self._is_hopeless():
                    return b""
            last_line = line
        for number, _ in cutter.close():
            self._complain(number, CUT_OFF)
            return b""
        return last_line if last_line.endswith(b"\n") else b""

    def _read_rows(self, rows: Iterable[Row]) -> None:
        for number, text in rows:
            if self._is_hopeless():
                return
            self._read_row(number, text, uncut=False)

    def _read_row(self, number: int, text: bytes, *, uncut: bool) -> None:
        try:
            snapshot = self._rows.read(text, self._modified_us + self._row_count)
        except ValueError as error:
            if uncut and isinstance(error, msgspec.DecodeError):  # most often two rows on one line
                cutter = RowCutter()
                self._read_rows([*cutter.feed(number, text), *cutter.close()])
                return
            self._complain(number, str(error))
        else:
            if snapshot:
                self._reading.snapshots.append(snapshot)
                self._reading.lines[snapshot.id] = number
        self._row_count += 1

    def _is_hopeless(self) -> bool:
        return self._row_count >= _ROWS_TO_RECOGNISE and not self._rows.recognised

    def _complain(self, line: int | None, reason: str) -> None:
        self._reading.problems.append(Problem(self._path, line, reason))
