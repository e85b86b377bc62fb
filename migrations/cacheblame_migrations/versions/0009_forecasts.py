"""Keep each project's forecast of savings."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "forecasts",
        sa.Column("project", _TEXT, nullable=False),
        sa.Column("signature", sa.BigInteger, nullable=False),
        sa.Column("body", _TEXT, nullable=False),
        sa.PrimaryKeyConstraint("project", name="pk_forecasts"),
    )
