"""Keeps the stored incidents current: their totals, their states, and what becomes of them when ids change."""
