"""Keeps tool output from flooding a context, without breaking its cache."""

from cacheblame.budget.counting import CountUnavailableError, count_tokens, count_tokens_async
from cacheblame.budget.descriptions import cap_descriptions
from cacheblame.budget.enforcing import UNLIMITED, Budget, State, already_sent
from cacheblame.budget.estimates import estimate_tokens
from cacheblame.budget.meter import Meter
from cacheblame.model.events import Limits

__all__ = [
    "UNLIMITED",
    "Budget",
    "CountUnavailableError",
    "Limits",
    "Meter",
    "State",
    "already_sent",
    "cap_descriptions",
    "count_tokens",
    "count_tokens_async",
    "estimate_tokens",
]
