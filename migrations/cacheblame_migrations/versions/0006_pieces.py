"""Store long texts in pieces, and with each node the totals of its chain. Existing rows are read as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("texts", sa.Column("held", sa.LargeBinary))
    for name in ("prefix", "blocks", "weight", "result_weight"):
        op.add_column("nodes", sa.Column(name, sa.BigInteger))
