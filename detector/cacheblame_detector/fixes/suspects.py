"""What `cacheblame blame` finds in a checkout. Source code is never sent to a collector."""

import msgspec


class Suspect(msgspec.Struct, frozen=True, kw_only=True):
    path: str  # relative to the repository
    line: int  # from 1
    text: str
    # These four are None outside a repository, for an uncommitted line, and beyond a shallow clone's history.
    commit: str | None
    author: str | None
    date: str | None
    subject: str | None
    reason: str  # what the line does, as in "writes the text that changes"
    is_new_in_release: bool  # its commit lies between the last release without the fault and the first with it
    context: dict[int, str]  # it and the lines around it, by number

    @property
    def history(self) -> str:
        """Its commit in a line, or nothing."""
        if not (self.commit and self.date):
            return ""
        release = ", new in the release that the fault began with" if self.is_new_in_release else ""
        return f"{self.commit[:7]} {self.subject} ({self.author}, {self.date[:10]}{release})"


class Blame(msgspec.Struct, frozen=True):
    suspects: tuple[Suspect, ...] = ()  # likeliest first
    note: str = ""  # why there are none, or why a commit is not known
