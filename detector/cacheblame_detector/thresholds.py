"""Moved to results.py."""

from cacheblame_detector.results import Thresholds

__all__ = ["Thresholds"]
