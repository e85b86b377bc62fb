"""Where each finding came from: its session, the repository that the agent ran in, and the file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from cacheblame.files import Reading
from cacheblame_detector.results import Finding


class FindingOrigin(NamedTuple):
    session: str | None = None
    repository: str | None = None  # the agent's working directory
    file: str | None = None
    line: int | None = None  # where a request is one row


class FindingOrigins:
    def __init__(self, readings: Sequence[Reading], findings: Iterable[Finding]) -> None:
        self.repositories = {session: path for reading in readings for session, path in reading.directories.items()}
        wanted = {finding.request_id for finding in findings}
        self._by_request: dict[str, FindingOrigin] = {}
        for reading in reversed(readings):  # a request that is in several files is placed in the first
            for snapshot in reading.snapshots:
                if snapshot.id in wanted:
                    session, line = snapshot.tags.get("conversation"), reading.lines.get(snapshot.id)
                    repository = self.repositories.get(session or "")
                    self._by_request[snapshot.id] = FindingOrigin(session, repository, _text(str(reading.path)), line)

    def of(self, finding: Finding) -> FindingOrigin:
        return self._by_request.get(finding.request_id, FindingOrigin())

    def record(self, finding: Finding) -> dict[str, object]:
        """A finding as `--json` prints it."""
        return {**msgspec.to_builtins(finding.without_diff_parts()), **self.of(finding)._asdict()}


def _text(path: str) -> str:
    """A file's name need not be valid Unicode, as JSON must be."""
    return path.encode(errors="backslashreplace").decode()
