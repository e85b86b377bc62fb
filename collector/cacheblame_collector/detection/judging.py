"""Runs the detector on stored requests. This only reads, so it needs no lock and can run in another process."""

import logging
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.outages import faults_logged
from cacheblame_collector.db.projects import Project, decode_limits, read_project
from cacheblame_collector.db.rows import IndexEntry, VerdictRow
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.history import Lookup, StoredHistory
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_collector.detection.judgments import Judged, Judgment, judgments_of
from cacheblame_collector.detection.verdicts import stored_verdicts
from cacheblame_detector.baseline.index_keys import IndexKeys, read_little
from cacheblame_detector.detector import Detector
from cacheblame_detector.results import Verdict

_STEP_SECONDS = 0.25  # bounds the memory of a step, and how long other projects wait for theirs
_FIRST_READ = 100  # requests. Later reads take as many as the time that is left seems to allow
_USUAL_DEPTH = 3  # nodes from the end of the messages that judging an ordinary next turn looks at
_DEPTH_OF_A_MISS = 7
_QUEUE = """FROM (SELECT time_us, tiebreak, (
    SELECT body_checksum FROM requests AS r
    WHERE r.project = :project AND r.time_us = p.time_us AND r.tiebreak = p.tiebreak
) AS body_checksum FROM pending AS p WHERE project = :project AND time_us BETWEEN {} AND {}
ORDER BY time_us, tiebreak LIMIT {}) AS queue"""
_JUDGED = "FROM verdicts WHERE project = :project AND time_us"
_NEAREST_JUDGED = f"SELECT (SELECT max(time_us) {_JUDGED} <= c0), (SELECT min(time_us) {_JUDGED} > c0)"
_NO_VERDICT = Verdict()

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """Asks for the first `size` waiting requests of a project between two times."""

    project: str
    first_us: int
    last_us: int
    size: int


class Step(NamedTuple):
    """The work of one step. It holds as it is if the project's `index_version` is still the same."""

    index_version: int
    done: list[IndexEntry]  # a request here that has no judgment keeps its verdict
    judgments: list[Judgment]
    unsettled: set[Position]  # other requests, whose verdicts these alter


def judge_task(store: Store, task: Task) -> Step:
    with store.read() as connection:
        loader = Loader(connection, task.project)
        [waiting] = loader.bulk.entries(IndexEntry, _QUEUE.format(task.first_us, task.last_us, task.size), [(0,)])
        if not waiting:
            return Step(0, [], [], set())
        project = read_project(connection, task.project)
        return judge_requests(connection, task.project, project, store.detector, sorted(waiting))


def judge_requests(
    connection: Connection, name: str, project: Project, detector: Detector, waiting: Sequence[IndexEntry]
) -> Step:
    """Judges from the start of a sorted list until the step's time is up."""
    run = _Run(Loader(connection, name, _USUAL_DEPTH), project, detector, waiting[-1].position)
    start, done, size = time.monotonic(), 0, _FIRST_READ
    while size and done < len(waiting):
        run.judge(waiting[done : done + size])
        done, elapsed = done + size, time.monotonic() - start
        size = min(max(int(done * (_STEP_SECONDS - elapsed) / elapsed), 0), 10 * done) if elapsed else done
    unsettled = run.unsettled().difference(entry.position for entry in waiting[:done])
    return Step(project.index_version, list(waiting[:done]), judgments_of(run.loader.bulk, run.judged), unsettled)


class _Run:
    """Judges requests in order of position, none of them after `last`."""

    def __init__(self, loader: Loader, project: Project, detector: Detector, last: Position) -> None:
        self.loader, self.judged = loader, list[Judged]()
        self._detector, self._pruned_until_us = detector, project.pruned_until_us
        self._limits: Limits = decode_limits(project.limits)
        # Asked around this step, so that old history, and traffic before one request from the future, are not all late.
        bulk = loader.bulk
        [(before_us, after_us)] = bulk.query(f"{_NEAREST_JUDGED} FROM ({bulk.given(int)}) AS given", [last])
        self._judged_until_us: int = -1 if before_us is None else before_us
        self._has_later = after_us is not None
        self._history = StoredHistory(loader, self._judged_until_us)
        self._late: list[Lookup] = []  # new index entries that have judged requests between them
        # Of the other new entries under each key, the one that a later verdict would read first.
        self._latest: dict[int, Position] = {}

    def judge(self, entries: Sequence[IndexEntry]) -> None:
        maybe_judged = [position for position, _ in entries if position.time_us <= self._judged_until_us]
        earlier = stored_verdicts(self.loader.bulk, maybe_judged)
        snapshots = self.loader.load(entries)
        missed = [each.messages.id for each in snapshots.values() if each.messages and read_little(each)]
        self.loader.nodes.fetch(missed, _DEPTH_OF_A_MISS)
        keys = {entry: _keys_of(snapshot) for entry, snapshot in snapshots.items()}
        self._history.prefetch((entry.position, likely) for entry, (_, likely) in keys.items())
        for entry in entries:
            old = earlier.get(entry.position)
            if old and old.baseline_time_us is not None and old.baseline_time_us <= self._pruned_until_us:
                continue  # its verdict rests on a request that retention has deleted, and is better than a new one
            self.judged.append(judged := self._judge_one(entry, snapshots[entry], keys[entry][0], old))
            if not old:
                self._add_to_index(entry, [key for key in judged.depths if key >= 0])

    def unsettled(self) -> set[Position]:
        latest = [Lookup(key, *position) for key, position in self._latest.items()]
        return dependents(self.loader.bulk, self._late + latest)

    def _judge_one(
        self, entry: IndexEntry, snapshot: Snapshot, keys: IndexKeys | None, old: VerdictRow | None
    ) -> Judged:
        read = self._history.start_request(entry.position, (probe.key for probe in (keys.probes() if keys else ())))
        listed: Collection[int] = ()
        verdict, error = _NO_VERDICT, None
        try:
            listed = (keys or IndexKeys(snapshot)).listed()
            verdict = self._detector.judge(snapshot, self._history, self._limits, keys)
        except SQLAlchemyError:
            raise
        except Exception as fault:
            log.exception("Set aside request %r of project %r", snapshot.id, self.loader.bulk.project)
            error = f"{type(fault).__name__}: {fault}"[:500].encode(errors="replace").decode()
        depths = dict.fromkeys(listed, 0)
        for key, depth in read.items():
            depths[key if key in listed else ~key] = depth
        return Judged(entry, snapshot, verdict, depths, self._history.checksum_of_read(), old, error)

    def _add_to_index(self, entry: IndexEntry, keys: list[int]) -> None:
        self._history.add(entry, keys)
        if entry.position.time_us <= self._judged_until_us:
            self._late += [Lookup(key, *entry.position) for key in keys]
        elif self._has_later:
            self._latest.update(dict.fromkeys(keys, entry.position))


def _keys_of(snapshot: Snapshot) -> tuple[IndexKeys | None, list[int]]:
    """A request's keys, and those of them to prefetch."""
    with faults_logged("Could not tell the index keys of request %r", snapshot.id):
        keys = IndexKeys(snapshot)
        return keys, keys.likely()
    return None, []  # judging will meet the same fault, and set the request aside
