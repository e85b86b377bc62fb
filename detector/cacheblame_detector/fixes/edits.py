"""Which edit of the application's code ends a finding or follows a recommendation. None where only words can say."""

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import cache_rules
from cacheblame_detector.fixes.snippets import Edit
from cacheblame_detector.results import Cause, Finding
from cacheblame_detector.savings.results import Recommendation

# By cause, and by how the place begins.
_REPAIRS: dict[tuple[Cause, str], Edit] = {
    ("system_changed", "block"): Edit("stable_system"),
    ("tools_changed", "order"): Edit("sort_tools"),
    ("settings_changed", "effort"): Edit("fork"),
    ("scope_changed", "prompt_cache_key"): Edit("call", cache_key=True),
}


def edit_for_finding(finding: Finding, request: Snapshot) -> Edit | None:
    rules = cache_rules(request.model, request.api)
    if finding.cause not in ("marker_missing", "marker_misplaced", "lookback_exceeded") or not rules.marker_lifetimes:
        return _repair(finding.cause, finding.place)
    lifetime = max([rules.marker_lifetimes[0], *(marker.ttl_seconds for marker in request.markers or ())])
    places = ["system"] if request.system and request.system.count else []
    if finding.cause == "lookback_exceeded":
        places += ["previous", "newest"]
    elif finding.place != "changing":
        places += ["newest"]
    elif finding.location.startswith(("messages[", "input[")) and " " in finding.location:
        places += ["document"]
    return Edit("call", dict.fromkeys(places, lifetime))


def edit_for_recommendation(recommendation: Recommendation, cause: Cause, place: str) -> Edit | None:
    """`cause` and `place` are those of the difference that it repairs, if any."""
    markers = {marker.after: marker.lifetime_seconds for marker in recommendation.markers}
    if "document" in markers and "newest" in markers:
        return None  # the code for a document makes one message, so it would drop a conversation's history
    if markers or recommendation.change == "remove_markers":
        return Edit("call", {str(after): lifetime for after, lifetime in markers.items()})
    if recommendation.change == "cache_key":
        return Edit("call", cache_key=True)
    rules = cache_rules(recommendation.model, recommendation.api)
    if recommendation.change == "longer_lifetime" and rules.family == "gpt" and not rules.marker_lifetimes:
        return Edit("call", longer_retention=True)
    return _repair(cause, place)


def _repair(cause: Cause, place: str) -> Edit | None:
    return next(
        (edit for (its_cause, start), edit in _REPAIRS.items() if cause == its_cause and place.startswith(start)), None
    )
