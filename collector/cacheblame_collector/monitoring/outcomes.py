"""Counts of what never became a stored request: dropped by a sender, or rejected here."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite

from cacheblame_collector.clock import now_us
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import OTHER, tallies

Outcome = Literal["dropped", "rejected"]
MAX_REASONS = 32  # for each project and fate; later ones are counted as OTHER
_LONGEST_REASON = 200


def tally(store: Store, project: str, fate: Outcome, counts: Mapping[str, int]) -> None:
    with store.write() as connection:
        named = select(tallies.c.reason).where(tallies.c.project == project, tallies.c.fate == fate)
        known = set(connection.scalars(named))
        totals: Counter[str] = Counter()
        for reason, count in counts.items():
            reason = storable(reason[:_LONGEST_REASON])
            if len(known) < MAX_REASONS:
                known.add(reason)
            totals[reason if reason in known else OTHER] += count
        rows = [
            {"project": project, "fate": fate, "reason": reason, "records": count, "last_seen_us": now_us()}
            for reason, count in sorted(totals.items())  # one order, so that two writers cannot deadlock
            if count
        ]
        if rows:
            insert = (sqlite if store.path else postgresql).insert(tallies)
            sums = {
                "records": tallies.c.records + insert.excluded.records,
                "last_seen_us": insert.excluded.last_seen_us,
            }
            connection.execute(insert.on_conflict_do_update(index_elements=tallies.primary_key, set_=sums), rows)
