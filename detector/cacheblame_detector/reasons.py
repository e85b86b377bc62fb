"""Moved to results.py."""

from cacheblame_detector.results import Reason, spell_duration

__all__ = ["Reason", "spell_duration"]
