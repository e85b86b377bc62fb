"""The `content` setting: which text may leave a process, or be stored."""

from typing import Literal, get_args

Content = Literal["none", "prompts", "all"]
CONTENT_LEVELS: tuple[Content, ...] = get_args(Content)


def allows(setting: Content, needed: Content) -> bool:
    return CONTENT_LEVELS.index(setting) >= CONTENT_LEVELS.index(needed)
