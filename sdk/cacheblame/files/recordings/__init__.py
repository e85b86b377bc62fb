"""Cassettes and HAR files, which hold whole HTTP calls."""
