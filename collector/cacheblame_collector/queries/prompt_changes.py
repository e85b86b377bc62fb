"""How each workload's tools, system prompt and settings differ between two releases.

Workloads are not stored, so they are found from a sample of each source's latest requests.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, Row, select

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.paging import newest
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.queries.results import PromptChange
from cacheblame_collector.queries.rollup_sources import USAGE
from cacheblame_collector.queries.sums import sums
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.compare import dimension_states
from cacheblame_detector.diff.parts import Detail
from cacheblame_detector.diff.unified import unified_text
from cacheblame_detector.workloads import merge_workloads, workload_id

_MAX_SOURCES = 20  # of each release, the busiest
_SCANNED = 1_000  # of a source's latest requests, whose sizes are read
_SAMPLED = 24  # of those, whose prompts are read
_SIZES = select(*tables.requests.c["time_us", "tiebreak", "model", "system_weight", "tools_weight", "context_tokens"])


class _Sample(NamedTuple):
    head: Snapshot  # a request without its messages, which differ from one conversation to the next
    is_after: bool
    weight: float  # how many requests it stands for


class _Workload(NamedTuple):
    before: list[_Sample]
    after: list[_Sample]


def prompt_changes(
    connection: Connection, before: Filter, after: Filter, detail: Detail
) -> tuple[list[PromptChange], int]:
    """The changes, of the busiest workload first; and how many workloads were seen in only one of the releases."""
    sources = [_busiest_sources(connection, where) for where in (before, after)]
    changes: list[PromptChange] = []
    unmatched = 0
    for project in sorted(sources[0].keys() & sources[1].keys()):
        loader = Loader(connection, project, depth=1)
        samples = [
            _Sample(head, where is after, weight)
            for where, own in zip((before, after), sources, strict=True)
            for source in own[project]
            for head, weight in _sample(connection, loader, replace(where, project=project, source=source))
        ]
        workloads = _matched(samples)
        both = [each for each in workloads if each.before and each.after]
        unmatched += len(workloads) - len(both)
        for workload in sorted(both, key=lambda each: -sum(sample.weight for sample in each.after)):
            old, new = map(_typical, workload)
            if diff := build_diff(old, new, loader.text, detail):
                changed = [name for name, state in dimension_states(old, new).items() if state == "changed"]
                source = new.tags.get("source", "")
                changes.append(PromptChange(project, source, changed, unified_text(diff), diff, _opening(new, loader)))
    return changes, unmatched


def _busiest_sources(connection: Connection, where: Filter) -> dict[str, list[str]]:
    totals = sums(connection, USAGE, where, (), ["project", "source"])
    sources: dict[str, list[str]] = defaultdict(list)
    for project, source in sorted(totals, key=lambda key: (-totals[key]["requests"], key))[:_MAX_SOURCES]:
        sources[project].append(source)
    return sources


def _sample(connection: Connection, loader: Loader, where: Filter) -> Iterator[tuple[Snapshot, float]]:
    """Requests of each size are sampled apart, so that many title calls cannot hide one call of the main agent."""
    groups: dict[object, list[Row[Any]]] = defaultdict(list)
    for row in newest(connection, USAGE, _SIZES, where, None, _SCANNED).rows:
        if row.system_weight is None:
            groups[row.model, (row.context_tokens or 0).bit_length()].append(row)
        else:
            groups[row.model, f"{row.system_weight:.1e}", f"{row.tools_weight:.1e}"].append(row)
    busiest = sorted(groups.values(), key=len, reverse=True)[:_SAMPLED]
    weights: dict[Position, float] = {}
    for rows in busiest:
        chosen = rows[:: -(-len(rows) // (_SAMPLED // len(busiest)))]
        weights |= dict.fromkeys(map(position_of, chosen), len(rows) / len(chosen))
    for position, snapshot in sorted(loader.snapshots(weights).items(), reverse=True):
        yield replace(snapshot, messages=None, scope={}), weights[position]


def _matched(samples: list[_Sample]) -> list[_Workload]:
    """First within each source, then across them: a source is by default a function's name, which can be changed."""
    found = _grouped(samples, lambda head: {"source": head.tags.get("source", "")})
    alone = [sample for each in found if not all(each) for side in each for sample in side]
    found = [*filter(all, found), *_grouped(alone, lambda _: {})]
    # If one prompt went and one for the same model came, it was rewritten.
    gone, new = ([each for each in found if not each[side]] for side in (1, 0))
    if len(gone) == len(new) == 1 and gone[0].before[0].head.model == new[0].after[0].head.model:
        return [*filter(all, found), _Workload(gone[0].before, new[0].after)]
    return found


def _grouped(samples: list[_Sample], tags_of: Callable[[Snapshot], dict[str, str]]) -> list[_Workload]:
    """The environment is left out, so that a release in staging can be compared with the one in production."""
    heads = [replace(sample.head, tags=tags_of(sample.head)) for sample in samples]
    ids = list(map(workload_id, heads))
    merged = merge_workloads(dict(zip(ids, heads, strict=True)).values())
    workloads: dict[int, _Workload] = defaultdict(lambda: _Workload([], []))
    for id, sample in zip(ids, samples, strict=True):
        workloads[merged[id]][sample.is_after].append(sample)
    return list(workloads.values())


def _typical(samples: list[_Sample]) -> Snapshot:
    """The latest request with the commonest prompt, so that a tool which comes and goes is not taken for a change."""

    def prompt(sample: _Sample) -> object:
        return sample.head.model, sample.head.tools, sample.head.system

    weights: Counter[object] = Counter()
    for sample in samples:
        weights[prompt(sample)] += round(sample.weight)
    return max(samples, key=lambda sample: weights[prompt(sample)]).head


def _opening(head: Snapshot, loader: Loader) -> str:
    blocks = head.system.all_blocks() if head.system else []
    text = loader.text(max(blocks, key=lambda block: block.size).fingerprint) if blocks else None
    return " ".join((text or "")[:200].split())[:80]
