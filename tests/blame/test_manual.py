"""The README's walk-through ends at the line that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "README.md").read_text()


def first_block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


def test_the_walk_through_ends_at_the_line_of_code(repository, provider):
    commit = repository.commit({"agent.py": first_block("py")})
    variables = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "dummy"}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["sh", "-ec", first_block("sh")]
    done = subprocess.run(command, cwd=repository.root, env=os.environ | variables, capture_output=True, text=True)

    shown = first_block("text").replace("...", f"{commit[:7]} Change things (Author, 2026-12-01)").splitlines()
    assert set(shown) <= set(done.stdout.splitlines()), done.stdout + done.stderr
    assert shown[0] in done.stderr  # `run` has said so already
    assert "agent.py:6 writes the text that changes" not in done.stdout  # the handbook is constant

    repository.commit({"agent.py": first_block("py").replace("The time is {datetime.now()}.", "Be brief.")})
    done = subprocess.run(command, cwd=repository.root, env=os.environ | variables, capture_output=True, text=True)
    assert "No cache misses" in done.stderr
    assert "agent.py:10" not in done.stdout
