"""What a page's `draw` function returns, for `frame` to place."""

from collections.abc import Sequence
from dataclasses import dataclass

from cacheblame_dashboard.parts.elements import Child


@dataclass(frozen=True)
class View:
    title: str
    body: Sequence[Child]
    controls: Sequence[Child] = ()
    section: str = ""  # the list that this page is one item of
    subject: str = ""  # that item's name, for the window's title
