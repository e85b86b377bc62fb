"""The simulated shop's back-office jobs. They break no cache, and so raise no incident, but they waste money."""

from cacheblame_cli.demo import shop
from cacheblame_cli.demo.agents import ConversationStart
from cacheblame_cli.demo.conversation import SimulatedCall
from cacheblame_cli.demo.rendering import Json

_TRIAGE_FIXED_DAYS_AGO = 5


def invoice_check(start: ConversationStart) -> SimulatedCall:
    """One message holds the invoice, and behind it the rules that never change. Nothing is marked."""
    lines = range(start.random.randint(20, 50))
    invoice = "\n".join(f"Item {start.random.getrandbits(40)}: {start.random.randrange(900)} euros" for _ in lines)
    text = f"Invoice {start.random.getrandbits(32)}:\n{invoice}\n{shop.prompt('invoice_rules')}"
    return _call(start, "invoice-check", "claude-opus-4-1", {"messages": [{"role": "user", "content": text}]})


def review_triage(start: ConversationStart) -> SimulatedCall:
    """Calls come about half an hour apart. Some days ago, the job followed the advice to cache for an hour."""
    is_fixed = start.demo_end_seconds - start.time_seconds < _TRIAGE_FIXED_DAYS_AGO * 86_400
    marker = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if is_fixed else {}
    system = [{"type": "text", "text": shop.prompt("triage"), **marker}]
    review = f"Review {start.random.getrandbits(32)}: {start.random.choice(shop.QUESTIONS)}"
    prompt = {"system": system, "messages": [{"role": "user", "content": review}]}
    return _call(start, "review-triage", "claude-sonnet-4-6", prompt)


def _call(start: ConversationStart, source: str, model: str, prompt: Json) -> SimulatedCall:
    request = {"model": model, "max_tokens": 1_000, **prompt}
    tags = {"environment": start.environment, "source": source}
    return SimulatedCall(start.time_seconds, request, [{"type": "text", "text": "Nothing needs attention."}], tags)
