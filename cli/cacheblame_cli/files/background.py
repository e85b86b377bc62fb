"""Runs a function on another core, with the data that this process has in memory."""

import os
import signal
import sys
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Starts `work`, which must change nothing, and returns a function that waits for its result.

    A forked process shares the data, where sending it would cost more than the work. Forking is safe only on Linux,
    so elsewhere the work is done here, when its result is asked for. So it is if the other process fails.
    """
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return cache(work)
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with sender:
        context.Process(target=_send_result, args=(work, receiver, sender), daemon=True).start()
    return cache(partial(_receive_result, work, receiver))


def _send_result(work: Callable[[], object], receiver: Connection, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches both processes, and the first one reports it
    receiver.close()  # or sending would block for ever once the first process is gone
    sender.send(work())


def _receive_result(work: Callable[[], T], receiver: Connection) -> T:
    with receiver:
        try:
            result: T = receiver.recv()
        except (EOFError, OSError):
            return work()
    return result
