"""Take the prompt text out of the findings that retention kept for their incidents."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    database = op.get_bind()
    kept = database.execute(sa.text("SELECT project, id, kept_finding FROM incidents WHERE kept_finding IS NOT NULL"))
    for project, incident_id, finding in kept.all():
        database.execute(
            sa.text("UPDATE incidents SET kept_finding = :finding WHERE project = :project AND id = :id"),
            {"project": project, "id": incident_id, "finding": json.dumps(json.loads(finding) | {"diff": ""})},
        )
