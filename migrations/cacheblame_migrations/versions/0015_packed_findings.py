"""Keep findings as bytes, so that new ones can be compressed. Those that are stored stay plain JSON."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    with op.batch_alter_table("findings") as table:
        table.alter_column("body", type_=sa.LargeBinary, postgresql_using="convert_to(body, 'UTF8')")
