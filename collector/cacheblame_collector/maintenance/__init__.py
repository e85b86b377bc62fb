"""Retention, deletion, backup and judging stored traffic again."""
