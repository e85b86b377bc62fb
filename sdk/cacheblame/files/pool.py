"""Reads many files at once, in several processes.

Each process takes the next batch when it is free, this one included. In a `ProcessPoolExecutor` a worker would stand
idle until this process, busy with a batch of its own, had taken its result.
"""

import gc
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import accumulate, groupby, takewhile
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING

from cacheblame.files.file import FileReader
from cacheblame.files.paths import Found
from cacheblame.files.reading import Reading
from cacheblame.model.content import Content
from cacheblame.model.prompt import EMPTY, Node

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

GC_THRESHOLD = 200_000  # reading makes many objects and few cycles
_BATCH_BYTES = 4_000_000  # little enough for all processes to finish at nearly the same time


class _Batches:
    """The files to read, which the processes share out among themselves."""

    def __init__(self, files: Sequence[Found], content: Content, taken: "Synchronized[int]") -> None:
        ends = accumulate(file.size for file in files)
        groups = groupby(zip(files, ends, strict=True), key=lambda pair: pair[1] // _BATCH_BYTES)
        self.paths: list[list[Path]] = [[file.path for file, _ in group] for _, group in groups]
        self._content, self._taken = content, taken

    def take(self) -> int | None:
        with self._taken.get_lock():
            number, self._taken.value = self._taken.value, self._taken.value + 1
        return number if number < len(self.paths) else None

    def read(self, number: int) -> list[Reading]:
        return [FileReader(path, self._content).read() for path in self.paths[number]]


def read_in_pool(files: Sequence[Found], content: Content, processes: int) -> Iterator[Reading]:
    """Readings in the order of `files`. What a worker does not deliver is read here."""
    # A forked worker need not import anything. Forking is safe only on Linux, and with no other thread running.
    context = get_context("fork") if sys.platform == "linux" and threading.active_count() == 1 else get_context("spawn")
    batches, receivers = _Batches(files, content, context.Value("i", 0)), []
    for _ in range(processes - 1):
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=_work, args=(batches, sender, receiver), daemon=True).start()
        receivers.append(receiver)
    done: dict[int, list[Reading]] = {}
    for wanted in range(len(batches.paths)):
        while wanted not in done:
            if not wait(receivers, 0) and (number := batches.take()) is not None:
                done[number] = batches.read(number)
            elif receivers:
                done |= _receive(receivers)
            else:
                done[wanted] = batches.read(wanted)
        yield from done.pop(wanted)


def _receive(receivers: list[Connection]) -> dict[int, list[Reading]]:
    """Waits for a worker. One that has ended is taken off the list."""
    ready = wait(receivers)
    receiver = next(each for each in receivers if each in ready)
    try:
        _, number, readings = receiver.recv()
    except (EOFError, OSError):
        receivers.remove(receiver)
        return {}
    return {number: readings}


def _work(batches: _Batches, sender: Connection, receiver: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches every process, and one of them speaks for all
    gc.set_threshold(GC_THRESHOLD)
    receiver.close()  # or sending would block for ever once the first process is gone
    with ThreadPoolExecutor(1) as sending:
        while (first := parent_process()) and first.is_alive() and (number := batches.take()) is not None:
            sending.submit(sender.send_bytes, _pickled(number, batches.read(number)))


def _pickled(number: int, readings: list[Reading]) -> bytes:
    # Each node goes after its parent, or pickle would recurse as deep as a conversation is long.
    nodes: dict[int, Node] = {}
    for snapshot in [snapshot for reading in readings for snapshot in reading.snapshots]:
        for section in filter(None, (snapshot.tools, snapshot.system, snapshot.all_messages)):
            new = list(takewhile(lambda node: id(node) not in nodes, section.ancestry()))
            nodes.update((id(node), node) for node in reversed(new))
    pickler = pickle.Pickler(packed := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Node: _reduce_node}
    pickler.dump((list(nodes.values()), number, readings))
    return packed.getvalue()


def _reduce_node(node: Node) -> tuple[Callable[..., Node], tuple[object, ...]]:
    if node.parent is None:
        return _empty, ()
    return Node, (node.parent, node.blocks, dict(node.texts)) if node.texts else (node.parent, node.blocks)


def _empty() -> Node:
    return EMPTY
