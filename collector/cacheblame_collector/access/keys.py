"""Access keys, and the dashboard sessions that stand for them."""

import hashlib
import secrets

import msgspec
from sqlalchemy import Row, delete, insert, select, update

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.access.grant import Grant, Role
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import access_keys, sessions

SESSION_SECONDS = 14 * 86_400
_ID_LENGTH = 12
_LIVE = access_keys.c.revoked_us.is_(None)
_LIVE_GRANTS = select(access_keys.c.role, access_keys.c.only_project).where(_LIVE)


class Key(msgspec.Struct, frozen=True):
    id: str  # the start of its hash
    name: str
    role: Role
    project: str | None
    created: str
    revoked: str | None


class Keyring:
    """Asks the database each time, so a revocation holds at once on every collector."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def create(self, role: Role, project: str | None = None, name: str = "") -> tuple[Key, str]:
        """The key and its secret, which cannot be had again."""
        secret = f"cb_{secrets.token_hex(24)}"
        row = {"hash": _hash(secret), "name": name, "role": role, "only_project": project, "created_us": now_us()}
        with self._store.write() as connection:
            connection.execute(insert(access_keys).values(row))  # SQLite has RETURNING only from 3.35
            return _key(connection.execute(select(access_keys).where(access_keys.c.hash == row["hash"])).one()), secret

    def listed(self) -> list[Key]:
        with self._store.read() as connection:
            return [_key(row) for row in connection.execute(select(access_keys).order_by(access_keys.c.created_us))]

    def revoke(self, id_or_secret: str) -> Key | None:
        """None if there is no such key."""
        named = access_keys.c.hash == _hash(id_or_secret)
        if len(id_or_secret) == _ID_LENGTH and id_or_secret.isalnum():
            named = access_keys.c.hash.startswith(id_or_secret)
        with self._store.write() as connection:
            connection.execute(update(access_keys).where(named, _LIVE).values(revoked_us=now_us()))
            row = connection.execute(select(access_keys).where(named)).first()
        return None if row is None else _key(row)

    def ever_used(self) -> bool:
        with self._store.read() as connection:
            return connection.scalar(select(access_keys.c.hash).limit(1)) is not None

    def grant_of_key(self, secret: str) -> Grant | None:
        with self._store.read() as connection:
            row = connection.execute(_LIVE_GRANTS.where(access_keys.c.hash == _hash(secret))).first()
        return None if row is None else Grant(*row)

    def grant_of_session(self, token: str) -> Grant | None:
        query = _LIVE_GRANTS.join(sessions, sessions.c.key_hash == access_keys.c.hash).where(
            sessions.c.hash == _hash(token), sessions.c.expires_us > now_us()
        )
        with self._store.read() as connection:
            row = connection.execute(query).first()
        return None if row is None else Grant(*row)

    def open_session(self, secret: str) -> str:
        token, now = secrets.token_urlsafe(32), now_us()
        row = {"hash": _hash(token), "key_hash": _hash(secret), "expires_us": now + SESSION_SECONDS * 10**6}
        with self._store.write() as connection:
            connection.execute(delete(sessions).where(sessions.c.expires_us <= now))
            connection.execute(insert(sessions).values(row))
        return token

    def close_session(self, token: str) -> None:
        with self._store.write() as connection:
            connection.execute(delete(sessions).where(sessions.c.hash == _hash(token)))


def _hash(secret: str) -> str:
    # Secrets are long and random, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _key(row: Row[*tuple[object, ...]]) -> Key:
    revoked = None if row.revoked_us is None else rfc3339(row.revoked_us)
    return Key(row.hash[:_ID_LENGTH], row.name, row.role, row.only_project, rfc3339(row.created_us), revoked)
