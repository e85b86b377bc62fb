"""The text files of a repository or a plain folder, read once and searched in memory. Bulk data stays on disk."""

import heapq
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cacheblame_cli.blame.git import Git
from cacheblame_cli.blame.roles import Role, is_code, role_of

_MAX_FILE_BYTES = 2**20  # anything larger is data or generated
_MAX_DATA_CHARACTERS = 16_000_000  # of all that is not code. Searching takes five times as much memory
_MAX_FILES_FROM_BULK = 20
_MAX_FILES_FROM_HISTORY = 200  # each takes a run of git
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|__pycache__)/")


class File:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.name = path.rpartition("/")[2]
        self.role: Role = role_of(path)
        self.is_code = is_code(path)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")  # as git counts them, and unlike `splitlines`

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def matching_lines(self, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
        """The number and text of each line in which a match starts, but for comments."""
        for number in dict.fromkeys(self.line_at(match.start()) for match in pattern.finditer(self.text)):
            if not self.lines[number - 1].lstrip().startswith(("#", "//", "/*", "* ")):
                yield number, self.lines[number - 1]


class Candidate(NamedTuple):
    """A line that may be to blame. A score of 1 is a clear match, before the file and the commit are considered."""

    file: File
    line: int
    score: float
    reason: str


class Checkout:
    def __init__(self, root: Path, files: Iterable[File], git: Git | None = None, revision: str | None = None) -> None:
        self.root, self.git = root, git
        self.revision = revision  # None for the working tree
        self.files = {file.path: file for file in files}
        self.bulk: Sequence[str] = ()  # the paths of the data files that were not read

    @classmethod
    def read(cls, root: Path, git: Git | None, leave_out: Collection[Path] = ()) -> "Checkout":
        left_out = {os.path.relpath(path.resolve(), root).replace(os.sep, "/") for path in leave_out}
        listed = git.files if git else walk(root)
        paths = [path for path in listed if path not in left_out and not _INSTALLED.search(path)]
        files, room = list(read_files(root, filter(is_code, paths))), _MAX_DATA_CHARACTERS
        data = iter(_least_crowded_first([path for path in paths if not is_code(path)]))
        for file in read_files(root, data):
            files.append(file)
            if (room := room - len(file.text)) < 0:
                break
        checkout = cls(root, sorted(files, key=lambda file: file.path), git)
        checkout.bulk = list(data)
        return checkout

    def with_bulk(self, phrases: Collection[str]) -> "Checkout | None":
        """With the few files of bulk data that hold the most of the phrases. None if none holds any."""
        files = read_files(self.root, self.bulk if phrases else ())
        counted = ((sum(phrase in file.text for phrase in phrases), file) for file in files)
        best = heapq.nlargest(_MAX_FILES_FROM_BULK, counted, key=lambda pair: pair[0])
        more = [file for count, file in best if count]
        return Checkout(self.root, [*self.files.values(), *more], self.git) if more else None

    def at(self, revision: str) -> "Checkout | None":
        """The files as of a commit. None if they are the same as now, or too different to read quickly."""
        changed = self.git.changed_files(revision) if self.git else []
        if not self.git or not 0 < len(changed) <= _MAX_FILES_FROM_HISTORY:
            return None
        texts = {path: self.git.text_at(revision, path) for path in changed}
        then = [File(path, text) for path, text in texts.items() if text and len(text) <= _MAX_FILE_BYTES]
        kept = [file for path, file in self.files.items() if path not in texts]
        return Checkout(self.root, kept + then, self.git, revision)

    def containing(self, text: str) -> list[File]:
        return [file for file in self.files.values() if text in file.text]

    def find(self, path: str) -> File | None:
        """The file that a recorded path means. A deployment may have had the project's root higher or lower."""
        if path in self.files:
            return self.files[path]
        alike = [file for own, file in self.files.items() if own.endswith(f"/{path}") or path.endswith(f"/{own}")]
        sources = [file for file in alike if file.role == "source"] or alike
        return sources[0] if len(sources) == 1 else None


def _least_crowded_first(paths: Sequence[str]) -> list[str]:
    """Data comes as many files of one type under one folder, and prompts and settings as few."""
    kinds = {path: (path.partition("/")[0] * ("/" in path), path.rpartition(".")[2]) for path in paths}
    of_kind, in_folder = Counter(kinds.values()), Counter(path.rpartition("/")[0] for path in paths)
    return sorted(paths, key=lambda path: (of_kind[kinds[path]], in_folder[path.rpartition("/")[0]]))


def walk(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in sorted(folders) if name[0] != "." and not _INSTALLED.search(f"{name}/")]
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


def read_files(root: Path, paths: Iterable[str]) -> Iterator[File]:
    """Passes over what is not text, and over links, which may lead out of the folder."""
    for path in paths:
        file = root / path
        try:
            if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
                continue
            data = file.read_bytes()
        except OSError:  # not ours to read, or deleted since it was listed
            continue
        if b"\0" not in data:
            yield File(path, data.decode("utf-8-sig", errors="replace"))
