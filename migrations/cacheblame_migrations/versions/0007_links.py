"""Keep each project's URL templates."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("projects", sa.Column("links", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")))
