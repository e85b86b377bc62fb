"""Index and sum requests by their custom tags. The upgrade of verdicts fills this in for stored requests."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_USAGE = {
    **dict.fromkeys(("requests", "input_tokens", "cache_read_tokens", "cache_write_tokens"), sa.BigInteger),
    **dict.fromkeys(("output_tokens", "unpriced_requests", "unmeasured_requests", "unmeasured_tokens"), sa.BigInteger),
    "cost_usd": sa.Double,
}
_LOSSES = {
    **dict.fromkeys(("incident_id", "cause"), _TEXT),
    **dict.fromkeys(("findings", "unpriced_findings", "lost_tokens"), sa.BigInteger),
    **dict.fromkeys(("lost_usd", "cost_usd"), sa.Double),
}


def upgrade() -> None:
    key = {"project": _TEXT, "time_us": sa.BigInteger, "tiebreak": sa.BigInteger, "tag_name": _TEXT}
    _create("request_tags", key, {"tag_value": _TEXT, "tag": sa.BigInteger})
    op.create_index("ix_request_tags_tag", "request_tags", ["project", "tag", "time_us", "tiebreak"])
    key = {"project": _TEXT, **dict.fromkeys(("span_us", "bucket_us", "series"), sa.BigInteger)}
    names = dict.fromkeys(("model", "source", "environment", "release", "tag_name", "tag_value"), _TEXT)
    for table, sums in (("tag_usage_rollups", _USAGE), ("tag_loss_rollups", _LOSSES)):
        _create(table, key, {**names, "tag": sa.BigInteger, **sums})
        op.create_index(f"ix_{table}_tag", table, ["project", "tag", "span_us", "bucket_us"])


def _create(table: str, key: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    columns = (sa.Column(name, kind, nullable=False) for name, kind in {**key, **others}.items())
    op.create_table(table, *columns, sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"), sqlite_with_rowid=False)
