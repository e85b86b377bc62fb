"""Reading many files at once, in other processes."""

import gc
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from itertools import repeat, takewhile
from multiprocessing import get_context
from pathlib import Path

from cacheblame.files.file import FileReader
from cacheblame.files.reading import Reading
from cacheblame.model.content import Content
from cacheblame.model.prompt import EMPTY, Node


def read_in_pool(paths: Sequence[Path], content: Content, processes: int) -> Iterator[Reading]:
    """In the order of `paths`."""
    pool = ProcessPoolExecutor(processes, get_context("spawn"), initializer=_prepare_worker)
    try:
        for packed in pool.map(_read, paths, repeat(content), chunksize=1 + len(paths) // (processes * 50)):
            yield pickle.loads(packed)[1]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches every process, and one of them speaks for all
    gc.set_threshold(200_000)  # reading makes many objects and few cycles


def _read(path: Path, content: Content) -> bytes:
    reading = FileReader(path, content).read()
    # Each node goes after its parent, or pickle would recurse as deep as a conversation is long.
    nodes: dict[int, Node] = {}
    for snapshot in reading.snapshots:
        for section in (snapshot.tools, snapshot.system, snapshot.all_messages):
            if section:
                new = list(takewhile(lambda node: id(node) not in nodes, section.ancestry()))
                nodes.update((id(node), node) for node in reversed(new))
    pickler = pickle.Pickler(packed := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Node: _reduce}
    pickler.dump((list(nodes.values()), reading))
    return packed.getvalue()


def _reduce(node: Node) -> tuple[Callable[..., Node], tuple[object, ...]]:
    if node.parent is None:
        return _empty, ()
    return Node, (node.parent, node.blocks, dict(node.texts)) if node.texts else (node.parent, node.blocks)


def _empty() -> Node:
    return EMPTY
