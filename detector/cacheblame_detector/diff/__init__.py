"""Compares two requests and shows what differs."""
