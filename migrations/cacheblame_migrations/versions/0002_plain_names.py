"""Give tables and columns plain names, and record how each verdict was reached."""

import sqlalchemy as sa
from alembic import op

from cacheblame_collector.db.engines import is_sqlite

revision = "0002"
down_revision = "0001"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.drop_index("ix_sightings_position")
    op.drop_index("ix_sightings_reported")
    for old, new in (("sightings", "event_occurrences"), ("tallies", "outcomes")):
        op.rename_table(old, new)
        if not is_sqlite(op.get_bind()):
            op.execute(f"ALTER TABLE {new} RENAME CONSTRAINT pk_{old} TO pk_{new}")
    op.create_index("ix_event_occurrences_position", "event_occurrences", ["project", "time_us", "tiebreak"])
    op.create_index(
        "ix_event_occurrences_reported",
        "event_occurrences",
        ["project", "conversation"],
        sqlite_where=sa.text("reported > 0"),
        postgresql_where=sa.text("reported > 0"),
    )
    op.alter_column("requests", "stamp", new_column_name="body_checksum")
    op.alter_column("lookups", "stamp", new_column_name="body_checksum")
    op.alter_column("verdicts", "kinship", new_column_name="relation")
    op.alter_column("outcomes", "fate", new_column_name="outcome")
    op.add_column("verdicts", sa.Column("not_flagged", _TEXT))
    for table in ("verdicts", "projects"):
        op.add_column(table, sa.Column("detector_version", sa.SmallInteger, nullable=False, server_default="1"))
