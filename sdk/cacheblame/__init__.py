"""Explains, prices and groups prompt-cache misses."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cacheblame import budget
    from cacheblame.forks import fork
    from cacheblame.hooks import context, dropped, flush, instrument, notify_compaction, watch
else:

    def __getattr__(name):
        # Each name loads on first use: the commands and the collector import this package too.
        if name not in __all__:
            raise AttributeError(f"module 'cacheblame' has no attribute {name!r}")
        if name == "budget":
            return import_module("cacheblame.budget")
        globals()[name] = getattr(import_module("cacheblame.forks" if name == "fork" else "cacheblame.hooks"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = ["budget", "context", "dropped", "flush", "fork", "instrument", "notify_compaction", "watch"]
