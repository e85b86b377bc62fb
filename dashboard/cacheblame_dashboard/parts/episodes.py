"""An incident's episodes: when it began, how it ended, and what brought it back."""

from dash.development.base_component import Component

from cacheblame_collector.queries.results import StoredIncident
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import day, exact
from cacheblame_dashboard.parts.elements import card, optional_name, text
from cacheblame_dashboard.parts.listings import subject, when
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_detector.episodes import Episode
from cacheblame_detector.formatting import loss, short_release

_SHOWN = 20


def local_day(context: PageContext, time: str) -> str:
    return day(context.local(time), context.now)


def episodes_card(context: PageContext, incident: StoredIncident) -> Component | None:
    """The latest first. An incident that has only gone on since it began needs none."""
    episodes = incident.episodes
    if len(episodes) == 1 and not episodes[0].ended:
        return None
    columns: list[Column[Episode]] = [
        Column("Began", lambda each: when(context, each.first_seen)),
        Column("Release", lambda each: optional_name(short_release(each.release or ""))),
        Column("Ended", lambda each: _ending(context, each), "wide"),
        Column("Misses", lambda each: exact(each.findings), "number", needs=600),
        Column("Lost", lambda each: loss(each.lost_usd, each.unpriced_findings), "number"),
    ]
    left_out = text("muted", f"The latest {_SHOWN} of {len(episodes):,}") if len(episodes) > _SHOWN else None
    return card("Episodes", table(columns, episodes[::-1][:_SHOWN], ""), aside=left_out, style="flush")


def _ending(context: PageContext, episode: Episode) -> Component:
    if not episode.ended:
        return text("muted", "Going on")
    how = (
        "Resolved by hand"
        if not episode.stopped
        else f"Stopped with {short_release(episode.stopped_with or 'no new release')}"
    )
    return subject(how, when(context, episode.last_seen if episode.stopped else episode.resolved_at))
