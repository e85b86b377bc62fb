"""Hooks in the providers' SDKs, which keep the bytes of each model call, and the sender that ships them."""

from cacheblame.hooks.clients import watch
from cacheblame.hooks.compaction import notify_compaction
from cacheblame.hooks.delivery import flush, report_event
from cacheblame.hooks.observing import observe
from cacheblame.hooks.settings import current_settings
from cacheblame.hooks.tagging import context
from cacheblame.transport.outcomes import dropped

__all__ = ["context", "current_settings", "dropped", "flush", "notify_compaction", "observe", "report_event", "watch"]
