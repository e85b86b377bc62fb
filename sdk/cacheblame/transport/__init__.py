"""Sends snapshots to a collector."""
