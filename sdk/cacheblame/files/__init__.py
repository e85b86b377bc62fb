"""Reads captures, plain snapshots and the logs of coding agents from files and folders."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cacheblame.files.file import FileReader
from cacheblame.files.paths import Found, find_files
from cacheblame.files.pool import read_in_pool
from cacheblame.files.reading import UNKNOWN_FORMAT, Problem, Reading
from cacheblame.files.untimed import UntimedFiles
from cacheblame.model.content import Content

__all__ = ["UNKNOWN_FORMAT", "Problem", "Reading", "read_paths"]

BYTES_FOR_A_PROCESS = 25_000_000  # less is read before a process has started


def read_paths(
    paths: Iterable[Path],
    content: Content,
    *,
    report: Callable[[int, int], None] = lambda done, total: None,
    processes: int = 1,
) -> Iterator[Reading]:
    """A reading for each file; a call that is in several files is in each.

    `report` is told the bytes done and the total. Large input is read by up to `processes` processes.
    """
    files, problems = find_files(paths)
    yield from (Reading(problem.path, problems=[problem]) for problem in problems)
    done, total = 0, sum(file.size for file in files)
    processes = min(processes, len(files), total // BYTES_FOR_A_PROCESS)
    if processes > 1 and all(map(_opens_anywhere, files)):
        readings = read_in_pool(files, content, processes)
    else:
        readings = (FileReader(file.path, content).read(lambda offset: report(done + offset, total)) for file in files)
    untimed = UntimedFiles()
    for file, reading in zip(files, readings, strict=True):
        yield untimed.separate(reading)
        done += file.size
        report(done, total)


def _opens_anywhere(file: Found) -> bool:
    """Whether another process can open the same file by this path, which is not so for /dev/stdin."""
    return file.path.is_file() and not file.path.is_symlink()
