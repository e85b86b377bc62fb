"""Totals that are kept current as rows come and go, so that charts need not read every request."""
