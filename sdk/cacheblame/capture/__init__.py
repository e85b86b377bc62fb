"""What the hook notes about a model call on the application's own thread: its bytes, its tags and its origin.

This package, `integrations/`, `client.py` and `hooks.py` load with the standard library alone and run on Python 3.10,
because `cacheblame run` puts them into programs that do not have cacheblame installed.
"""
