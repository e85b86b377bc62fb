"""Sending what was read from files to a collector."""

import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from cacheblame.files import Problem, Reading
from cacheblame.files.follow import Follower
from cacheblame.model.content import Content
from cacheblame.model.snapshot import Snapshot
from cacheblame.transport.uploader import BATCH_RECORDS, Uploader
from cacheblame_cli.files.inputs import print_problems, with_problems_printed
from cacheblame_cli.terminal import open_console, printable
from cacheblame_detector.formatting import counted

_POLL_SECONDS = 0.5
_LONGEST_POLL_SECONDS = 2


class ImportResult(msgspec.Struct):
    """What `import --json` prints."""

    files: int = 0
    accepted: int = 0  # new, or more complete than the record that the collector had
    duplicates: int = 0
    rejected: int = 0
    problems: int = 0  # rows and files that could not be read

    def describe(self, url: str) -> str:
        counts = [f"{counted(self.accepted, 'request')} accepted", f"{self.duplicates:,} already there"]
        counts += [f"{self.rejected:,} rejected"] * bool(self.rejected)
        counts += [f"{counted(self.problems, 'problem')} in reading"] * bool(self.problems)
        return f"Sent {counted(self.files, 'file')} to {printable(url)}: {', '.join(counts)}."


class Importer:
    def __init__(self, uploader: Uploader, project: str | None, *, override_project: bool) -> None:
        self.result = ImportResult()
        self._uploader = uploader
        self._project = {"project": project} if project else {}
        self._override_project = override_project
        self._files: set[Path] = set()
        self._console = open_console(stderr=True)
        self._warned_of_content = False

    def send(self, readings: Sequence[Reading]) -> None:
        # In order of time, so that the collector need not judge a request again when an earlier one arrives.
        found = sorted(
            ((each, reading) for reading in readings for each in reading.snapshots), key=lambda pair: pair[0].time_us
        )
        receipt = self._uploader.send(self._as_imported(snapshot) for snapshot, _ in found)
        rejections = []
        for rejection in receipt.rejected:
            snapshot, reading = found[rejection.index]
            reason = f"the collector rejected {snapshot.id}: {rejection.field}: {rejection.reason}"
            rejections.append(Problem(reading.path, reading.lines.get(snapshot.id), reason))
        print_problems(self._console, rejections)
        if receipt.content and not self._warned_of_content:
            self._warned_of_content = True
            self._console.print(f"The collector stores no more text than `--content {receipt.content}`.")
        self._files.update(reading.path for reading in readings if reading.recognised)
        self.result.files = len(self._files)
        self.result.accepted += receipt.accepted
        self.result.duplicates += receipt.duplicates
        self.result.rejected += len(rejections)
        self.result.problems += sum(len(reading.problems) for reading in readings)

    def _as_imported(self, snapshot: Snapshot) -> Snapshot:
        tags = snapshot.tags | self._project if self._override_project else self._project | snapshot.tags
        return msgspec.structs.replace(snapshot, tags=tags, imported=True)


def in_batches(readings: Iterable[Reading]) -> Iterator[list[Reading]]:
    """Joins small files, since a POST for each would take longer than all the rest."""
    batch, requests = [], 0
    for reading in readings:
        batch.append(reading)
        requests += len(reading.snapshots)
        if requests >= BATCH_RECORDS:
            yield batch
            batch, requests = [], 0
    yield batch


def follow_inputs(paths: Iterable[Path], content: Content) -> Iterator[Reading]:
    console = open_console(stderr=True)
    console.print("Following. Press Ctrl-C to stop.")
    return with_problems_printed(console, _poll_until_stopped(Follower(paths, content)))


def _poll_until_stopped(follower: Follower) -> Iterator[Reading]:
    """Ends after SIGINT or SIGTERM, with all that was written until then. A second signal ends the process."""
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    while not stopping:
        started = time.monotonic()
        yield from follower.poll()
        # A large tree takes a while to search, and should not keep a core busy.
        time.sleep(min(_POLL_SECONDS + 4 * (time.monotonic() - started), _LONGEST_POLL_SECONDS))
    yield from follower.poll()
