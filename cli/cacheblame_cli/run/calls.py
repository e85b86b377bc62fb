"""Takes in a running program's records, for a collector, a capture file and the report."""

import threading
from collections import deque
from typing import BinaryIO

from cacheblame.capture.records import Call, Record
from cacheblame.capture.release import with_release
from cacheblame.client import client
from cacheblame.model.content import CONTENT_LEVELS, Content
from cacheblame.model.snapshot import Snapshot
from cacheblame.options import Options
from cacheblame.parsing.exchange_record import encode_exchange
from cacheblame.parsing.reader import Reader
from cacheblame.transport.outcomes import log
from cacheblame.transport.reading import read_call
from cacheblame.transport.spool import take_records

MAX_REPORTED = 100_000  # a program may run for days, so the report keeps only this many of its latest calls
_POLL_SECONDS = 0.1


class CallIntake:
    """Empties the spool in the background for the length of a `with` block, and once more at its end."""

    def __init__(self, spool: str, options: Options, program: str, *, reports: bool, capture: BinaryIO | None) -> None:
        self._spool, self._options, self._program = spool, options, program
        self._reports, self._capture = reports, capture
        self._reader = Reader("all")
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._take_until_ended, daemon=True)
        self.snapshots: deque[Snapshot] = deque(maxlen=MAX_REPORTED if reports else 0)
        self.calls = 0

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def _take_until_ended(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._ended.wait(_POLL_SECONDS)
            with client.capture_internal_errors:
                for content, record in take_records(self._spool):
                    with client.capture_internal_errors:
                        self._take(content, record)

    def _take(self, content: Content, record: Record) -> None:
        if isinstance(record, Call):
            self.calls += record.duration_ms is not None  # an open stream comes again when it ends
            self._name_source(record)
            if self._reports or self._capture:
                self._keep(record)
        stricter = min(content, self._options.content, key=CONTENT_LEVELS.index)
        client.submit(self._options._replace(content=stricter), record)

    def _name_source(self, call: Call) -> None:
        names_itself = any(name.startswith("x-claude-code-") for name in call.request_headers)
        if source := self._options.tags.get("source"):
            call.tags["source"] = source
        elif not (call.tags.get("source") or names_itself):
            call.tags["source"] = self._program
        if not names_itself:  # Claude Code works on a checkout, but is not built from it
            call.tags = with_release(call.tags)

    def _keep(self, call: Call) -> None:
        if not (snapshot := read_call(self._reader, call, client.outcomes.count)):
            return
        self.snapshots.append(snapshot)
        if self._capture:
            try:
                self._capture.write(encode_exchange(call.exchange()) + b"\n")
            except OSError as error:
                log.warning("cacheblame stops writing the capture: %s", error.strerror)
                self._capture = None
