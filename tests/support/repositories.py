"""Git repositories that a test writes."""

import os
import subprocess
import textwrap

from tests.support.programs import find_program


class Repository:
    def __init__(self, root):
        self.root, self._commits = root, 0
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments, author="Author"):
        date = f"2026-12-{self._commits + 1:02}T09:00:00Z"
        identity = {"NAME": author, "EMAIL": "author@example.com", "DATE": date}
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        command = [find_program("git"), *arguments]
        done = subprocess.run(command, cwd=self.root, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """None deletes a file."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    def commit(self, files, message="Change things", author="Author"):
        """Each is a day after the one before. Gives its id."""
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", message, author=author)
        self._commits += 1
        return self.git("rev-parse", "HEAD")
