"""Moved to results.py."""

from cacheblame_detector.results import CAUSES, RELATION_TEXT, Cause, Finding, Owner, Relation, Verdict, owner_of

__all__ = ["CAUSES", "RELATION_TEXT", "Cause", "Finding", "Owner", "Relation", "Verdict", "owner_of"]
