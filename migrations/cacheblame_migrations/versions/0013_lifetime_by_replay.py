"""Drop each request's estimate for the longer lifetime, which replay now works out for whole workloads."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    for name in ("verdicts", "usage_rollups"):
        with op.batch_alter_table(name, table_kwargs={"sqlite_with_rowid": False}) as table:
            table.drop_column("longer_lifetime_saving_usd")
