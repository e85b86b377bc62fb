"""Finds where the copied history ends in the Codex log of a fork or subagent."""

from uuid import UUID

_REPLAY_PAUSE_US = 1_000_000  # a replay is written in one go


class Lineage:
    """Tells a thread's own rows from its ancestors', which the log of a fork or subagent starts by repeating."""

    def __init__(self, thread: str, parent: str | None, time_us: int) -> None:
        self.replaying = bool(parent)
        self.parent = parent
        self.ancestors = {parent}
        self._born_ms = _uuid_time_ms(thread)
        self._turn_is_dated = False
        self._latest_us = time_us

    def see_turn(self, turn: str) -> None:
        started_ms = _uuid_time_ms(turn)
        self._turn_is_dated = bool(started_ms and self._born_ms)
        if self._turn_is_dated and started_ms >= self._born_ms:
            self.replaying = False

    def see_row(self, time_us: int) -> None:
        if not self._turn_is_dated and time_us > self._latest_us + _REPLAY_PAUSE_US:
            self.replaying = False
        self._latest_us = max(self._latest_us, time_us)


def _uuid_time_ms(name: str) -> int:
    """When a version 7 UUID was made, or 0."""
    try:
        uuid = UUID(name)
    except ValueError:
        return 0
    return uuid.int >> 80 if uuid.version == 7 else 0
