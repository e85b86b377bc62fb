"""Runs the detector on stored requests, and keeps its verdicts current."""
