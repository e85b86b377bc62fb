"""Judge outside the project's lock, and follow untagged conversations from turn to turn."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    with op.batch_alter_table("projects") as projects:
        projects.drop_column("lease_holder")
        projects.drop_column("lease_until_us")
        projects.add_column(sa.Column("index_version", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "claims",
        sa.Column("project", _TEXT, nullable=False),
        sa.Column("holder", _TEXT, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("first_us", "last_us", "until_us")),
        sa.PrimaryKeyConstraint("project", "holder", name="pk_claims"),
    )
    for key in ("turn_key", "previous_turn_key"):
        op.add_column("requests", sa.Column(key, sa.BigInteger))
        is_set = sa.text(f"{key} IS NOT NULL")
        columns = ["project", key, "time_us"]
        op.create_index(f"ix_requests_{key}", "requests", columns, sqlite_where=is_set, postgresql_where=is_set)
