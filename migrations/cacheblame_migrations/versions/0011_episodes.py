"""Count the requests of each workload, and give incidents episodes. Judging again fills both in."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "workload_rollups",
        sa.Column("project", _TEXT, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("span_us", "bucket_us", "series")),
        *(sa.Column(name, _TEXT, nullable=False) for name in ("model", "source", "environment", "release")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("workload", "requests")),
        sa.PrimaryKeyConstraint("project", "span_us", "bucket_us", "series", name="pk_workload_rollups"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_workload_rollups_workload", "workload_rollups", ["project", "workload", "bucket_us"])
    op.create_index("ix_workload_rollups_sender", "workload_rollups", ["project", "source", "bucket_us"])
    op.add_column("verdicts", sa.Column("workload", sa.BigInteger))
    op.add_column("projects", sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("incidents", sa.Column("reopened_us", sa.BigInteger))
    op.add_column("incidents", sa.Column("episodes", _TEXT))
    op.add_column("incidents", sa.Column("workloads", _TEXT))
