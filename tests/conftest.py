"""Keeps every test away from the developer's home, keys and telemetry."""

import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

_INHERITED = ("ANTHROPIC", "OPENAI", "AZURE", "AWS", "GOOGLE", "GEMINI", "CLAUDE", "CODEX", "OTEL", "LANG", "XDG")
for _name in list(os.environ):
    if _name not in ("LANG", "LANGUAGE") and _name.startswith((*_INHERITED, "CACHEBLAME_", "GIT")):
        del os.environ[_name]
_home = tempfile.TemporaryDirectory(prefix="cacheblame-home-", ignore_cleanup_errors=True)
os.environ["HOME"] = _home.name
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

collect_ignore = [] if os.environ.get("CITUS_BINDIR") else ["db/test_citus.py"]
pytest_plugins = ["pytester", *(f"tests.fixtures.{path.stem}" for path in Path(__file__).parent.glob("fixtures/*.py"))]
