"""Names and limits that snapshots share with the hook, which must load without any third-party library."""

from typing import Literal

DIMENSIONS = (
    "system_prompt",
    "tool_schemas",
    "model",
    "fast_mode",
    "cache_control",
    "global_cache_strategy",
    "betas",
    "auto_mode",
    "overage",
    "cached_mc",
    "effort",
    "extra_body",
)
MEANINGFUL_TAGS = ("project", "environment", "conversation", "agent", "source", "release")
DEFAULT_PROJECT = "default"
LONGEST_LABEL = 256

CompactionLevel = Literal["tool_result_budget", "snip", "microcompact", "api_microcompact", "collapse", "autocompact"]
