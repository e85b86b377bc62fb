"""How each workload's tools, system prompt and settings differ between two releases."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from cacheblame.model.chunks import iter_chunks
from cacheblame.model.prompt import Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.results import PromptChange
from cacheblame_collector.queries.rollup_sources import USAGE
from cacheblame_collector.queries.sums import sums
from cacheblame_collector.queries.workload_samples import sample_workloads
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.compare import dimension_states
from cacheblame_detector.diff.parts import Detail
from cacheblame_detector.diff.unified import unified_text
from cacheblame_detector.workloads import merge_workloads, workload_id


class _Sample(NamedTuple):
    head: Snapshot  # a request without its messages, which differ from one conversation to the next
    is_after: bool
    weight: float  # how many requests it stands for


class _Workload(NamedTuple):
    before: list[_Sample]  # latest first
    after: list[_Sample]


def prompt_changes(
    connection: Connection, before: Filter, after: Filter, detail: Detail
) -> tuple[list[PromptChange], int]:
    """The changes, of the busiest workload first; and how many workloads could not be compared."""
    projects = (sums(connection, USAGE, where, (), ["project"]).keys() for where in (before, after))
    changes: list[PromptChange] = []
    unmatched = 0
    for (project,) in sorted(next(projects) & next(projects)):
        loader, samples = Loader(connection, project, depth=1), []
        for is_after, where in ((False, before), (True, after)):
            weights, left_out = sample_workloads(connection, project, where)
            unmatched += left_out
            samples += [
                _Sample(replace(snapshot, messages=None, scope={}), is_after, weights[position])
                for position, snapshot in sorted(loader.snapshots(weights).items(), reverse=True)
            ]
        workloads = _matched(samples)
        both = [each for each in workloads if each.before and each.after]
        unmatched += len(workloads) - len(both)
        for workload in sorted(both, key=lambda each: -sum(sample.weight for sample in each.after)):
            old, new = _typical_requests(workload)
            if diff := build_diff(old, new, loader.text, detail):
                changed = [name for name, state in dimension_states(old, new).items() if state == "changed"]
                source = new.tags.get("source", "")
                changes.append(PromptChange(project, source, changed, unified_text(diff), diff, _opening(new, loader)))
    return changes, unmatched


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


def _typical_requests(workload: _Workload) -> tuple[Snapshot, Snapshot]:
    """For each release, a request that is put together from its usual model, tools, system prompt and settings."""
    old, new = (side[0].head for side in workload)
    parts = {name: _usual(workload, attrgetter(name)) for name in ("model", "tools", "system")}
    settings = {name: _usual(workload, partial(_setting, name)) for name in old.settings.keys() & new.settings.keys()}
    old, new = (
        replace(
            head,
            settings={name: pair[side] for name, pair in settings.items()},
            **{name: pair[side] for name, pair in parts.items()},
        )
        for side, head in enumerate((old, new))
    )
    return old, new


def _setting(name: str, head: Snapshot) -> Any:
    return head.settings.get(name)


def _usual(workload: _Workload, part_of: Callable[[Snapshot], Any]) -> tuple[Any, Any]:
    """A part's commonest value in each release. They are made equal if it varies in the same way within both."""
    values: dict[object, Any] = {}
    before, after = weights = defaultdict[object, float](float), defaultdict[object, float](float)
    for side, own in zip(workload, weights, strict=True):
        for sample in side:
            value = part_of(sample.head)
            key = value.id if isinstance(value, Node) else repr(value)
            values[key] = value
            own[key] += sample.weight
    old, new = (max(own, key=own.__getitem__) for own in weights)
    comes_and_goes = old in after and new in before
    outlines = (_outline(values[key], [values[each] for each in own]) for key, own in ((old, before), (new, after)))
    return values[old], values[old if comes_and_goes or next(outlines) == next(outlines) else new]


def _outline(usual: Any, variants: list[Any]) -> object:
    """A prompt's lines. One that differs among its variants, as a clock or an id does, counts only by its size."""
    if len(variants) == 1 or not all(isinstance(each, Node) for each in variants):
        return object()  # equal to no other outline
    own, *others = (
        [(chunk.checksum, chunk.size) for block in node.all_blocks() for chunk in iter_chunks(block.chunks)]
        for node in (usual, *variants)
    )
    fixed = set(own).intersection(*others)
    return [line if line in fixed else line[1] for line in own]


def _opening(head: Snapshot, loader: Loader) -> str:
    blocks = head.system.all_blocks() if head.system else []
    text = loader.text(max(blocks, key=lambda block: block.size).fingerprint) if blocks else None
    return " ".join((text or "")[:200].split())[:80]
