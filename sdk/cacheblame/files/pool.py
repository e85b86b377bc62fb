"""Reads many files at once, in several processes."""

import gc
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from itertools import takewhile
from multiprocessing import get_context
from pathlib import Path

from cacheblame.files.file import FileReader
from cacheblame.files.reading import Reading
from cacheblame.model.content import Content
from cacheblame.model.prompt import EMPTY, Node

GC_THRESHOLD = 200_000  # reading makes many objects and few cycles
_TASKS_PER_PROCESS = 50  # enough for all to finish at nearly the same time


def read_in_pool(paths: Sequence[Path], content: Content, processes: int) -> Iterator[Reading]:
    """Readings in the order of `paths`. This process is one of the `processes`: it reads whenever it would wait."""
    size = 1 + len(paths) // (processes * _TASKS_PER_PROCESS)
    tasks = [paths[start : start + size] for start in range(0, len(paths), size)]
    # A forked worker need not import anything. Forking is safe only on Linux, and with no other thread running.
    method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    pool = ProcessPoolExecutor(processes - 1, get_context(method), initializer=_prepare_worker)
    try:
        futures = [pool.submit(_read_packed, task, content) for task in tasks]
        not_started = (number for number, future in enumerate(futures) if future.cancel())
        read_here: dict[int, list[Reading]] = {}
        for number, future in enumerate(futures):
            while not future.done() and (taken := next(not_started, None)) is not None:
                read_here[taken] = _read(tasks[taken], content)
            yield from read_here.pop(number) if number in read_here else pickle.loads(future.result())[1]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches every process, and one of them speaks for all
    gc.set_threshold(GC_THRESHOLD)


def _read(paths: Sequence[Path], content: Content) -> list[Reading]:
    return [FileReader(path, content).read() for path in paths]


def _read_packed(paths: Sequence[Path], content: Content) -> bytes:
    readings = _read(paths, content)
    # Each node goes after its parent, or pickle would recurse as deep as a conversation is long.
    nodes: dict[int, Node] = {}
    for snapshot in (snapshot for reading in readings for snapshot in reading.snapshots):
        for section in (snapshot.tools, snapshot.system, snapshot.all_messages):
            if section:
                new = list(takewhile(lambda node: id(node) not in nodes, section.ancestry()))
                nodes.update((id(node), node) for node in reversed(new))
    pickler = pickle.Pickler(packed := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Node: _reduce_node}
    pickler.dump((list(nodes.values()), readings))
    return packed.getvalue()


def _reduce_node(node: Node) -> tuple[Callable[..., Node], tuple[object, ...]]:
    if node.parent is None:
        return _empty, ()
    return Node, (node.parent, node.blocks, dict(node.texts)) if node.texts else (node.parent, node.blocks)


def _empty() -> Node:
    return EMPTY
