"""Finds the earlier request that a request is compared with."""
