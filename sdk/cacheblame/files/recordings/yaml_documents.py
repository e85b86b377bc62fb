"""Loads a YAML file as plain data, whichever language wrote it."""

from typing import Any

import yaml

from cacheblame.parsing.json_limits import MAX_NESTING, TOO_DEEP

_MAX_EXPANSION = 50  # aliases may repeat data, but a few hundred bytes of them can also stand for gigabytes


class _Loader(yaml.CSafeLoader):
    """Reads a tag of Python's or Ruby's, such as `!!python/tuple`, as the data under it, and runs no code."""


def _untagged(loader: Any, tag: str, node: yaml.Node) -> Any:
    if tag == "!binary":  # Ruby's spelling of "!!binary"
        return loader.construct_yaml_binary(node)
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.add_multi_constructor("", _untagged)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load_documents(data: bytes) -> list[Any]:
    """Raises `ValueError`."""
    try:
        _check_size(data)
        return list(yaml.load_all(data, _Loader))
    except (yaml.YAMLError, LookupError) as error:  # the second for a value that does not fit its tag
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from None


def _check_size(data: bytes) -> None:
    """Walks the events first, since the loader recurses and would crash on deep nesting."""
    total, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []  # the anchor of each open collection, and the total before it
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, len(data) * _MAX_EXPANSION)  # one inside its own anchor has no end
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        if len(opened) > MAX_NESTING:
            raise ValueError(TOO_DEEP)
        if total > len(data) * _MAX_EXPANSION:
            raise ValueError(f"its aliases make it over {_MAX_EXPANSION} times as large")
