"""Works out a stored incident's episodes and state, from its findings and its workload's requests.

`cacheblame_detector.episodes` decides where an incident stopped. This adds the resolutions that people make.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, Select, Table, and_, bindparam, exists, func, select, tuple_

from cacheblame.parsing.times import parse_time, rfc3339
from cacheblame_collector.db.tables import END_OF_TIME_US, OTHER, findings, loss_rollups, projects, workload_rollups
from cacheblame_collector.queries.fetching import fetcher
from cacheblame_collector.queries.filters import Condition, Filter, unindexed
from cacheblame_collector.queries.rollup_sources import LOSSES
from cacheblame_collector.queries.sums import Sums, known_dollars, sums
from cacheblame_detector.episodes import SLOT_US, Count, Episode, Stop, can_have_stopped, slot_of, stops
from cacheblame_detector.grouping import is_sender_wide, state_after

Incident = Mapping[Any, Any]  # a row of `incidents`


def _by_slot(rollups: Table, chosen: Condition, *measures: str) -> Select[Any]:
    # SQLite would rather read all of a project's rollups than use an index that lacks a column, so keys come first.
    key, its = rollups.c["span_us", "bucket_us", "series"], rollups.c.project == bindparam("project")
    keys = select(*key).where(its, unindexed(rollups.c.span_us) == SLOT_US, chosen).correlate(None)
    totals = (func.sum(column).cast(column.type).label(column.name) for column in rollups.c[measures])
    slot = rollups.c["bucket_us", "release"]
    return select(*slot, *totals).where(its, tuple_(*key).in_(keys)).group_by(*slot)


_EPISODES = msgspec.json.Decoder(list[Episode])
_TOTALS = ("findings", "unpriced_findings", "lost_tokens", "lost_usd")
_PRUNED_UNTIL = select(projects.c.pruned_until_us).where(projects.c.project == bindparam("project"))
_LOSSES_BY_SLOT = _by_slot(loss_rollups, loss_rollups.c.incident_id == bindparam("id"), *_TOTALS)
_ITS_FINDINGS = (findings.c.project == bindparam("project"), findings.c.incident_id == bindparam("id"))
_IN_PERIOD = select(*findings.c["time_us", "release", "source"]).where(
    *_ITS_FINDINGS, findings.c.time_us.between(bindparam("first_us"), bindparam("last_us"))
)
_FIRST = _IN_PERIOD.order_by(findings.c.time_us, findings.c.tiebreak).limit(1)
_LAST = _IN_PERIOD.order_by(findings.c.time_us.desc()).limit(1)


def episodes_of(incident: Incident) -> tuple[Episode, ...]:
    """The stored episodes. The last one gets whatever the incident has lost since they were worked out."""
    *earlier, last = _stored(incident)
    last = replace(last if earlier else _from_the_start(incident, last), last_seen=rfc3339(incident["last_seen_us"]))
    rest = {name: incident[name] - sum(getattr(each, name) or 0 for each in earlier) for name in _TOTALS}
    return (*earlier, _with_totals(last, rest))


def reviewed(connection: Connection, project: str, incident: Incident) -> dict[str, Any]:
    """The columns `episodes`, `state` and `episode` as they should now be."""
    episodes = _Timeline(connection, project, incident).episodes()
    last, reopened_us = episodes[-1], incident["reopened_us"] or -1
    if last.stopped and reopened_us > incident["last_seen_us"]:  # someone knows better
        episodes[-1] = last = replace(last, stopped=False, stopped_with=None, monthly_saving_usd=None)
    state = state_after(episodes)
    if state == "regressed" and reopened_us >= _time_us(last.first_seen):
        state = "open"
    came_back = incident["state"] == "resolved" and state == "regressed"
    return {
        "episodes": msgspec.json.encode(episodes).decode(),
        "state": "muted" if incident["state"] == "muted" else state,
        "episode": incident["episode"] + came_back,
    }


def workloads_of(incident: Incident) -> list[int]:
    return msgspec.json.decode(incident["workloads"] or "[]", type=list[int])


def its_traffic(incident: Incident) -> Condition:
    """The rows of `workload_rollups` that show whether the incident goes on."""
    columns = workload_rollups.c
    if is_sender_wide(incident["cause"]):
        return and_(columns.environment == incident["environment"], columns.source == incident["first_source"])
    return columns.workload.in_(workloads_of(incident))


class _Timeline:
    """Cuts one incident's findings into episodes, at each stop and each resolution."""

    def __init__(self, connection: Connection, project: str, incident: Incident) -> None:
        self._connection, self._project, self._incident = connection, project, incident
        self._this = {"project": project, "id": incident["id"]}
        self._pruned_until_us: int = connection.execute(_PRUNED_UNTIL, self._this).scalar_one()
        self._stored = _stored(incident)

    @cached_property
    def _losses(self) -> list[Row[Any]]:
        """Its totals for each slot and release."""
        return fetcher(self._connection, _LOSSES_BY_SLOT)(**self._this)

    def episodes(self) -> list[Episode]:
        kept = list(filter(self._is_pruned, self._stored[:-1]))
        since_us = _time_us(kept[-1].last_seen) + 1 if kept else 0
        ends: list[tuple[int, Stop | str]] = [(stop.until_us, stop) for stop in self._stops(since_us)]
        ends += self._resolutions(self._stored[len(kept) : -1])
        episodes = list(kept)
        for until_us, end in [*sorted(ends, key=lambda each: each[0]), (END_OF_TIME_US, None)]:
            if since_us < until_us and (episode := self._between(since_us, until_us, len(episodes))):
                episodes.append(episode)
            since_us = max(since_us, until_us)
            if end and episodes:
                episodes[-1] = (
                    end.mark(episodes[-1]) if isinstance(end, Stop) else replace(episodes[-1], resolved_at=end)
                )
        return episodes or [_first_episode(self._incident)]

    def _stops(self, since_us: int) -> list[Stop]:
        incident, found = self._incident, []
        requests = _by_slot(workload_rollups, its_traffic(incident), "requests")
        traffic = _counts("requests", fetcher(self._connection, requests)(**self._this))
        if can_have_stopped(incident["first_seen_us"], max((count.slot_us for count in traffic), default=0)):
            misses = _counts("findings", (row for row in self._losses if row.bucket_us >= slot_of(since_us)))
            found = stops(misses, traffic, incident["owner"])
        last = self._stored[-1]
        if last.stopped and _time_us(last.last_seen) <= self._pruned_until_us:  # the evidence for it may be gone
            until_us, saving_usd = slot_of(_time_us(last.last_seen)) + SLOT_US, last.monthly_saving_usd
            factor = saving_usd / last.lost_usd if saving_usd and last.lost_usd else None
            return [Stop(until_us, last.stopped_with, factor), *(stop for stop in found if stop.until_us > until_us)]
        return found

    def _resolutions(self, earlier: Sequence[Episode]) -> list[tuple[int, str]]:
        """The end of each episode that someone resolved, and when they did."""
        ends = {each.resolved_at: _time_us(each.resolved_at) + 1 for each in earlier if each.resolved_at}
        if (resolved_us := self._incident["resolved_us"]) is not None:
            # A sender whose clock is ahead must not undo it with findings that were already there.
            later = exists().where(*_ITS_FINDINGS, findings.c.time_us > resolved_us, findings.c.found_us > resolved_us)
            came_back = (
                self._connection.scalar(select(later), self._this) or (self._incident["kept_us"] or 0) > resolved_us
            )
            ends[rfc3339(resolved_us)] = resolved_us + 1 if came_back else END_OF_TIME_US
        return [(until_us, time) for time, until_us in ends.items()]

    def _between(self, since_us: int, until_us: int, number: int) -> Episode | None:
        """The findings of a period, as the episode that comes after `number` others."""
        incident = self._incident
        if since_us > incident["last_seen_us"] or until_us <= incident["first_seen_us"]:
            return None
        if since_us <= incident["first_seen_us"] and until_us > incident["last_seen_us"]:
            return _first_episode(incident)
        lost = self._lost(since_us, until_us)
        if not lost["findings"]:
            return None
        period = self._this | {"first_us": since_us, "last_us": until_us - 1}
        first, last_us = self._connection.execute(_FIRST, period).first(), self._connection.scalar(_LAST, period)
        episode = episode_from(*first) if first else episode_from(since_us, "", "")
        if number == 0:
            episode = _from_the_start(incident, episode)
        elif number < len(self._stored) and self._is_pruned(known := self._stored[number]):
            episode = replace(episode, first_seen=known.first_seen, release=known.release, source=known.source)
        last_us = last_us or min(incident["kept_us"] or incident["last_seen_us"], until_us - 1)
        return _with_totals(replace(episode, last_seen=rfc3339(last_us)), lost)

    def _lost(self, since_us: int, until_us: int) -> Sums:
        is_whole_slots = since_us % SLOT_US == 0 and (until_us % SLOT_US == 0 or until_us == END_OF_TIME_US)
        if is_whole_slots and max(since_us, self._incident["first_seen_us"]) > self._pruned_until_us:
            rows = [row for row in self._losses if since_us <= row.bucket_us < until_us]
            return {name: sum(getattr(row, name) for row in rows) for name in _TOTALS}
        period = Filter(project=self._project, since_us=since_us, until_us=until_us)
        return sums(self._connection, LOSSES, period, _TOTALS[1:], match={"incident_id": [self._incident["id"]]})[()]

    def _is_pruned(self, episode: Episode) -> bool:
        """Whether retention has cut into it, so that it cannot be worked out again."""
        return _time_us(episode.first_seen) <= self._pruned_until_us


def _counts(of: str, rows: Iterable[Row[Any]]) -> list[Count]:
    return [
        Count(row.bucket_us, "" if row.release == OTHER else row.release, n) for row in rows if (n := getattr(row, of))
    ]


def _with_totals(episode: Episode, totals: Mapping[str, Any]) -> Episode:
    count, unpriced = totals["findings"], totals["unpriced_findings"]
    lost_usd = known_dollars(totals["lost_usd"], count, unpriced)
    return replace(
        episode, findings=count, unpriced_findings=unpriced, lost_tokens=totals["lost_tokens"], lost_usd=lost_usd
    )


def _stored(incident: Incident) -> list[Episode]:
    return _EPISODES.decode(incident["episodes"]) if incident["episodes"] else [_first_episode(incident)]


def _first_episode(incident: Incident) -> Episode:
    """All of an incident as one episode."""
    return _with_totals(_from_the_start(incident, episode_from(incident["last_seen_us"], "", "")), incident)


def _from_the_start(incident: Incident, episode: Episode) -> Episode:
    release, source = incident["first_release"] or None, incident["first_source"] or None
    return replace(episode, first_seen=rfc3339(incident["first_seen_us"]), release=release, source=source)


def episode_from(time_us: int, release: str, source: str) -> Episode:
    time = rfc3339(time_us)
    return Episode(first_seen=time, last_seen=time, release=release or None, source=source or None)


def _time_us(time: str | None) -> int:
    return parse_time(time) if time else 0
