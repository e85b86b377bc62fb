"""Reading files and folders as they grow."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from cacheblame.files.file import FileReader
from cacheblame.files.paths import Found, find_files
from cacheblame.files.reading import CUT_OFF, Problem, Reading
from cacheblame.model.content import Content

_MAX_OPEN_READERS = 32  # each remembers its file's rows; a file whose reader is gone is read from the start


class Follower:
    def __init__(self, paths: Iterable[Path], content: Content) -> None:
        self._paths = list(paths)
        self._content = content
        self._seen: set[Found] = set()
        self._readers: dict[Path, FileReader] = {}  # the least recently used first
        self._reported: set[Problem] = set()

    def poll(self) -> Iterator[Reading]:
        """What is new since the last poll. A request can come again, fuller or the same; a problem comes once."""
        files, problems = find_files(self._paths)
        yield from (self._without_old_problems(Reading(each.path, problems=[each])) for each in problems)
        for file in files:
            if file not in self._seen:
                reader = self._readers.pop(file.path, None) or FileReader(file.path, self._content)
                self._readers[file.path] = reader
                if len(self._readers) > _MAX_OPEN_READERS:
                    del self._readers[next(iter(self._readers))]
                yield self._without_old_problems(reader.read())
        self._seen = set(files)

    def _without_old_problems(self, reading: Reading) -> Reading:
        # A row that is cut off is not a problem yet: the rest of it is on its way.
        reading.problems = [each for each in reading.problems if each not in self._reported and each.reason != CUT_OFF]
        self._reported.update(reading.problems)
        return reading
