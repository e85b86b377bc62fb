"""Finding the files under the paths that a user gave, and no others."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cacheblame.files.reading import Problem


class Found(NamedTuple):
    modified_ns: int
    path: Path
    size: int


def find_files(paths: Iterable[Path]) -> tuple[list[Found], list[Problem]]:
    """Each file once, oldest first: where a request was copied from file to file, the original is read first."""
    given = list(paths)
    roots = [Path(os.path.realpath(path)) for path in given]
    files: dict[tuple[int, int], Found] = {}
    problems: list[Problem] = []
    for top in given:
        for path in _walk(top, roots, problems) if top.is_dir() else [top]:
            try:
                status = path.stat()
            except OSError as error:
                problems.append(Problem.of(path, error))
                continue
            if path is top or stat.S_ISREG(status.st_mode):  # a pipe is read only when it is named
                files.setdefault((status.st_dev, status.st_ino), Found(status.st_mtime_ns, path, status.st_size))
    return sorted(files.values()), problems


def _walk(folder: Path, roots: list[Path], problems: list[Problem]) -> Iterator[Path]:
    def complain(error: OSError) -> None:
        problems.append(Problem.of(Path(error.filename), error))

    for parent, folders, names in os.walk(folder, onerror=complain):
        folders[:] = sorted(name for name in folders if name != ".git")
        for name in [*folders, *sorted(names)]:
            path = Path(parent, name)
            if not path.is_symlink():
                yield path
            elif not any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots):
                problems.append(Problem(path, None, "not read: it links outside the paths given; name it to read it"))
