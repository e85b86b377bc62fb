"""Moved to results.py."""

from cacheblame_detector.results import time_of

__all__ = ["time_of"]
