"""Works out a stored incident's episodes and state, from its findings and its workload's requests.

`cacheblame_detector.episodes` decides where an incident stopped. This adds the resolutions that people make.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import BigInteger, Connection, Table, and_, exists, func, select

from cacheblame.parsing.times import parse_time, rfc3339
from cacheblame_collector.db.tables import OTHER, findings, loss_rollups, projects, workload_rollups
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import END_OF_TIME_US, Condition, Filter, unindexed
from cacheblame_collector.queries.rollup_sources import LOSSES
from cacheblame_collector.queries.sums import known_dollars, sums
from cacheblame_detector.episodes import SLOT_US, Count, Episode, Stop, can_have_stopped, slot_of, stops
from cacheblame_detector.grouping import is_sender_wide, state_after

Incident = Mapping[Any, Any]  # a row of `incidents`

_EPISODES = msgspec.json.Decoder(list[Episode])


def episodes_of(incident: Incident) -> tuple[Episode, ...]:
    """The stored episodes. The last one gets whatever the incident has lost since they were worked out."""
    *earlier, last = _stored(incident)
    count = incident["findings"] - sum(each.findings for each in earlier)
    lost_usd = incident["lost_usd"] - sum(each.lost_usd or 0 for each in earlier)
    lost_tokens = incident["lost_tokens"] - sum(each.lost_tokens for each in earlier)
    is_unpriced = incident["unpriced_findings"] >= count and lost_usd < 1e-9
    last = last if earlier else _from_the_start(incident, last)
    last = replace(last, last_seen=rfc3339(incident["last_seen_us"]), findings=count, lost_tokens=lost_tokens)
    return (*earlier, replace(last, lost_usd=None if is_unpriced else round(lost_usd, 12) + 0.0))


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
        self._its_findings = (findings.c.project == project, findings.c.incident_id == incident["id"])
        pruned = select(projects.c.pruned_until_us).where(projects.c.project == project)
        self._pruned_until_us: int = connection.execute(pruned).scalar_one()
        self._stored = _stored(incident)

    def episodes(self) -> list[Episode]:
        # The episodes that retention has cut into cannot be worked out again.
        kept = [each for each in self._stored[:-1] if _time_us(each.first_seen) <= self._pruned_until_us]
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
        traffic = self._counts(workload_rollups, "requests", its_traffic(incident))
        if can_have_stopped(incident["first_seen_us"], max((count.slot_us for count in traffic), default=0)):
            its_losses = (loss_rollups.c.incident_id == incident["id"]) & (loss_rollups.c.span_us == SLOT_US)
            misses = self._counts(loss_rollups, "findings", its_losses)
            found = stops([count for count in misses if count.slot_us >= slot_of(since_us)], traffic, incident["owner"])
        last = self._stored[-1]
        if last.stopped and _time_us(last.last_seen) <= self._pruned_until_us:  # the evidence for it may be gone
            until_us, saving_usd = slot_of(_time_us(last.last_seen)) + SLOT_US, last.monthly_saving_usd
            factor = saving_usd / last.lost_usd if saving_usd and last.lost_usd else None
            return [Stop(until_us, last.stopped_with, factor), *(stop for stop in found if stop.until_us > until_us)]
        return found

    def _counts(self, table: Table, column: str, chosen: Condition) -> list[Count]:
        # Grouping by the bare bucket would make SQLite read all of the project's rollups, for the sake of their order.
        key = (unindexed(table.c.bucket_us).label("bucket_us"), table.c.release)
        counts = select(*key, func.sum(table.c[column]).cast(BigInteger).label("number")).group_by(*key)
        rows = fetch(self._connection, counts.where(table.c.project == self._project, chosen))
        return [
            Count(row.bucket_us, "" if row.release == OTHER else row.release, row.number) for row in rows if row.number
        ]

    def _resolutions(self, earlier: Sequence[Episode]) -> list[tuple[int, str]]:
        """The end of each episode that someone resolved, and when they did."""
        ends = {each.resolved_at: _time_us(each.resolved_at) + 1 for each in earlier if each.resolved_at}
        if (resolved_us := self._incident["resolved_us"]) is not None:
            # A sender whose clock is ahead must not undo it with findings that were already there.
            later = exists().where(
                *self._its_findings, findings.c.time_us > resolved_us, findings.c.found_us > resolved_us
            )
            came_back = self._connection.scalar(select(later)) or (self._incident["kept_us"] or 0) > resolved_us
            ends[rfc3339(resolved_us)] = resolved_us + 1 if came_back else END_OF_TIME_US
        return [(until_us, time) for time, until_us in ends.items()]

    def _between(self, since_us: int, until_us: int, number: int) -> Episode | None:
        """The findings of a period, as the episode that comes after `number` others."""
        incident = self._incident
        if since_us > incident["last_seen_us"] or until_us <= incident["first_seen_us"]:
            return None
        if since_us <= incident["first_seen_us"] and until_us > incident["last_seen_us"]:
            return _first_episode(incident)
        period = Filter(project=self._project, since_us=since_us, until_us=until_us)
        measures = ("unpriced_findings", "lost_tokens", "lost_usd")
        lost = sums(self._connection, LOSSES, period, measures, match={"incident_id": [incident["id"]]})[()]
        if not lost["findings"]:
            return None
        rows = select(*findings.c["time_us", "release", "source"]).limit(1)
        rows = rows.where(*self._its_findings, findings.c.time_us.between(since_us, until_us - 1))
        first = self._connection.execute(rows.order_by(findings.c.time_us, findings.c.tiebreak)).first()
        last_us = self._connection.scalar(rows.order_by(findings.c.time_us.desc()))
        episode = episode_from(*first) if first else episode_from(since_us, "", "")
        if number == 0:
            episode = _from_the_start(incident, episode)
        elif (
            number < len(self._stored) and _time_us((known := self._stored[number]).first_seen) <= self._pruned_until_us
        ):
            episode = replace(episode, first_seen=known.first_seen, release=known.release, source=known.source)
        return replace(
            episode,
            last_seen=rfc3339(last_us or min(incident["kept_us"] or incident["last_seen_us"], until_us - 1)),
            findings=lost["findings"],
            lost_tokens=lost["lost_tokens"],
            lost_usd=known_dollars(lost["lost_usd"], lost["findings"], lost["unpriced_findings"]),
        )


def _stored(incident: Incident) -> list[Episode]:
    return _EPISODES.decode(incident["episodes"]) if incident["episodes"] else [_first_episode(incident)]


def _first_episode(incident: Incident) -> Episode:
    """All of an incident as one episode."""
    return replace(
        _from_the_start(incident, episode_from(incident["last_seen_us"], "", "")),
        findings=incident["findings"],
        lost_tokens=incident["lost_tokens"],
        lost_usd=known_dollars(incident["lost_usd"], incident["findings"], incident["unpriced_findings"]),
    )


def _from_the_start(incident: Incident, episode: Episode) -> Episode:
    release, source = incident["first_release"] or None, incident["first_source"] or None
    return replace(episode, first_seen=rfc3339(incident["first_seen_us"]), release=release, source=source)


def episode_from(time_us: int, release: str, source: str) -> Episode:
    time = rfc3339(time_us)
    return Episode(first_seen=time, last_seen=time, release=release or None, source=source or None)


def _time_us(time: str | None) -> int:
    return parse_time(time) if time else 0
