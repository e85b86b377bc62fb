"""Remember recent OpenTelemetry spans, which each collector kept in its own memory."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "spans",
        *(
            sa.Column(name, _TEXT, nullable=False)
            for name in ("project", "trace_id", "span_id", "parent_id", "call_id")
        ),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("seen_us", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("project", "trace_id", "span_id", name="pk_spans"),
    )
    op.create_index("ix_spans_seen", "spans", ["project", "seen_us"])
