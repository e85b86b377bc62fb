"""Mark the alerts that are summed up rather than sent by themselves."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("storm", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")))
