"""Finds the lines and commits behind an incident, in a checkout on this machine."""
