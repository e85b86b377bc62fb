"""Finds the template that wrote a changing part of a prompt, by the fixed words around that part."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cacheblame_cli.blame.checkout import Candidate, File
from cacheblame_cli.blame.fragments import FragmentIndex, Hit, occurrences
from cacheblame_cli.blame.passages import Passage

_TELLING_LETTERS = 12  # fewer, such as "Date:", turn up in code that has nothing to do with the prompt
_COMMON_FILES = 50  # a word or two that more files have says nothing about any of them
_FULL_SUPPORT = 120  # letters of the passage that a template must explain to get the whole score
_REACHES = (0, 1, 25)  # lines on each side of a hit: the closer other hits are, the likelier they share its template
# Words between the change and a hit that is not telling: in a file that takes part in the call, and in any other.
_SHORT_REACH, _VALUE_WORDS = 8, 2

# What may stand between two parts of one template: white space, escapes, and quotes with their prefixes.
_GLUE = r"""(?:\s|\\[nrt"'\n]?|["'`]|\b[fFrR]{1,2}(?=["']))*+"""
_PLACEHOLDER = r"(?:\$\{|\{(?=.*\}))[{%-]*\s*(?P<name>[\w.]*)|%(?:\((?P<key>\w+)\))?[-\d.]*[sdrif]|\$(?P<variable>\w+)"
_BLANK = r"""(?:\s|\\[nrt])*+"""
_OPERAND = r"""(?=[\w(])(?![fFrR]{1,2}["'])(?!\w+\s*[=:][^=])(?:\w+\()?(?P<name>[\w.]*)"""
_APPEND = r"\)?;?\s*\n\s*[\w.]+(?:\.(?:append|push|add|write)\(|\s*\+=)"
_SEPARATOR = rf"""(?:["'`]{_BLANK}["'`]\s*[+,]\s*)*"""
_SHORT_FRAGMENT = re.compile(rf"""{_GLUE}([^\s{{$%"'`\\]{{1,2}})""")
_PLACEHOLDER_AFTER = re.compile(f"{_GLUE}(?P<hole>{_PLACEHOLDER})")
_JOINED_AFTER = re.compile(rf"""{_BLANK}["'`]+\s*(?:[+,~]|{_APPEND})\s*{_SEPARATOR}(?P<hole>{_OPERAND})""")
_VALUE_AFTER = re.compile(rf"""["']\s*:\s*(?P<hole>{_OPERAND})""")  # in a dict that is sent as JSON
_PLACEHOLDER_BEFORE = re.compile(rf"(?P<hole>\{{(?P<name>[\w.]*)[^{{}}]*\}}+|%(?:\(\w+\))?[sdrif]|\$\w+){_GLUE}\Z")
_JOINED_BEFORE = re.compile(rf"""(?P<hole>(?P<name>\w+)[()\]]*)\s*[+,~]\s*f?["'`]+{_BLANK}\Z""")
# Text that is only reported or compared is not sent to a model.
_NOT_SENT = re.compile(
    r"^\s*(#|//|/?\*|>>>|assert\b|raise\b|throw\b)|\b(print|echo|expect|console\.\w+|_?log(ger|ging)?\.\w+)\(",
    re.IGNORECASE,
)

FileTest = Callable[[File], bool]


class Match(NamedTuple):
    candidate: Candidate
    variable: str | None = None  # what fills the template's hole, "" if it has no name, None if there is no hole
    is_beside: bool = False  # only the text next to the change is here, and something else adds what changes
    is_on_changed_line: bool = True
    distance: int = 0  # the words between the match and the change
    start: int = 0  # of its fixed words in the passage


def find_templates(index: FragmentIndex, passage: Passage, is_run: FileTest, is_related: FileTest) -> Iterator[Match]:
    """`is_run` tells the files that the application may use, and `is_related` those known to take part in the call."""
    hits_by_file = index.hits(passage)
    files_with = Counter(hit for file, hits in hits_by_file.items() if is_run(file) for hit in hits)
    telling = set(filter(_is_telling, files_with))
    labels = {hit for hit in set().union(*hits_by_file.values()) if _fills_line([hit], passage)}
    for file, hits in hits_by_file.items():
        anchors = telling.union(labels.intersection(hits))
        for hit in hits:
            if files_with[hit] > _COMMON_FILES and hit not in telling and not is_related(file):
                continue
            distance = passage.distance(hit.start, hit.end)
            is_in_reach = _is_telling(hit) or distance <= (_SHORT_REACH if is_related(file) else _VALUE_WORDS)
            if not (hit.letters and is_in_reach) or any(_is_between(other, hit, passage) for other in anchors):
                continue
            for offset in occurrences(file, hit, whole=not _is_telling(hit)):
                match = _match(file, hit, offset, passage)._replace(distance=distance, start=hit.start)
                support, has_hole = _Support.of(file, offset, hits, passage), match.variable is not None
                # If the rest of the prompt was written elsewhere, a label that several files have is a coincidence.
                is_own = telling or is_related(file) or (has_hole and (" " in hit.text or files_with[hit] <= 1))
                is_label = support.fills_line and is_own and (has_hole or not distance)
                is_template = has_hole and (is_related(file) or support.in_line >= _TELLING_LETTERS)
                if _is_telling(hit) or is_label or is_template:
                    score = match.candidate.score * support.strength(passage) * _closeness(hit, distance, passage)
                    score *= 0.1 if file.is_code and _is_not_sent(file, offset) else 1
                    yield match._replace(candidate=match.candidate._replace(score=score))


def _is_telling(hit: Hit) -> bool:
    return hit.letters >= _TELLING_LETTERS


def _closeness(hit: Hit, distance: int, passage: Passage) -> float:
    """Up to 1. The characters in between only decide between near twins."""
    closeness = 0.4 + 0.6 / (1 + distance) - min(abs(passage.start - hit.end), 99) / 1e5
    return closeness * (0.8 if _is_of_another_line(hit, passage) else 1)


def _is_of_another_line(hit: Hit, passage: Passage) -> bool:
    """A changed line with words of its own most likely has a template of its own."""
    return not passage.is_on_changed_line(hit.start, hit.end) and passage.has_fixed_words()


class _Support(NamedTuple):
    """How much of the passage is explained by the source around a hit."""

    nearby: float  # letters, of which those further from the hit count for less
    in_line: int  # letters of the changed line, by the hit's line and the two next to it
    fills_line: bool

    @classmethod
    def of(cls, file: File, offset: int, hits: list[Hit], passage: Passage) -> "_Support":
        line = file.line_at(offset)
        around = ("\n".join(file.lines[max(line - 1 - reach, 0) : line + reach]) for reach in _REACHES)
        own, close, nearby = ([hit for hit in hits if hit.text in text] for text in around)
        in_line = [hit for hit in close if passage.is_on_changed_line(hit.start, hit.end)]
        letters = sum(_letters(each, passage) for each in (own, close, nearby)) / 3
        return cls(letters, _letters(in_line, passage), _fills_line(nearby, passage))

    def strength(self, passage: Passage) -> float:
        """From 0.6 to 1."""
        line_share = self.in_line / max(sum(map(str.isalpha, passage.changed_line)), 1)
        return 0.6 + 0.2 * min(line_share, 1) + 0.2 * min(self.nearby / _FULL_SUPPORT, 1)


def _letters(hits: list[Hit], passage: Passage) -> int:
    covered = {at for hit in hits for at in range(hit.start, hit.end)}
    return sum(passage.text[at].isalpha() for at in covered)


def _match(file: File, hit: Hit, offset: int, passage: Passage) -> Match:
    line = file.line_at(offset)
    if hit.start <= passage.start < hit.end:
        return Match(Candidate(file, line, 0.65, "holds the text that changed"))
    is_before, on_changed_line = hit.end <= passage.start, passage.is_on_changed_line(hit.start, hit.end)
    if is_before:
        end = offset + len(hit.text)
        short = _SHORT_FRAGMENT.match(file.text, end)  # too short to be a hit, such as "is" on a line of its own
        if short and passage.text[hit.end : passage.start].lstrip().startswith(short[1]):
            end = short.end()
        placeholder = _PLACEHOLDER_AFTER.match(file.text, end)
        is_key = passage.text.startswith('":', hit.end)
        joined = (_VALUE_AFTER if is_key else _JOINED_AFTER).match(file.text, end) if file.is_code else None
    else:
        placeholder = _PLACEHOLDER_BEFORE.search(file.text, max(offset - 200, 0), offset)
        joined = _JOINED_BEFORE.search(file.text, max(offset - 200, 0), offset) if file.is_code else None
    if not (hole := placeholder or joined):
        score = 0.5 if on_changed_line else 0.35
        return Match(Candidate(file, line, score, "holds the text next to it"), None, True, on_changed_line)
    if placeholder or not on_changed_line:
        line = file.line_at(hole.start("hole"))
    variable = next((name for group, name in hole.groupdict().items() if name and group != "hole"), "")
    score = (1 if placeholder else 0.95) * (1 if is_before else 0.9)
    reason = "writes the text next to it" if _is_of_another_line(hit, passage) else "writes the text that changes"
    return Match(Candidate(file, line, score, reason), variable)


def _is_between(other: Hit, hit: Hit, passage: Passage) -> bool:
    return (hit.end <= other.start and other.end <= passage.start) or (
        passage.start < other.start and other.end <= hit.start
    )


def _fills_line(hits: list[Hit], passage: Passage) -> bool:
    """Whether the hits explain the changed line from its start up to the value that changes."""
    start = passage.text.rfind("\n", 0, passage.start) + 1
    own = sorted((hit for hit in hits if hit.end > start and hit.start < passage.start), key=lambda hit: hit.start)
    for hit in own:
        if any(map(str.isalpha, passage.text[start : hit.start])):
            return False
        start = max(start, hit.end)
    return bool(own) and passage.distance(start, start) <= _VALUE_WORDS


def _is_not_sent(file: File, offset: int) -> bool:
    return bool(_NOT_SENT.search(file.text[file.text.rfind("\n", 0, offset) + 1 : offset]))
