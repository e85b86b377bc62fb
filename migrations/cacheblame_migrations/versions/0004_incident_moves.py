"""Record where an incident's findings went, and keep with each incident what its alerts have told."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_LATEST_ALERT = """COALESCE((
    SELECT {} FROM alerts WHERE alerts.project = incidents.project AND incident_id = incidents.id
    ORDER BY sequence DESC LIMIT 1
), {})"""
_FROM_LATEST_ALERT = {
    "alert_sequence": _LATEST_ALERT.format("sequence", 0),
    "alerted_episode": _LATEST_ALERT.format("CASE WHEN event != 'recovered' THEN alerts.episode END", "NULL"),
    "alerted_since_us": _LATEST_ALERT.format("since_us", 0),
    "alerted_until_us": _LATEST_ALERT.format("until_us", 0),
}


def upgrade() -> None:
    op.create_table(
        "incident_moves",
        sa.Column("project", _TEXT, nullable=False),
        sa.Column("old_id", _TEXT, nullable=False),
        sa.Column("new_id", _TEXT, nullable=False),
        sa.Column("findings", sa.BigInteger, nullable=False),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("project", "old_id", "new_id", name="pk_incident_moves"),
    )
    op.add_column("incidents", sa.Column("detector_version", sa.SmallInteger, nullable=False, server_default="1"))
    op.add_column("incidents", sa.Column("alerted_episode", sa.BigInteger))
    for name in ("alert_sequence", "alerted_since_us", "alerted_until_us"):
        op.add_column("incidents", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE incidents SET " + ", ".join(f"{name} = {value}" for name, value in _FROM_LATEST_ALERT.items()))
    with op.batch_alter_table("alerts") as alerts:
        for name in ("episode", "since_us", "until_us"):
            alerts.drop_column(name)
