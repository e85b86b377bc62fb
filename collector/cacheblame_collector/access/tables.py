"""Keys and dashboard sessions. Only hashes of their secrets are stored."""

from sqlalchemy import Table

from cacheblame_collector.db.columns import metadata, number, text

# A row is never deleted, so that revoking the last key, or deleting its project, does not reopen the service.
access_keys = Table(
    "access_keys",
    metadata,
    text("hash", key=True),
    text("name"),
    text("role"),
    text("only_project", nullable=True),
    number("created_us"),
    number("revoked_us", nullable=True),
)

sessions = Table("sessions", metadata, text("hash", key=True), text("key_hash"), number("expires_us"))
