"""The commit that the application runs, which is its release unless it names another."""

import os
import re
import sys
from functools import cache
from pathlib import Path

from cacheblame.capture.project import project_path

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# What was set for this deployment comes first, then the hosting platforms, then the CI services.
_COMMIT_VARIABLES = (
    "GIT_COMMIT",
    "GIT_SHA",
    "COMMIT_SHA",
    "SOURCE_COMMIT",
    "HEROKU_BUILD_COMMIT",
    "HEROKU_SLUG_COMMIT",
    "SOURCE_VERSION",
    "RAILWAY_GIT_COMMIT_SHA",
    "RENDER_GIT_COMMIT",
    "VERCEL_GIT_COMMIT_SHA",
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "CIRCLE_SHA1",
    "BUILDKITE_COMMIT",
    "BITBUCKET_COMMIT",
    "BUILD_SOURCEVERSION",
    "CODEBUILD_RESOLVED_SOURCE_VERSION",
)


def with_release(tags: dict[str, str]) -> dict[str, str]:
    """Adds the default release to tags that have none. The first call may run git, so keep it off a caller's thread."""
    release = "release" not in tags and running_commit()
    return tags | {"release": release} if release else tags


@cache
def running_commit() -> str | None:
    values = (os.environ.get(name, "").strip().lower() for name in _COMMIT_VARIABLES)
    return next(filter(_COMMIT.fullmatch, values), None) or _checked_out_commit()


def _checked_out_commit() -> str | None:
    """Of the checkout that holds the main script. Where that is a library's, such as gunicorn, of the current one."""
    import subprocess

    # Python deletes `__main__.__file__` when the script ends, which can be before its calls are read.
    script = getattr(getattr(sys.modules.get("__main__"), "__loader__", None), "path", None)
    folder = Path(script).parent if isinstance(script, str) and project_path("__main__", script) else None
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=2)
    except (OSError, ValueError, subprocess.TimeoutExpired):  # most images have no git
        return None
    return commit if _COMMIT.fullmatch(commit := done.stdout.strip()) else None
