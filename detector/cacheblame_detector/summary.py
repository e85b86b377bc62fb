"""Moved to results.py."""

from cacheblame_detector.results import Summary, known_sum

__all__ = ["Summary", "known_sum"]
