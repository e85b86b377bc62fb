"""What blame asks of git. Every command is a list of arguments, and none is given text from a prompt."""

import os
import re
import subprocess
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from cacheblame.parsing.times import rfc3339
from cacheblame_detector.diff.sequences import changed_runs

_RELEASE = re.compile(r"\w[\w.+/-]*", re.ASCII)  # a release comes from traffic, so it must not look like an option
_WORD = re.compile(r"\w+")
_MAX_COSMETIC_COMMITS = 4
# Nothing is fetched, written or locked, and a file's name is never a pattern.
_ENVIRONMENT = {"GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"}


class Commit(NamedTuple):
    id: str
    author: str
    date: str  # RFC 3339, in UTC
    subject: str


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """The repository that tracks a folder. A folder that it ignores is no part of it."""
        top = cls(folder).run("rev-parse", "--show-toplevel")
        ignored = top and cls(folder).run("check-ignore", ".", GIT_LITERAL_PATHSPECS="0")
        return cls(Path(top.removesuffix("\n"))) if top and not ignored else None

    def run(self, *arguments: str, **environment: str) -> str | None:
        """The output, or None if the command failed or git is not installed."""
        command = ["git", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", *arguments]
        variables = os.environ | _ENVIRONMENT | environment
        try:
            done = subprocess.run(command, cwd=self.root, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError:
            return None
        return None if done.returncode else done.stdout.decode(errors="surrogateescape")

    @cached_property
    def files(self) -> list[str]:
        """Those that are tracked, and new ones that are not ignored."""
        return self._paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def changed_files(self, *revisions: str) -> list[str]:
        """Between two commits, or between one and the working tree."""
        return self._paths("diff", "-z", "--name-only", "--no-renames", *revisions, "--")

    def text_at(self, revision: str, path: str) -> str | None:
        return self.run("cat-file", "blob", f"{revision}:{path}")

    def commit_of(self, release: str | None) -> str | None:
        """The commit that a release names: by its id, or as a tag with or without a leading `v`."""
        names = (release, f"v{release}") if release and _RELEASE.fullmatch(release) else ()
        found = (self.run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}") for name in names)
        return next((commit.strip() for commit in found if commit), None)

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.run("merge-base", "--is-ancestor", commit, of) is not None

    @cached_property
    def shallow_commits(self) -> list[str]:
        """Where a shallow clone's history is cut off. Git blames these for every line that is older."""
        file = self.root / (self.run("rev-parse", "--git-path", "shallow") or "").strip()
        return file.read_text().split() if file.is_file() else []

    def author_of(self, path: str, line: int, revision: str | None = None) -> Commit | None:
        """The commit that wrote a line's words, or None if it is not committed.

        A later commit that only moved the line, or changed its quotes or spacing, is passed over.
        """
        commit = None
        for _attempt in range(_MAX_COSMETIC_COMMITS):
            arguments = ("--porcelain", "--no-textconv", "-w", "-M", "-C", f"-L{line},{line}")
            blamed = self.run("blame", *arguments, *filter(None, [revision]), "--", path)
            if not blamed:
                break
            header, *rows, _ = blamed.removesuffix("\n").split("\n")
            commit_id, line_then = header.split()[:2]
            facts = dict(row.partition(" ")[::2] for row in rows)
            if commit_id.strip("0"):
                date = rfc3339(int(facts["author-time"]) * 1_000_000)
                commit = Commit(commit_id, facts["author"], date, facts["summary"])
            revision, _, path = facts.get("previous", "").partition(" ")
            after = self.text_at(commit.id, facts["filename"]) if commit and revision else None
            line = _line_before(self.text_at(revision, path), after, int(line_then)) if after else 0
            if not line:
                break
        return commit

    def _paths(self, *arguments: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.run(*arguments) or "").split("\0"))))


def _line_before(before: str | None, after: str, line: int) -> int:
    """The number that a line had before a commit that kept its words, or 0."""
    old, new = ([" ".join(_WORD.findall(row)) for row in text.split("\n")] for text in (before or "", after))
    return same_line(new, old, line) or 0


def same_line(lines: list[str], others: list[str], line: int) -> int | None:
    """The number that one of `lines` has in another version of them, or None if it differs there."""
    shift = 0
    for run in changed_runs(lines, others):
        if line <= run.old_start:
            break
        if line <= run.old_end:
            return None
        shift = run.new_end - run.old_end
    return line + shift
