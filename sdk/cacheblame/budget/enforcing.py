"""Keeps tool results within their limits. Each result is decided once, so what was sent never changes."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cacheblame.budget.results import Result, turns_of
from cacheblame.budget.saving import PREVIEW_BYTES, is_note, names_saved_file, save, saved_note, saved_path
from cacheblame.client import client
from cacheblame.model.events import BudgetEvent, EventKind, Limits
from cacheblame.model.fingerprints import fingerprint
from cacheblame.parsing.sdk_objects import as_sent
from cacheblame.parsing.values import label
from cacheblame.transport.outcomes import log

UNLIMITED = math.inf

# For each result that has been decided, the note that replaces it, or None if it is sent whole. It is plain JSON.
State = dict[str, str | None]


class Budget:
    """Saves results that are too large in `folder`. One budget can serve any number of conversations and threads.

    `tools` gives single tools a lower limit in characters, or `UNLIMITED`. The other limits are the project's,
    from the collector, unless `limits` fixes them.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, tools: Mapping[str, float] | None = None, limits: Limits | None = None
    ) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._tools = dict(tools or {})
        self._fixed_limits = limits
        for tool, limit in self._tools.items():
            if not isinstance(limit, int | float) or not limit >= 0:
                raise ValueError(f"The limit of {tool!r} must be a number of characters or UNLIMITED, not {limit!r}")
        self._limits()  # starts to fetch them, in time for the first results

    def apply(
        self, messages: Iterable[Any], state: State | None, *, earlier: Iterable[Any] = ()
    ) -> tuple[list[Any], State]:
        """The messages to send, and the state to keep for the conversation's next call. It starts as None.

        With `previous_response_id`, give that response's output as `earlier`: it says which tools were called.
        """
        if not isinstance(state, dict | None) or not all(isinstance(n, str | None) for n in (state or {}).values()):
            raise TypeError("`state` must be None or what `apply` returned")
        sent, state, limits = as_sent(list(messages)), dict(state or {}), self._limits()
        for turn in turns_of(sent, as_sent(list(earlier))):
            fresh = [result for result in turn if result.key not in state]
            for result in turn:
                if (note := state.setdefault(result.key, None)) is not None:
                    result.replace(note)
            if fresh:
                self._decide(turn, fresh, state, limits)
        return sent, state

    def _decide(self, turn: list[Result], fresh: list[Result], state: State, limits: Limits) -> None:
        replaceable = []
        for result in fresh:
            size, limit = result.size, self._limit(result, limits)
            if result.is_empty:
                state[result.key] = note = f"({result.call.tool or 'The tool'} finished with no output.)"
                result.replace(note)
                _report("tool_result_empty", result, 0)
            elif size > limit:
                if self._persist(result, state, int(limit)):
                    _report("tool_result_oversized", result, size, int(limit))
            elif limit != UNLIMITED:
                replaceable.append(result)
        total = remaining = sum(result.size for result in turn)
        largest = max(turn, key=lambda result: result.size)
        for result in sorted(replaceable, key=lambda result: -result.size):
            size = result.size
            if remaining > limits.message and self._persist(result, state, limits.message):
                remaining -= size - result.size
        # What goes out over a limit is not reported from here, because the detector sees it in the request.
        if remaining <= limits.message < total:
            _report("message_oversized", largest, total, limits.message)

    def _limit(self, result: Result, limits: Limits) -> float:
        own = self._tools.get(result.call.tool, limits.tool_result)
        # Saving what was read back from a saved result would make the model read it again for ever.
        if own == UNLIMITED or names_saved_file(result.call.arguments) or is_note(result.text):
            return UNLIMITED
        return limits.tools.get(result.call.tool, min(own, limits.tool_result))

    def _persist(self, result: Result, state: State, limit: int) -> bool:
        text, size = result.text, result.size
        path = saved_path(self._folder, text)
        room = limit - len(saved_note(text, path, 0))
        note = saved_note(text, path, max(0, min(PREVIEW_BYTES, room)))
        if len(note) >= size:
            return False
        try:
            save(text, path)
        except OSError as error:
            log.warning("A tool result of %d characters is sent whole, since it could not be saved: %s", size, error)
            return False
        state[result.key] = note
        result.replace(note)
        _report("tool_result_persisted", result, size, limit)
        return True

    def _limits(self) -> Limits:
        return self._fixed_limits or client.limits()


def already_sent(messages: Iterable[Any]) -> State:
    """The state of a conversation that began without a budget, so that its results stay as they were sent."""
    return {result.key: None for turn in turns_of(as_sent(list(messages)), []) for result in turn}


def _report(kind: EventKind, result: Result, size: int, limit: int | None = None) -> None:
    # The detector gives a saved result the same identity, so the two count once.
    call_id = result.call.id.encode(errors="replace").decode()
    identity = fingerprint((kind, fingerprint(call_id or result.key)))
    tool = label(result.call.tool) or None
    client.report_event(
        BudgetEvent(kind=kind, tool=tool, location=result.location, size=size, limit=limit, identity=identity)
    )
