"""Judges many requests on a second core, while the first one forecasts their savings."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import TypeVar

from cacheblame.model.snapshot import Snapshot
from cacheblame_cli.terminal import open_console
from cacheblame_detector.analysis import ALL_TIME, Analysis, TimeRange, analyze
from cacheblame_detector.detector import Detector

MANY_REQUESTS = 500  # enough for the wait to be noticed

T = TypeVar("T")


def analyze_with_status(
    snapshots: Sequence[Snapshot],
    detector: Detector,
    period: TimeRange = ALL_TIME,
    *,
    predict: bool = False,
    every_diff: bool = False,
) -> Analysis:
    """`analyze`, on two cores and with a spinner if there are many requests."""
    run = partial(analyze, snapshots, detector, predict=predict, period=period, every_diff=every_diff)
    if len(snapshots) <= MANY_REQUESTS:
        return run()
    console = open_console(stderr=True)
    with console.status("Judging") if console.is_terminal else nullcontext():
        return run(start=in_background)


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Starts `work`, which must change nothing, and returns a function that waits for its result.

    A forked process shares the data, where sending it would cost more than the work. Forking is safe only on Linux,
    so elsewhere the work is done here, when its result is asked for. So it is if the other process fails.
    """
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return work
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with sender:
        context.Process(target=_send_result, args=(work, receiver, sender), daemon=True).start()
    return partial(_receive_result, work, receiver)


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
