"""Workloads: the traffic that one piece of code sends.

A workload has one project, environment and source, and nearly the same tools and system prompt. Its id comes from
line checksums, so it needs no text.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from cacheblame.model.chunks import CHUNK_BYTES, sized_checksums
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.alignment import Line

# A system prompt opens with fixed instructions. Memory, retrieved text and the environment tend to come later.
_OPENING_CHARACTERS = 2_000
# Shorter lines are headings and punctuation, which different prompts have in common.
_MIN_LINE_SIZE = 12
# With fewer lines than this, the longest one is too likely to be the one that varies.
_MIN_LINES = 5
# `merge_workloads` compares a sample with this many others at most, so that its time stays linear.
_MAX_COMPARISONS = 50
_STRETCH_BYTES = 32 * CHUNK_BYTES  # are unpacked at a time, since only the opening is needed


def workload_id(
    snapshot: Snapshot, baseline: Snapshot | None = None, variant: Snapshot | None = None, *, by_tools: bool = True
) -> int:
    """Incident ids and stored verdicts hold this value, so changing how it is made needs a new DETECTOR_VERSION.

    A miss also gives its `baseline`, and any `variant` of its system prompt that another conversation had. The lines
    that those lack are left out, since they are known to vary. Without `by_tools`, only the system prompt counts.
    """
    has_prompt = snapshot.system or snapshot.tools  # an agent's logs have neither
    return fingerprint((*sender_of(snapshot), _anchor(snapshot, baseline, variant, by_tools) if has_prompt else 0))


def longest_lines(system: Node) -> tuple[int, ...]:
    """The checksums of the lines that can be a workload's anchor, longest first. A short prompt has none."""
    return _opening(system, None).lines


def _anchor(snapshot: Snapshot, baseline: Snapshot | None, variant: Snapshot | None, by_tools: bool) -> int:
    """A number that tells prompts apart, and that a clock, a name, a new tool or most edits leave as it is.

    It is the checksum of the longest line near the start of the system prompt. What varies is mostly a short line,
    or the first or the last one, and an edit seldom hits the one line that was chosen.
    """
    opening = _opening(snapshot.system or EMPTY, _if_other(baseline.system, snapshot.system) if baseline else None)
    if opening.lines:
        if not variant:
            return opening.lines[0]
        theirs = longest_lines(variant.system or EMPTY)
        return next((line for line in opening.lines if line in theirs), opening.lines[0])
    if not (snapshot.tools and snapshot.tools.count):
        return opening.longest_size  # a clock leaves a line's length as it is
    # An agent with a short system prompt is known by its source. Failing that, its tools must tell.
    if snapshot.tags.get("source") or not by_tools:
        return -1
    return _longest_line(snapshot.tools, _if_other(baseline.tools, snapshot.tools) if baseline else None)


def is_same_workload(one: Snapshot, other: Snapshot) -> bool:
    """Whatever their ids, as after an edit of the anchor line."""
    return sender_of(one) == sender_of(other) and _mostly_shared(_line_sizes(one), _line_sizes(other))


def merge_workloads(samples: Iterable[Snapshot]) -> dict[int, int]:
    """Joins the ids of a workload whose anchor line was edited or varies, given one request for each id.

    Each id maps to that of the first sample that has the same sender and most of the same text.
    """
    merged: dict[int, int] = {}
    known: dict[object, list[tuple[int, dict[int, int]]]] = defaultdict(list)
    for sample in samples:
        id, lines, others = workload_id(sample), _line_sizes(sample), known[sender_of(sample)]
        merged[id] = next((other for other, theirs in others if _mostly_shared(lines, theirs)), id)
        if merged[id] == id and len(others) < _MAX_COMPARISONS:
            others.append((id, lines))
    return merged


def sender_of(snapshot: Snapshot) -> tuple[str, str, str]:
    return snapshot.project, snapshot.tags.get("environment", ""), snapshot.tags.get("source", "")


class _Opening(NamedTuple):
    lines: tuple[int, ...]
    longest_size: int = 0  # where there are too few lines


@lru_cache(maxsize=256)
def _opening(system: Node, earlier: Node | None) -> _Opening:
    lines, characters = [], 0
    for checksum, size in _lines(system, earlier):
        if size >= _MIN_LINE_SIZE:
            lines.append((size, checksum))
            characters += size
            if characters > _OPENING_CHARACTERS and len(lines) >= _MIN_LINES:
                break
    if len(lines) < _MIN_LINES:
        return _Opening((), max(lines, default=(0, 0))[0])
    return _Opening(tuple([checksum for _, checksum in sorted(set(lines[1:-1]), reverse=True)]))


@lru_cache(maxsize=256)
def _longest_line(tools: Node, earlier: Node | None) -> int:
    lines = ((size, checksum) for checksum, size in _lines(tools, earlier))
    return max(lines, default=(0, 0))[1]


def _if_other(earlier: Node | None, section: Node | None) -> Node | None:
    return earlier if earlier and earlier.count and section and earlier.id != section.id else None


def _lines(section: Node, earlier: Node | None) -> Iterator[Line]:
    """The lines of a section, or only those that it shares with an earlier one."""
    whole = _packed(section)
    stretches = (whole[start : start + _STRETCH_BYTES] for start in range(0, len(whole), _STRETCH_BYTES))
    lines = chain.from_iterable(map(sized_checksums, stretches))
    if earlier is None:
        return lines
    # The packed form is searched as it is, because only a few lines of a long prompt are asked for.
    theirs = _packed(earlier)
    return (line for line in lines if line[0].to_bytes(4, "little") in theirs)


def _packed(section: Node) -> bytes:
    return b"".join([block.chunks for block in section.all_blocks()])


def _line_sizes(snapshot: Snapshot) -> dict[int, int]:
    """The lines of the system prompt by checksum. The tools count too, where the system prompt says too little."""
    system = snapshot.system or EMPTY
    tools = b"" if longest_lines(system) else _packed(snapshot.tools or EMPTY)
    return dict(sized_checksums(_packed(system) + tools))


def _mostly_shared(ours: dict[int, int], theirs: dict[int, int]) -> bool:
    shared = sum(ours[checksum] for checksum in ours.keys() & theirs.keys())
    return 2 * shared > max(sum(ours.values()), sum(theirs.values()))
