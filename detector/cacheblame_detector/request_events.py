"""Budget events as reports list them: each once, with its request and the incident that it caused."""

import msgspec

from cacheblame.model.events import EventKind
from cacheblame.model.snapshot import CompactionLevel, Snapshot
from cacheblame_detector.results import Verdict, time_of


class RequestEvent(msgspec.Struct, frozen=True, kw_only=True):
    """A budget event, with the request in which it was seen."""

    request_id: str
    time: str | None
    kind: EventKind
    tool: str | None
    location: str | None
    size: int | None
    limit: int | None
    level: CompactionLevel | None
    incident_id: str | None  # of the finding that it caused


class RequestEvents:
    """Gathers them in memory, from verdicts that are added in order of position."""

    def __init__(self) -> None:
        self.events: list[RequestEvent] = []
        self._identities: set[tuple[str, int]] = set()

    def add(self, request: Snapshot, verdict: Verdict) -> None:
        finding = verdict.finding
        for event in verdict.events:
            fields = msgspec.structs.asdict(event)
            identity = (request.project, fields.pop("identity"))
            if not event.identity or identity not in self._identities:
                self._identities.add(identity)
                caused = finding.incident_id if finding and event_causes(event.kind, finding.cause) else None
                self.events.append(
                    RequestEvent(request_id=request.id, time=time_of(request), incident_id=caused, **fields)
                )


def event_causes(kind: str, cause: str) -> bool:
    """Whether a budget event is behind a finding on the same request."""
    if kind == "compaction":
        return cause == "compacted"
    return kind == "tool_result_rewritten" and cause in ("messages_changed", "compacted")
