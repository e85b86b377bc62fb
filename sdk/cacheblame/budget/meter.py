"""Measures how full a conversation's context window is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cacheblame.budget.estimates import estimate_tokens
from cacheblame.budget.replies import read_response
from cacheblame.budget.results import calls_in
from cacheblame.client import client
from cacheblame.model.events import BudgetEvent
from cacheblame.parsing.sdk_objects import as_sent

# A request's keyword arguments, or only its messages.
Context = Mapping[str, Any] | Sequence[Any]

_FIRST_EXTRACTION_TOKENS = 10_000
_TOKENS_BETWEEN_EXTRACTIONS = 5_000
_CALLS_BETWEEN_EXTRACTIONS = 3


@dataclass
class Meter:
    """Measures one conversation's context. `Meter(**dataclasses.asdict(meter))` carries on where it left off."""

    window_tokens: int
    output_limit: int | None = None  # the requests' max_tokens

    # The last recorded call: what the provider counted, and what `estimate_tokens` makes of the same content.
    exact_prompt: int = 0
    exact_output: int = 0
    estimated_prompt: int = 0
    estimated_output: int = 0
    # The context at the last memory extraction.
    extracted_tokens: int | None = None
    extracted_calls: int = 0

    def record(self, sent: Context, response: Any) -> None:
        """Records a call's exact usage. A response without usage changes nothing."""
        usage, written = read_response(response)
        if usage:
            self.estimated_prompt, self.estimated_output = estimate_tokens(sent), estimate_tokens(written)
            self.exact_prompt = usage.prompt_tokens
            self.exact_output = self.estimated_output if usage.output_tokens is None else usage.output_tokens

    def tokens(self, context: Context) -> int:
        """The last exact usage, plus an estimate of what came since."""
        estimate = estimate_tokens(context)
        if estimate < self.estimated_prompt:  # history was cut: keep only the tokens that estimates do not see
            return estimate + max(0, self.exact_prompt - self.estimated_prompt)
        # Subtracting, rather than looking for the response, also counts results that sit between its fragments.
        since = max(0, estimate - self.estimated_prompt - self.estimated_output)
        return self.exact_prompt + self.exact_output + since

    @property
    def compaction_line(self) -> int:
        return client.limits().compaction_line(self.window_tokens, self.output_limit)

    def should_compact(self, context: Context) -> bool:
        return self.tokens(context) > self.compaction_line

    def extraction_due(self, context: Context) -> bool:
        tokens = self.tokens(context)
        if self.extracted_tokens is None:
            return tokens >= _FIRST_EXTRACTION_TOKENS
        # After a compaction, growth counts from the smaller context.
        calls = _tool_calls(context)
        self.extracted_tokens, self.extracted_calls = (
            min(self.extracted_tokens, tokens),
            min(self.extracted_calls, calls),
        )
        return (
            tokens - self.extracted_tokens >= _TOKENS_BETWEEN_EXTRACTIONS
            and calls - self.extracted_calls >= _CALLS_BETWEEN_EXTRACTIONS
        )

    def extracted(self, context: Context) -> None:
        """Says that the application has extracted memory from this context."""
        self.extracted_tokens, self.extracted_calls = self.tokens(context), _tool_calls(context)
        client.report_event(BudgetEvent(kind="memory_extraction", size=self.extracted_tokens))


def _tool_calls(context: Context) -> int:
    messages = context.get("messages") or context.get("input") if isinstance(context, Mapping) else context
    return sum(1 for message in as_sent(messages) or () if isinstance(message, dict) for _ in calls_in(message))
