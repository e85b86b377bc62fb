"""Decides whether a request missed the cache, and why."""
