"""Analyzes many requests on several cores."""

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
from cacheblame_detector.judging import OneCore
from cacheblame_detector.pricing.sellers import price_lists

MANY_REQUESTS = 400  # enough to repay starting a process
MAX_PROCESSES = 4  # more would only wait for the first to receive their results

T = TypeVar("T")


def analyze_with_status(
    snapshots: Sequence[Snapshot],
    detector: Detector,
    period: TimeRange = ALL_TIME,
    *,
    predict: bool = False,
    every_diff: bool = False,
) -> Analysis:
    """`analyze`, on several cores and with a spinner if there are many requests."""
    run = partial(analyze, snapshots, detector, predict=predict, period=period, every_diff=every_diff)
    if len(snapshots) <= MANY_REQUESTS:
        return run()
    price_lists()  # loaded once, for all processes
    count = min(len(os.sched_getaffinity(0)), MAX_PROCESSES) if sys.platform == "linux" else 1
    console = open_console(stderr=True)
    with console.status("Judging") if console.is_terminal else nullcontext():
        return run(cores=ForkedCores(count) if count > 1 else OneCore())


class ForkedCores:
    """A forked process shares the data, where sending it would cost more than the work. Only Linux forks safely."""

    def __init__(self, count: int) -> None:
        self.count = count

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """`work` must change nothing. If its process fails, it is done where its result is asked for."""
        context = get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=_send_result, args=(work, receiver, sender), daemon=True).start()
        return partial(_receive_result, work, receiver)


def _send_result(work: Callable[[], object], receiver: Connection, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches every process, and the first one reports it
    receiver.close()  # or sending would block for ever once the first process is gone
    sender.send(work())


def _receive_result(work: Callable[[], T], receiver: Connection) -> T:
    with receiver:
        try:
            result: T = receiver.recv()
        except (EOFError, OSError):
            return work()
    return result
