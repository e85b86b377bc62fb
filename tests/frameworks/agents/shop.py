"""What the agents have in common. Each answers three questions in one conversation, with a tool call for each.

FAULT=clock puts the time into the system prompt, and FAULT=reorder swaps the tools at each question.
"""

import os
from datetime import UTC, datetime

if os.environ.get("INSTRUMENT"):
    import cacheblame

    cacheblame.instrument()

CLAUDE = "claude-sonnet-4-5"
QUESTIONS = [f"Where is order {number}?" for number in (81, 82, 83)]
_RULES = "".join(f"Rule {number}: answer plainly and briefly.\n" for number in range(600))


def find_order(number: str) -> str:
    """Says where an order is."""
    return f"Order {number} is in the van."


def refund_order(number: str) -> str:
    """Refunds an order."""
    return f"Order {number} is refunded."


def system_prompt():
    clock = f"The time is {datetime.now(UTC).isoformat()}.\n" if os.environ.get("FAULT") == "clock" else ""
    return f"You help the customers of a shop.\n{clock}{_RULES}"


def tools(turn):
    return (
        [refund_order, find_order] if os.environ.get("FAULT") == "reorder" and turn % 2 else [find_order, refund_order]
    )


def chat_tools(turn):
    """As OpenAI's chat format describes them."""
    schema = {"type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]}
    functions = [{"name": tool.__name__, "description": tool.__doc__, "parameters": schema} for tool in tools(turn)]
    return [{"type": "function", "function": function} for function in functions]
