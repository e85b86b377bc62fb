"""What the sender of a request may do."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["ingest", "read", "triage", "admin"]


class ForbiddenError(Exception):
    """The key is good, but not for this. The API answers 403."""


@dataclass(frozen=True)
class Grant:
    role: Role
    project: str | None = None  # None: every project

    def allows(self, role: Role) -> bool:
        return self.role in (role, "admin") or (self.role, role) == ("triage", "read")

    def require(self, role: Role) -> None:
        if not self.allows(role):
            raise ForbiddenError(f"This needs a key with the role {role}, and this key's role is {self.role}.")

    def narrow(self, project: str | None) -> str | None:
        """The project to query when the caller asked for `project`. None is all of them."""
        if self.project is not None and project and project != self.project:
            raise ForbiddenError("This key belongs to another project.")
        return self.project or project or None


UNRESTRICTED = Grant("admin")
