"""Alerts, and what became of sending them."""

from sqlalchemy import Index, Table

from cacheblame_collector.db.columns import metadata, number, project, text

# An incident's latest row says whether it is firing. The key lets only one collector raise each alert.
alerts = Table(
    "alerts",
    metadata,
    project(),
    text("incident_id", key=True),  # empty for a test
    number("sequence", key=True),
    text("event"),
    number("episode"),  # the incident's
    number("since_us"),  # the times of the first and last finding that it speaks of
    number("until_us"),
    number("raised_us"),
    text("body"),  # JSON of `Alert`
    Index("ix_alerts_raised", "project", "raised_us"),
)

deliveries = Table(
    "deliveries",
    metadata,
    project(),
    text("incident_id", key=True),
    number("sequence", key=True),
    text("target", key=True),  # its kind: the URL is a secret, and is not stored
    text("state"),  # pending, delivered or failed
    number("attempts"),
    number("due_us"),  # of the next attempt
    text("error", nullable=True),  # of the last one
    Index("ix_deliveries_due", "project", "state", "due_us"),
)
