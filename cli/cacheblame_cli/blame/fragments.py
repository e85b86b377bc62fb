"""The fixed stretches of text in source files, and where they occur in a passage of a prompt.

No language is parsed. A file is cut at every quote, line end, escape and placeholder, which leaves each template's
fixed words in fragments of their own, whatever the language or template engine. The rest, which is code, is cut up
too, but does not occur in a prompt. So `f"Today is {day}. Be brief."` gives `Today is`, `day` and `. Be brief.`
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from cacheblame_cli.blame.checkout import Checkout, File
from cacheblame_cli.blame.passages import Passage

_CUT = re.compile(
    r"""[\n"`{}]|\\(?:u[0-9a-fA-F]{4}|.?)|%(?:\(\w+\))?[-\d.]*[sdrif]|\$\w*"""
    r"|'(?:(?![a-z])|(?<![A-Za-z]{2}')(?<!I'))"  # an apostrophe inside a word is text
)
_SETTINGS_FILE = re.compile(r"\.(ya?ml|ini|cfg|env|properties|prompty?)$")
_KEY = re.compile(r"^(- )?([\w.-]+ ?[:=] ?)?")
_PREFIX = 3  # characters by which fragments are looked up; shorter ones would match anywhere
_END = 60  # a diff shortens long lines, so a long fragment is also known by this much of each end
_MAX_OCCURRENCES = 20


class Hit(NamedTuple):
    """A fragment of a file that occurs in the passage, from `start` to `end`."""

    text: str
    start: int
    end: int

    @property
    def letters(self) -> int:
        return _letters(self.text)


@lru_cache(maxsize=4_096)
def _letters(text: str) -> int:
    # A character of Chinese or Japanese says about as much as three letters.
    return sum(3 if char >= "\u2e80" else 1 for char in text if char.isalpha())


def fragments_of(file: File, text: str) -> set[str]:
    found = set(map(str.strip, _CUT.split(text)))
    if _SETTINGS_FILE.search(file.path):  # these need no quotes, so a value may share its fragment with its key
        found.update([_KEY.sub("", fragment) for fragment in found])
    long = [fragment for fragment in found if len(fragment) > 2 * _END]
    return found.union([fragment[:_END] for fragment in long], [fragment[-_END:] for fragment in long])


class FragmentIndex:
    def __init__(self, files: Iterable[File]) -> None:
        self._fragments = {file: tuple(fragments_of(file, file.text)) for file in files}
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        for fragment in set().union(*self._fragments.values()):
            self._by_prefix[fragment[:_PREFIX]].append(fragment)

    def hits(self, passage: Passage) -> dict[File, list[Hit]]:
        """For each file, its fragments that occur in the passage, each where it is nearest to the change."""
        text = passage.text.replace("\n", " ")  # a template's lines may have been joined, or wrapped anew
        prefixes = {text[at : at + _PREFIX] for at in range(len(text) - _PREFIX + 1)}
        present = (each for prefix in prefixes for each in self._by_prefix.get(prefix, ()) if each in text)
        nearest = {fragment: hit for fragment in present if (hit := _nearest(fragment, text, passage))}
        hits: dict[File, list[Hit]] = defaultdict(list)
        for file, fragments in self._fragments.items():
            if own := nearest.keys() & fragments:
                hits[file] = [nearest[fragment] for fragment in sorted(own)]
        if core := _core(passage):
            for file in self._fragments:
                if core.text in file.text:
                    hits[file].append(core)
        return hits


@lru_cache(maxsize=2)
def fragment_index(checkout: Checkout) -> FragmentIndex:
    return FragmentIndex(checkout.files.values())


def occurrences(file: File, hit: Hit, *, whole: bool) -> Iterator[int]:
    """The offsets of a hit in its file. With `whole`, only where it is a fragment, and not a part of a longer one."""
    ending = f"(?=[^\\S\\n]*+(?:{_CUT.pattern}|\\Z))" if whole and len(hit.text) < _END else ""  # a quick first test
    for match in islice(re.finditer(re.escape(hit.text) + ending, file.text), _MAX_OCCURRENCES):
        if not whole or hit.text in fragments_of(file, file.lines[file.line_at(match.start()) - 1]):
            yield match.start()


def _nearest(fragment: str, text: str, passage: Passage) -> Hit | None:
    found = [Hit(fragment, *match.span()) for match in re.finditer(re.escape(fragment), text)]
    whole_words = [hit for hit in found if len(fragment) >= _END or not _splits_a_word(hit, text, passage)]

    def remoteness(hit: Hit) -> tuple[int, bool, int]:
        """Between equals, the one before the change wins, since a label usually precedes its value."""
        return passage.distance(hit.start, hit.end), hit.start > passage.start, abs(passage.start - hit.end)

    return min(whole_words, key=remoteness, default=None)


def _splits_a_word(hit: Hit, text: str, passage: Passage) -> bool:
    edges = (edge for edge in (hit.start, hit.end) if 0 < edge < len(text) and edge != passage.start)
    return any(text[edge - 1 : edge + 1].isalpha() and text[edge].isascii() for edge in edges)


def _core(passage: Passage) -> Hit | None:
    """The text right around the change, which finds an edit in the middle of a line too long to match as a whole."""
    start = max(passage.start - _END // 2, 0)
    core = passage.text[start : passage.start + _END // 2]
    return Hit(core, start, start + len(core)) if len(core) == _END and not _CUT.search(core) else None
