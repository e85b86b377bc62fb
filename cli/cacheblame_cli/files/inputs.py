"""Reading the paths on a command line, with progress and problems on standard error."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from cacheblame.files import UNKNOWN_FORMAT, Problem, Reading, read_paths
from cacheblame.files.pool import GC_THRESHOLD
from cacheblame.files.unread_formats import unread_format
from cacheblame.model.content import Content
from cacheblame.model.snapshot import Snapshot
from cacheblame_cli.files.cores import MANY_REQUESTS, MAX_PROCESSES
from cacheblame_cli.terminal import open_console, printable
from cacheblame_detector.formatting import counted
from cacheblame_detector.pricing.sellers import price_lists

_PROGRESS_DELAY_SECONDS = 0.5  # short input gets no progress bar
_MAX_PRINTED = 20


class UnusableInputError(click.ClickException):
    exit_code = 2


class Inputs(NamedTuple):
    snapshots: list[Snapshot]
    readings: Sequence[Reading] = ()  # of the files that they came from, if any

    @property
    def paths(self) -> list[Path]:
        return [reading.path for reading in self.readings]


def load_inputs(paths: Iterable[Path], content: Content = "all") -> Inputs:
    """Reads all the files into memory. Text is kept by default, since the commands that use this store nothing."""
    snapshots, readings = list[Snapshot](), list[Reading]()
    cycle: list[object] = [readings]
    cycle.append(cycle)  # never freed, since freeing every snapshot would only delay the command's end
    gc.set_threshold(GC_THRESHOLD)  # for the judging that follows, too
    for reading in read_inputs(paths, content, processes=min(os.cpu_count() or 1, MAX_PROCESSES)):
        readings.append(reading)
        snapshots += reading.snapshots
        if len(snapshots) > MANY_REQUESTS:
            price_lists()  # loaded while other processes read
        gc.freeze()  # it is kept until the command ends, so the garbage collector need not scan it
    return Inputs(snapshots, readings)


def read_inputs(paths: Iterable[Path], content: Content, processes: int = 1) -> Iterator[Reading]:
    """Raises `UnusableInputError` at the end if no file was usable."""
    console, usable = open_console(stderr=True), False
    with _progress_bar(console) as report:
        for reading in with_problems_printed(console, read_paths(paths, content, report=report, processes=processes)):
            usable = usable or reading.recognised
            yield reading
    if not usable:
        raise UnusableInputError(f"The input is empty or {UNKNOWN_FORMAT}.")


def with_problems_printed(console: Console, readings: Iterable[Reading]) -> Iterator[Reading]:
    """Names a format that is not read once, and only the first files in no known format."""
    files: Counter[str] = Counter()  # an agent keeps notes and saved results among its logs, sometimes thousands
    for reading in readings:
        files.update(problem.reason for problem in reading.problems if _files_to_name(problem.reason))
        print_problems(
            console, [each for each in reading.problems if files[each.reason] <= _files_to_name(each.reason)]
        )
        yield reading
    for reason, number in files.items():
        if (more := number - _files_to_name(reason)) > 0:
            kind = "in no known format" if reason == UNKNOWN_FORMAT else f"like that: {unread_format(reason)}"
            console.print(f"... and {counted(more, 'more file')} {kind}", style="yellow")


def _files_to_name(reason: str) -> int:
    """How many files with this problem are named before the rest are counted. 0 if there is no limit."""
    return _MAX_PRINTED if reason == UNKNOWN_FORMAT else int(bool(unread_format(reason)))


def print_problems(console: Console, problems: Sequence[Problem]) -> None:
    """Prints the first problems of one file, and counts the rest."""
    lines = [printable(problem) for problem in problems[:_MAX_PRINTED]]
    if more := len(problems) - len(lines):
        lines.append(f"{printable(problems[0].path)}: and {counted(more, 'more problem')}")
    for line in lines:
        console.print(line, style="yellow", soft_wrap=True)


@contextmanager
def _progress_bar(console: Console) -> Iterator[Callable[[int, int], None]]:
    columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    task, started = bar.add_task(""), monotonic()

    def report(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if monotonic() - started > _PROGRESS_DELAY_SECONDS:
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
