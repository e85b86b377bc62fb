"""Finds the pauses among rows that Claude Code 1.0 copied when it resumed a session.

It stamps the copies with the moment of copying, and only what the user typed keeps its time. So all that is known
about the requests between two prompts is how long they took together.
"""

from cacheblame.model.snapshot import Snapshot

LONG_PAUSE = "long_pause"  # a hint: the cache may have expired just before this request

_LIFETIME_US = 300_000_000  # that version has no other
_REQUEST_US = 10_000_000  # about what one step of a tool loop takes when nobody is waited for


class CopiedRows:
    def __init__(self) -> None:
        self._prompt_us = 0
        self._since_prompt: list[str] = []  # the ids of copied requests
        self._around_pause: list[str] = []

    def paused_before(self, prompt_us: int) -> bool:
        """Takes the time of a prompt. Says whether the copied requests before it leave a lifetime unaccounted for."""
        idle_us = prompt_us - self._prompt_us - len(self._since_prompt) * _REQUEST_US
        paused = bool(self._prompt_us and self._since_prompt) and idle_us > _LIFETIME_US
        if paused:
            self._around_pause = self._since_prompt[1:]  # the first one started with its prompt
        self._prompt_us, self._since_prompt = prompt_us, []
        return paused

    def add(self, request: Snapshot, parent: Snapshot | None) -> list[str]:
        """Takes the next request. If it was warm, the pause came earlier: gives the requests it may precede."""
        if "time_rewritten" in request.hints:
            self._since_prompt.append(request.id)
        if not self._around_pause:
            return []
        earlier, self._around_pause = self._around_pause, []
        was_warm = parent and (request.usage.cache_read_tokens or 0) >= (parent.usage.cache_read_tokens or 0)
        return earlier if was_warm else []
