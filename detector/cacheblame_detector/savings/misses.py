"""Links recommendations to the incidents that they would end."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Protocol

from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.results import Change

# The causes of the incidents that each change ends.
_ENDS: dict[Change, tuple[str, ...]] = {
    "one_scope": ("scope_changed",),
    "stable_tools": ("tools_changed",),
    "stable_system": ("system_changed",),
    "stable_settings": ("settings_changed",),
    "stable_opening": ("messages_changed", "marker_misplaced"),
    "append_only": ("messages_changed",),
    "longer_prefix": ("below_minimum",),
    "markers": ("marker_missing", "marker_misplaced", "lookback_exceeded", "below_minimum", "expired"),
    "longer_lifetime": ("expired",),
    "honour_markers": ("marker_ignored",),
    "cache_key": ("provider_miss",),
    "pin_replica": ("provider_miss",),
}


class FindingRef(Protocol):
    """What a forecast needs of a finding."""

    @property
    def request_id(self) -> str: ...
    @property
    def incident_id(self) -> str: ...
    @property
    def cause(self) -> str: ...


def incidents_ended_by(
    change: Change, calls: Iterable[ReplayCall], misses: Mapping[str, FindingRef]
) -> tuple[str, ...]:
    """Among those of the calls, the one with the most findings first. `misses` are by request id."""
    found = [misses[call.snapshot.id] for call in calls if call.snapshot.id in misses]
    counts = Counter(each.incident_id for each in found if each.cause in _ENDS.get(change, ()))
    return tuple(id for id, _ in counts.most_common())
