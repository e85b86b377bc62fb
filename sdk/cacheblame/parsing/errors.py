"""Why a record cannot become a snapshot."""

import re

import msgspec

_MISSING = re.compile(r"missing required field `(\w+)`")


class UnreadableError(ValueError):
    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field  # empty when it is the record as a whole
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason

    @classmethod
    def of(cls, error: msgspec.DecodeError, within: str = "") -> "UnreadableError":
        reason, _, path = str(error).partition(" - at `$")
        missing = _MISSING.search(reason)
        field = within + path.rstrip("`") + (f".{missing[1]}" if missing else "")
        return cls(field.lstrip("."), "is required" if missing else reason[:200])
