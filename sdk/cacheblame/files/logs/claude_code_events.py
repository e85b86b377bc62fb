"""What the rows between two responses of Claude Code say has happened: commands, compactions and the like."""

import re

from cacheblame.files.logs.claude_code_rows import Message, Row
from cacheblame.files.logs.common import Interval
from cacheblame.model.snapshot import CompactionLevel
from cacheblame.parsing.times import parse_time

BOUNDARIES: dict[str | None, CompactionLevel] = {
    "compact_boundary": "autocompact",
    "microcompact_boundary": "microcompact",
}
_ATTACHMENT_HINTS = {
    *("deferred_tools_delta", "mcp_instructions_delta", "agent_listing_delta", "skill_listing", "command_permissions"),
    *("plan_mode", "plan_mode_exit", "auto_mode", "auto_mode_exit", "date_change"),
}
_COMMAND = re.compile(r"<command-name>/(model|effort|fast|mcp|login|config|output-style|plugin|reload-plugins)<")


def read_typed(row: Row, message: Message, since: Interval, text: bytes) -> None:
    """Takes a message that the user typed."""
    if b'"[Request interrupted by user' in text:
        since.hint("interrupted")
    _hint_command(since, message.content)
    if isinstance(message.content, str) and message.content.startswith("<command-message>"):  # not a built-in
        start_skill(since)
    else:
        since.state("skill", False)
        since.state("thinking_change", row.thinking_metadata)


def read_event(row: Row, since: Interval) -> None:
    if row.attachment:
        since.prompt(time_of_row(row))
        if row.attachment.type in _ATTACHMENT_HINTS:
            since.hint(row.attachment.type)
        elif row.attachment.hook_name == "SessionStart:resume":
            since.hint("resume")
    elif row.subtype in BOUNDARIES:
        since.prompt(time_of_row(row))
        since.compaction = since.compaction or BOUNDARIES[row.subtype]
    elif row.subtype == "api_error":  # the attempt that succeeded started after it
        since.prompt(time_of_row(row))
        since.hint("api_error")
    elif row.subtype == "away_summary":
        since.hint("away_summary")
    elif row.subtype == "local_command":
        _hint_command(since, row.content)


def start_skill(since: Interval) -> None:
    """A skill or custom command is in force until the user's next message.

    In the versions that log a thinking setting with each message, it replaces that setting meanwhile.
    """
    since.state("skill", True)
    since.state("thinking_change", "skill")


def _hint_command(since: Interval, text: object) -> None:
    if isinstance(text, str) and text.startswith("<command-") and (found := _COMMAND.search(text)):
        since.hint(f"command_{found[1].replace('-', '_')}")


def time_of_row(row: Row) -> int:
    return 0 if row.timestamp is None else parse_time(row.timestamp)
