"""Reading the paths on a command line, with progress and problems on standard error."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from time import monotonic

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from cacheblame.files import UNKNOWN_FORMAT, Problem, Reading, read_paths
from cacheblame.model.content import Content
from cacheblame_cli.terminal import open_console, printable
from cacheblame_detector.formatting import counted

_PROGRESS_DELAY_SECONDS = 0.5  # short input gets no progress bar
_MAX_REQUESTS_WITHOUT_STATUS = 5_000  # requests
_MAX_PRINTED = 20
_MAX_PROCESSES = 4  # more would only wait for the main process to receive their results


class UnusableInputError(click.ClickException):
    exit_code = 2


def load_inputs(paths: Iterable[Path], content: Content = "all") -> list[Reading]:
    """Reads all the files into memory. Text is kept by default, since the commands that use this store nothing."""
    readings = []
    for reading in read_inputs(paths, content, processes=min(os.cpu_count() or 1, _MAX_PROCESSES)):
        readings.append(reading)
        gc.freeze()  # it is kept until the command ends, so the garbage collector need not scan it
    return readings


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
    unknown_files = 0  # an agent keeps notes and saved results among its logs, sometimes thousands
    for reading in readings:
        is_unknown = any(problem.reason == UNKNOWN_FORMAT for problem in reading.problems)
        unknown_files += is_unknown
        if not is_unknown or unknown_files <= _MAX_PRINTED:
            print_problems(console, reading.problems)
        yield reading
    if unknown_files > _MAX_PRINTED:
        console.print(
            f"... and {counted(unknown_files - _MAX_PRINTED, 'more file')} in no known format", style="yellow"
        )


def print_problems(console: Console, problems: Sequence[Problem]) -> None:
    """Prints the first problems of one file, and counts the rest."""
    lines = [printable(problem) for problem in problems[:_MAX_PRINTED]]
    if more := len(problems) - len(lines):
        lines.append(f"{printable(problems[0].path)}: and {counted(more, 'more problem')}")
    for line in lines:
        console.print(line, style="yellow", soft_wrap=True)


def judging_status(requests: int) -> AbstractContextManager[object]:
    """Shows a spinner while the requests are judged, if there are enough of them for the wait to be noticed."""
    console = open_console(stderr=True)
    is_long = requests > _MAX_REQUESTS_WITHOUT_STATUS
    return console.status("Judging") if is_long and console.is_terminal else nullcontext()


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
