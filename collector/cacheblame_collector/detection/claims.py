"""How several collectors on PostgreSQL share one project's judging: each claims a stretch of its queue.

A claim only saves work. Two collectors that judge the same request do no harm, since the second commit notices.
"""

from sqlalchemy import BigInteger, Connection, cast, delete, extract, func, insert, select

from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import claims, pending
from cacheblame_collector.detection.judging import Task

CLAIM_US = 3_000_000  # after which the stretch of a collector that died is taken over

_DATABASE_NOW_US = cast(extract("epoch", func.now()) * 1_000_000, BigInteger)  # collectors' clocks differ


def claim(store: Store, project: str, size: int) -> Task | None:
    """The earliest waiting requests that nobody else has claimed. None unless they are worth a second judge."""
    with store.write(durable=False) as connection:
        now_us = connection.execute(select(_DATABASE_NOW_US)).scalar_one()
        ours = claims.c.project == project
        connection.execute(delete(claims).where(ours, (claims.c.holder == store.name) | (claims.c.until_us <= now_us)))
        others = connection.execute(select(claims.c.first_us, claims.c.last_us).where(ours)).all()
        free = select(pending.c.time_us).where(pending.c.project == project)
        free = free.where(*(~pending.c.time_us.between(*other) for other in others))
        times = free.order_by(pending.c.time_us).limit(size).subquery().c.time_us
        count, first_us, last_us = connection.execute(select(func.count(), func.min(times), func.max(times))).one()
        # Each judge has to repeat the requests whose baselines the other had, which only a long queue makes up for.
        if count < (size if others else 1):
            return None
        last_us = min([last_us, *(other.first_us - 1 for other in others if other.first_us > first_us)])
        row = {"first_us": first_us, "last_us": last_us, "until_us": now_us + CLAIM_US}
        connection.execute(insert(claims).values(project=project, holder=store.name, **row))
    return Task(project, first_us, last_us, size)


def release(store: Store, connection: Connection, project: str) -> None:
    connection.execute(delete(claims).where(claims.c.project == project, claims.c.holder == store.name))
