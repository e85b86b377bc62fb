"""The diff of two requests as unified text, for the store's loader."""

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.build import TextOf, build_diff
from cacheblame_detector.diff.unified import unified_text


def unified_diff(old: Snapshot, new: Snapshot, text: TextOf) -> str:
    return unified_text(build_diff(old, new, text))
