"""How each workload's tools, system prompt and settings differ between two releases."""

from collections import Counter, defaultdict
from collections.abc import Callable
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
    old_projects, new_projects = (sums(connection, USAGE, where, (), ["project"]) for where in (before, after))
    changes: list[PromptChange] = []
    unmatched = 0
    for (project,) in sorted(old_projects.keys() & new_projects.keys()):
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
    old_settings, new_settings = {}, {}
    for name in old.settings.keys() & new.settings.keys():
        values = (
            [(each.head.settings[name], each.weight) for each in side if name in each.head.settings]
            for side in workload
        )
        old_settings[name], new_settings[name] = _usual(*values)
    old_parts, new_parts = {}, {}
    for name in ("model", "tools", "system"):
        values = ([(getattr(each.head, name), each.weight) for each in side] for side in workload)
        old_parts[name], new_parts[name] = _usual(*values)
    return replace(old, settings=old_settings, **old_parts), replace(new, settings=new_settings, **new_parts)


def _usual(before: list[tuple[Any, float]], after: list[tuple[Any, float]]) -> tuple[Any, Any]:
    """Of values with weights, the commonest in each release. They are made equal if both releases vary alike."""
    old, new = _variants(before), _variants(after)
    old_key, new_key = next(iter(old)), next(iter(new))
    comes_and_goes = old_key in new and new_key in old
    text_varies = all(len(side) > 1 and all(isinstance(each, Node) for each in side.values()) for side in (old, new))
    if comes_and_goes or (text_varies and _outline(list(old.values())) == _outline(list(new.values()))):
        return old[old_key], old[old_key]
    return old[old_key], new[new_key]


def _variants(weighted: list[tuple[Any, float]]) -> dict[object, Any]:
    """The distinct values, commonest first, under keys by which those of two releases can be matched."""
    values, weights = {}, defaultdict[object, float](float)
    for value, weight in weighted:
        key: object = value.id if isinstance(value, Node) else repr(value)
        values[key] = value
        weights[key] += weight
    return {key: values[key] for key in sorted(weights, key=weights.__getitem__, reverse=True)}


def _outline(variants: list[Node]) -> list[object]:
    """The first variant's lines. One that most variants lack, such as a clock or an id, counts only by its size."""
    lines = [
        [(chunk.checksum, chunk.size) for block in node.all_blocks() for chunk in iter_chunks(block.chunks)]
        for node in variants
    ]
    holders = Counter(line for own in lines for line in set(own))
    return [line if 2 * holders[line] > len(variants) else line[1] for line in lines[0]]


def _opening(head: Snapshot, loader: Loader) -> str:
    blocks = head.system.all_blocks() if head.system else []
    text = loader.text(max(blocks, key=lambda block: block.size).fingerprint) if blocks else None
    return " ".join((text or "")[:200].split())[:80]
