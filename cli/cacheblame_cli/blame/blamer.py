"""Ranks the lines that may be behind an incident, and finds the commit of each."""

import os
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from cacheblame_cli.blame.checkout import Candidate, Checkout, File, read_files, walk
from cacheblame_cli.blame.git import Commit, Git
from cacheblame_cli.blame.passages import Passage
from cacheblame_cli.blame.search import SearchResult, phrases_in, search, search_text
from cacheblame_cli.blame.trail import Trail
from cacheblame_detector.fixes.brief import Brief
from cacheblame_detector.fixes.suspects import Blame, Suspect

_MIN_SCORE = 0.2
_CLEAR_SCORE = 0.6  # with such a match, bulk data is not searched
_MIN_SHARE_OF_BEST = 0.4
_MAX_SUSPECTS = 5
_MAX_FILES_UNASKED = 20_000
_CONTEXT_LINES = 2
_MAX_COLUMNS = 300
_COPIES = {"test": "a test", "document": "a document", "recording": "a recording"}
_SDKS = ("anthropic", "openai", "botocore", "pydantic")  # large, and they write no prompt


class Blamer:
    """Reads the folder when the first incident needs it. `leave_out` names the captures, which quote the prompt."""

    def __init__(self, folder: Path, git: Git | None, leave_out: Collection[Path] = ()) -> None:
        self.root = git.root if git else folder.resolve()
        self._git, self._leave_out = git, leave_out

    @classmethod
    def in_current_repository(cls, leave_out: Collection[Path] = ()) -> "Blamer | None":
        """For reports that show a line unasked. They read no home folder, and no repository that would delay them."""
        git = Git.around(Path.cwd())
        is_project = git and str(git.root) != os.path.expanduser("~") and len(git.files) <= _MAX_FILES_UNASKED  # noqa: PTH111
        return cls(Path.cwd(), git, leave_out) if is_project else None

    @cached_property
    def _checkout(self) -> Checkout:
        return Checkout.read(self.root, self._git, self._leave_out)

    def blame(self, brief: Brief, *, thorough: bool = True) -> Blame:
        """With `thorough`, text that is not found is also sought in the release's commit and in dependencies."""
        if not brief.is_recorded:
            return Blame(note="The requests themselves were not recorded, so there is nothing to look for.")
        if not brief.can_be_blamed:
            return Blame(note="Nothing in the application's code is known to cause this.")
        good, bad, example = (self._git.commit_of(release) if self._git else None for release in brief.releases)
        checkout = self._checkout
        trail = Trail(checkout, brief, example)
        found = search(checkout, trail, brief)
        is_clear = any(each.score >= _CLEAR_SCORE and trail.is_run(each.file) for each in found.candidates)
        if not is_clear and (wider := checkout.with_bulk(phrases_in(brief))):
            checkout, trail = wider, Trail(wider, brief, example)
            found = search(checkout, trail, brief)
        if suspects := self._suspects(checkout, trail, found.candidates, good, bad):
            return Blame(suspects, self._note_on_history(suspects[0]))
        if thorough and example and (then := checkout.at(example)):
            old_trail = Trail(then, brief, example)
            if suspects := self._suspects(then, old_trail, search(then, old_trail, brief).candidates, good, bad):
                note = f"These lines are as of {example[:7]}, which made the calls. They have changed since."
                return Blame(suspects, note)
        dependency = self._dependency(brief, found.passages) if thorough and found.passages else None
        return Blame(note=dependency or _note_on_nothing(trail, brief, found))

    def _suspects(
        self, checkout: Checkout, trail: Trail, candidates: list[Candidate], good: str | None, bad: str | None
    ) -> tuple[Suspect, ...]:
        """`good` and `bad` are the commits of the last release without the fault and the first with it."""
        git = self._git
        released = set(git.changed_files(good, bad)) if git and good and bad else set()
        ranked = _ranked(trail, candidates, released)
        if not ranked:
            return ()
        with ThreadPoolExecutor() as pool:
            commits = list(pool.map(lambda each: self._commit(each, checkout.revision, good, bad), ranked))
        # Of two lines that are equally likely, the newer is the likelier.
        order = sorted(
            zip(ranked, commits, strict=True),
            key=lambda pair: (round(pair[0].score * pair[1][1], 6), pair[1][0].date if pair[1][0] else "~"),
            reverse=True,
        )
        return tuple(_suspect(each, commit, is_new=weight > 1) for each, (commit, weight) in order[:_MAX_SUSPECTS])

    def _commit(
        self, candidate: Candidate, revision: str | None, good: str | None, bad: str | None
    ) -> tuple[Commit | None, float]:
        """The line's commit, and how much likelier the line is for when that was made."""
        git = self._git
        commit = git and git.author_of(candidate.file.path, candidate.line, revision)
        if not (git and commit) or commit.id in git.shallow_commits:
            return None, 1
        if bad and not git.is_ancestor(commit.id, bad):
            return commit, 0.8
        return commit, 1.6 if good and bad and not git.is_ancestor(commit.id, good) else 1

    def _note_on_history(self, suspect: Suspect) -> str:
        if not self._git:
            return "This folder is not a git repository, so no commit is known."
        if suspect.commit:
            return ""
        if self._git.author_of(suspect.path, suspect.line):
            return "The line is older than this shallow clone's history. `git fetch --unshallow` gets its commit."
        return "The line is not committed yet."

    def _dependency(self, brief: Brief, passages: Sequence[Passage]) -> str | None:
        """Looks for the text in the installed libraries that took part in the call."""
        environments = [*self.root.glob("*/lib/python*/site-packages"), *map(Path, sys.path)]
        for library in filter(str.isidentifier, reversed(brief.call_site.libraries if brief.call_site else ())):
            folder = next((each / library for each in environments if (each / library).is_dir()), None)
            if folder and library not in _SDKS:
                installed = Checkout(folder, read_files(folder, walk(folder)))
                trail = Trail(installed, brief, None)
                if best := _ranked(trail, search_text(installed, trail, passages).candidates):
                    return f"The text comes from the dependency {library}, at {library}/{_where(best[0])}."
        return None


def _ranked(trail: Trail, candidates: Sequence[Candidate], released: Collection[str] = ()) -> list[Candidate]:
    """The best few that the application can have run, one for each line. `released` are the release's files."""
    weighed = [each._replace(score=each.score * trail.weight(each.file, each.line)) for each in candidates]
    weighed.sort(key=lambda each: (-each.score * (1.2 if each.file.path in released else 1), each.file.path, each.line))
    by_line: dict[tuple[File, int], Candidate] = {}
    for each in weighed:
        if each.score >= _MIN_SCORE and trail.is_run(each.file):
            by_line.setdefault((each.file, each.line), each)
    likely = list(by_line.values())[: _MAX_SUSPECTS + 3]  # their commits may still change the order
    return [each for each in likely if each.score >= likely[0].score * _MIN_SHARE_OF_BEST]


def _note_on_nothing(trail: Trail, brief: Brief, found: SearchResult) -> str:
    if not found.passages:
        if brief.cause == "system_changed" and not brief.opening:
            return 'The prompt\'s text was not kept, so it cannot be searched for. Use content="prompts".'
        if not (brief.call_site and brief.call_site.frames):
            return "The call was recorded without frames, and its line cannot be told from the code alone."
        return "The code that made the call was not found here. Run this in the application's checkout, or give --repo."
    note = "The text is in none of the application's files, so it comes from a dependency, a database or a service."
    if copy := max(found.candidates, key=lambda each: each.score, default=None):
        if trail.role(copy.file) == "dependency":
            return f"The text comes from a vendored dependency, at {_where(copy)}."
        if kind := _COPIES.get(trail.role(copy.file)):
            note += f" It is quoted in {kind}, at {_where(copy)}."
    if beside := _ranked(trail, found.beside):
        note += f" The nearest line here is {_where(beside[0])}, which {beside[0].reason}."
    return note


def _where(candidate: Candidate) -> str:
    return f"{candidate.file.path}:{candidate.line}"


def _suspect(candidate: Candidate, commit: Commit | None, *, is_new: bool) -> Suspect:
    line, lines = candidate.line, candidate.file.text.rstrip("\n").split("\n")
    numbers = range(max(line - _CONTEXT_LINES, 1), min(line + _CONTEXT_LINES, len(lines)) + 1)
    return Suspect(
        path=candidate.file.path,
        line=line,
        text=candidate.file.lines[line - 1].removesuffix("\r"),
        commit=commit and commit.id,
        author=commit and commit.author,
        date=commit and commit.date,
        subject=commit and commit.subject,
        reason=candidate.reason,
        is_new_in_release=is_new,
        context={number: lines[number - 1].removesuffix("\r")[:_MAX_COLUMNS] for number in numbers},
    )
