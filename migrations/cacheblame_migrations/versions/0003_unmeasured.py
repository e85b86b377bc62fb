"""Count the requests that did not report their cache use, so that a hit rate can leave them out."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_LABELS = ("model", "source", "environment", "release")
_SPANS_US = (60_000_000, 900_000_000, 10_800_000_000, 86_400_000_000)
_TOKENS = "sum(CAST(coalesce(input_tokens, 0) AS bigint) + coalesce(cache_write_tokens, 0))"
_UNMEASURED = "FROM requests WHERE cache_read_tokens IS NULL"


def upgrade() -> None:
    for table in ("usage_rollups", "conversations"):
        for name in ("unmeasured_requests", "unmeasured_tokens"):
            op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    database = op.get_bind()
    counts: Counter[tuple[object, ...]] = Counter()
    tokens: Counter[tuple[object, ...]] = Counter()
    admitted = set(map(tuple, database.execute(sa.text("SELECT project, day_us, name, value FROM label_values"))))
    minutes = f"SELECT project, time_us / {_SPANS_US[0]}, count(*), {_TOKENS}, {', '.join(_LABELS)} {_UNMEASURED}"
    for project, minute, count, size, *labels in database.execute(sa.text(f"{minutes} GROUP BY 1, 2, 5, 6, 7, 8")):
        starts = [minute * _SPANS_US[0] // span * span for span in _SPANS_US]
        series = [
            value if not value or (project, starts[-1], name, value) in admitted else "(other)"
            for name, value in zip(_LABELS, labels, strict=True)
        ]
        for span, start in zip(_SPANS_US, starts, strict=True):
            counts[project, span, start, *series] += count
            tokens[project, span, start, *series] += int(size)
    rows = [(count, tokens[key], *key) for key, count in counts.items()]
    _fill("usage_rollups", ("project", "span_us", "bucket_us", *_LABELS), rows)
    by_conversation = sa.text(f"SELECT count(*), {_TOKENS}, project, conversation {_UNMEASURED} GROUP BY 3, 4")
    _fill("conversations", ("project", "id"), list(map(tuple, database.execute(by_conversation))))


def _fill(table: str, key: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    """Each row is the two counts, and then the key."""
    match = " AND ".join(f"{name} = :{name}" for name in key)
    update = sa.text(f"UPDATE {table} SET unmeasured_requests = :count, unmeasured_tokens = :tokens WHERE {match}")
    if rows:
        op.get_bind().execute(update, [dict(zip(("count", "tokens", *key), row, strict=True)) for row in rows])
