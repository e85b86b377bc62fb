"""Where a command gets briefs from: capture files, or a collector."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.files.cores import analyze_with_status
from cacheblame_cli.files.inputs import load_inputs
from cacheblame_cli.options import Query
from cacheblame_detector.detector import Detector
from cacheblame_detector.fixes.brief import Brief
from cacheblame_detector.savings.results import Recommendation, Savings


def read_briefs(paths: Sequence[Path], detector: Detector) -> tuple[CapturedBriefs, Savings]:
    snapshots = load_inputs(paths).snapshots
    analysis = analyze_with_status(snapshots, detector)
    savings = analysis.savings
    return CapturedBriefs(snapshots, analysis.incidents, analysis.findings, savings.recommendations), savings


def worth_showing(incident_ids: Sequence[str], recommendations: Iterable[Recommendation]) -> list[str]:
    """The ids of the incidents, and of the recommendations that do not only repeat one of them."""
    further = (each for each in recommendations if each.markers or set(each.incident_ids).isdisjoint(incident_ids))
    return [*incident_ids, *(each.id for each in further)]


def fetch_brief(query: Query, id: str) -> Brief:
    return msgspec.convert(query("briefs", id), Brief)
