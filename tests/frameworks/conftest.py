"""These tests need an environment for each framework. `make frameworks` builds those, and names them in FRAMEWORKS."""

import os
from pathlib import Path

import pytest

collect_ignore_glob = [] if "FRAMEWORKS" in os.environ else ["test_*.py"]

NO_TELEMETRY = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
}


@pytest.fixture(scope="session")
def frameworks():
    """The folder of environments: NAME/bin/python for each Python framework, and node/node_modules."""
    return Path(os.environ["FRAMEWORKS"]).absolute()


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
