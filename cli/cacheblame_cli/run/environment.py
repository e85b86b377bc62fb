"""The environment variables that connect a program: start-up code for Python and Node, and base URLs for the rest."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import cacheblame
from cacheblame.integrations.under_run import ANTHROPIC, PROVIDERS_VARIABLE, REDIRECTS_VARIABLE, claude_code_url
from cacheblame.options import SPOOL_VARIABLE
from cacheblame.transport.addresses import base_url
from cacheblame_cli.proxy.upstream import Upstream, Upstreams

# Each is redirected only if it is set. Setting one could override a URL that the program takes from somewhere else.
_BASE_URL_VARIABLES = (
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
    *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
)
PROVIDERS = {
    "anthropic": ANTHROPIC,
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_STARTUP = Path(cacheblame.__file__).with_name("startup")


def find_upstreams(environment: Mapping[str, str]) -> tuple[Upstreams, dict[str, str]]:
    """An upstream for each provider and each variable that is set, and the reason for each that can have none."""
    upstreams, left_alone = {}, {}
    urls = PROVIDERS | {name: environment[name] for name in _BASE_URL_VARIABLES if environment.get(name)}
    for name, url in urls.items():
        try:
            upstreams[name.lower()] = Upstream(base_url(url))
        except (OSError, ValueError) as error:
            left_alone[name] = str(error)
    return Upstreams(upstreams), left_alone


def program_environment(
    program: str, environment: Mapping[str, str], spool: str, upstreams: Upstreams, port: int
) -> dict[str, str]:
    urls = {name: f"http://127.0.0.1:{port}/{name}" for name in upstreams.by_name}
    redirects = {name: urls[name.lower()] for name in _BASE_URL_VARIABLES if name.lower() in urls}
    preload = f"--require {json.dumps(str(_STARTUP / 'preload.cjs'), ensure_ascii=False)}"
    changed = {
        **environment,
        **redirects,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), environment.get("PYTHONPATH")])),
        "NODE_OPTIONS": " ".join(filter(None, [preload, environment.get("NODE_OPTIONS")])),
        SPOOL_VARIABLE: spool,
        REDIRECTS_VARIABLE: json.dumps({name: [environment[name], url] for name, url in redirects.items()}),
        PROVIDERS_VARIABLE: json.dumps({PROVIDERS[name]: url for name, url in urls.items() if name in PROVIDERS}),
    }
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
        if bypassed != "*":  # another machine's proxy could not reach ours
            changed |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [bypassed, "127.0.0.1"])))
    return changed | claude_code_url(program, changed)
