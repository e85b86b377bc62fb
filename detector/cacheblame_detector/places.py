"""Folds the places that differ only by an id or a name, so that one fault is one incident.

Incident ids hash what `folded_place` returns. Changing it, or the list of words, needs a new DETECTOR_VERSION.
"""

import re
from collections.abc import Sequence
from functools import lru_cache, reduce

from rapidfuzz.distance import Postfix, Prefix

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Finding, Reason

TITLE_SAMPLE = 20  # the findings at each end of an incident from which its title is made

_TOOL = "tool "  # starts the place of a tool whose definition changes
_ID = re.compile(r"(?=[a-z]*\d)[a-z\d]{4,}(?:-[a-f\d]{4,})*", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_WORD_OR_SEPARATOR = re.compile(rf"{_WORD.pattern}|.", re.DOTALL)
# What tools are commonly named with. Any other word in a tool's name may be a tenant's or a user's.
_TOOL_WORDS = frozenset(
    """add agent ask bash browse call cancel check code create delete docs edit email execute fetch file files find
    get glob grep list load logs lookup mcp memory message open order orders post query read remove run save search
    send set shell skill sql submit task tests ticket tool update user view web write""".split()  # noqa: SIM905
)


def is_in_a_tool(reason: Reason) -> bool:
    return reason.cause == "tools_changed" and reason.place.startswith(_TOOL)


def folded_place(reason: Reason, request: Snapshot) -> str:
    if is_in_a_tool(reason):
        return _tool_place(reason.place.removeprefix(_TOOL), request)
    return _ID.sub("*", reason.place)


def title_of(findings: Sequence[Finding]) -> str:
    """An incident's title, from its findings in order. It has `*` for what was folded: "The tool search_* changes"."""
    sample = [*findings[:TITLE_SAMPLE], *findings[-TITLE_SAMPLE:]]
    return reduce(common_title, {each.place: each.title for each in reversed(sample)}.values())


def common_title(first: str, second: str) -> str:
    if first == second:
        return first
    one, other = (_WORD_OR_SEPARATOR.findall(title) for title in (first, second))
    start = Prefix.similarity(one, other)
    end = len(one) - Postfix.similarity(one[start:], other[start:])
    return re.sub(r"\*+", "*", "".join([*one[:start], "*", *one[end:]]))


def may_fold(finding: Finding) -> bool:
    """Whether other findings of its incident can have another place."""
    return finding.place.startswith(_TOOL) or bool(_ID.search(finding.place))


def _tool_place(name: str, request: Snapshot) -> str:
    """`search_acme` and `search_zenith` are one place, unless one request has both: then they are two tools."""
    words = _common_words(name)
    alike = [tool.name for tool in (request.tools or EMPTY).all_blocks() if _common_words(tool.name) == words]
    return f"{_TOOL}{words} {alike.index(name) if name in alike else 0}"


@lru_cache(maxsize=4_096)
def _common_words(name: str) -> str:
    return " ".join(word for word in map(str.lower, _WORD.findall(name)) if word in _TOOL_WORDS)
