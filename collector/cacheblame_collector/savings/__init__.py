"""Replays each project's latest traffic in the background, and keeps the forecast for pages and the API."""
