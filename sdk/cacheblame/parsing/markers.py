"""Places a request's cache breakpoints, and says which lifetimes and scopes they use."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cacheblame.model.prompt import Marker, Section
from cacheblame.parsing.blocks import Breakpoint
from cacheblame.parsing.chains import Chain

_TTL = re.compile(r"([0-9]{1,5})([smh])")
_SECONDS = {"s": 1, "m": 60, "h": 3_600}


class Markers(NamedTuple):
    positions: tuple[Marker, ...]
    cache_control: list[str] | None
    global_cache_strategy: Section | None


def place_markers(chains: Mapping[Section, Chain], automatic: Breakpoint | None, default_ttl: str) -> Markers:
    """`chains` are in cache order. `automatic` asks for a marker on the last block that can carry one."""
    placed: dict[tuple[Section, int], Breakpoint] = {}
    last: tuple[Section, int] | None = None
    for section, (node, marks) in chains.items():
        for blocks_before, mark in marks:
            if position := (section, blocks_before - 1) if blocks_before else last:
                placed.setdefault(position, mark)
        last = (section, node.count - 1) if node.count else last
    if automatic and (position := next(_eligible(chains), None)):
        placed.setdefault(position, automatic)
    in_use = {mark.ttl or default_ttl for mark in placed.values()} | {mark.scope for mark in placed.values()}
    order = list(chains)
    return Markers(
        tuple(
            Marker(section, index, _seconds(placed[section, index].ttl or default_ttl))
            for section, index in sorted(placed, key=lambda place: (order.index(place[0]), place[1]))
        ),
        sorted(in_use - {""}) or None,
        next((section for (section, _), mark in placed.items() if mark.scope == "global"), None),
    )


def _eligible(chains: Mapping[Section, Chain]) -> Iterator[tuple[Section, int]]:
    """The blocks that can carry a marker, last first."""
    for section, chain in reversed(list(chains.items())):
        for node in chain.node.ancestry():
            for back, block in enumerate(reversed(node.blocks), 1):
                if block.kind != "thinking":
                    yield section, node.count - back


def _seconds(ttl: str) -> int:
    found = _TTL.fullmatch(ttl)
    return int(found[1]) * _SECONDS[found[2]] if found else 0
