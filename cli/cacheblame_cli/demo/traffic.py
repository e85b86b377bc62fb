"""The demo's traffic: what a small fleet of agents did in the days up to now."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from math import cos, tau
from random import Random

from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo.agents import ConversationStart, Scenario, coding_session, pull_request_review, support_chat
from cacheblame_cli.demo.back_office import invoice_check, review_triage
from cacheblame_cli.demo.conversation import SimulatedCall
from cacheblame_cli.demo.provider import Provider
from cacheblame_cli.demo.releases import DAY_SECONDS

# By days ago: the first coding session after that time plays the scenario.
_SCENARIOS: dict[float, Scenario] = {
    6.8: "long_log",
    6.5: "no_match",
    6.2: "marathon",
    5.9: "late_tool",
    5.4: "saved_output",
    5.0: "long_log",
    4.6: "no_match",
    3.5: "saved_output",
    2.6: "no_match",
    2.2: "late_tool",
    1.9: "long_log",
    1.6: "saved_output",
    1.3: "trimmed_result",
    0.98: "parallel_logs",
    0.7: "late_tool",
}


def demo_snapshots(now_seconds: float, days: int = 7) -> list[Snapshot]:
    """In order of time, as the hook would send them. Only the last week has faults, other than expiries."""
    provider, reader = Provider(), Reader("prompts")
    snapshots = []
    for call in sorted(_calls(now_seconds, days), key=lambda call: call.time_seconds):
        if call.time_seconds > now_seconds:
            break
        exchange = provider.answer(call.request, call.reply, call.time_seconds, call.tags)
        if call.compacted:
            exchange.compacted, exchange.compaction_level = True, "autocompact"
        if snapshot := reader.read(exchange):
            snapshots.append(snapshot)
    return snapshots


def _calls(now_seconds: float, days: int) -> Iterator[SimulatedCall]:
    starts = partial(_starts, now_seconds - days * DAY_SECONDS, now_seconds)
    scenarios = dict(_SCENARIOS)
    for start in starts("coding", per_day=4):
        due = next((ago for ago in scenarios if start.time_seconds >= now_seconds - ago * DAY_SECONDS), None)
        yield from coding_session(start, None if due is None else scenarios.pop(due))
    for start, slow in zip(starts("support", per_day=5), cycle([False, True, False])):
        yield from support_chat(start, slow)
    for start in starts("smoke test", per_day=1, environment="staging"):
        yield from support_chat(start)
    for start in starts("review", per_day=1):
        yield from pull_request_review(start)
    yield from map(invoice_check, starts("invoices", per_day=45))
    yield from map(review_triage, starts("triage", per_day=45))


def _starts(
    moment: float, now_seconds: float, name: str, per_day: int, environment: str = "production"
) -> Iterator[ConversationStart]:
    """When conversations start: at all hours, and twice as often at 11:00 UTC as at 23:00."""
    random = Random(name)
    while moment < now_seconds:
        yield ConversationStart(Random(random.random()), moment, environment, now_seconds)
        due = random.uniform(0.8, 1.2)
        while due > 0:
            moment += 60
            due -= 60 * per_day / DAY_SECONDS * (1 + cos(tau * (moment / DAY_SECONDS - 11 / 24)) / 3)
