"""The environment variables that connect a program: PYTHONPATH for Python, and base URLs for everything else."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cacheblame
from cacheblame.integrations.under_run import REDIRECTS_VARIABLE
from cacheblame.options import SPOOL_VARIABLE
from cacheblame.transport.addresses import base_url
from cacheblame_cli.proxy.upstream import Upstream

# Each variable that SDKs read, with the upstream that they use while it is not set.
_DEFAULTS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
# These are redirected only if they are set. One that is set leaves the variable that it names alone, since SDKs
# would prefer that variable, or refuse to have both.
_ALTERNATIVES = {
    "ANTHROPIC_API_URL": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL": "ANTHROPIC_BASE_URL",
    "OPENAI_API_BASE": "OPENAI_BASE_URL",
    "AZURE_OPENAI_ENDPOINT": "OPENAI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL": "GOOGLE_GEMINI_BASE_URL",
}
_DOTENV_NAME = re.compile(rb"^\s*(?:export\s+)?(\w+)\s*=", re.MULTILINE)


def find_upstreams(environment: Mapping[str, str]) -> tuple[dict[str, Upstream], dict[str, str]]:
    """The upstream for each variable to redirect, and the reason for each that has to be left alone."""
    urls = {name: environment[name] for name in (*_DEFAULTS, *_ALTERNATIVES) if environment.get(name)}
    in_dotenv, left_alone = _names_in_dotenv_files(), {}
    for name in _DEFAULTS.keys() - urls.keys():
        names = {name, *(other for other in _ALTERNATIVES if _ALTERNATIVES[other] == name)}
        if names & in_dotenv:  # the proxy's URL would win over the file's, and calls would go to the wrong server
            left_alone[name] = "a .env file sets it; export it instead"
        elif not names & urls.keys():
            urls[name] = _DEFAULTS[name]
    upstreams = {}
    for name, url in urls.items():
        try:
            upstreams[name] = Upstream(base_url(url))
        except (OSError, ValueError) as error:
            left_alone[name] = str(error)
    return upstreams, left_alone


def program_environment(environment: Mapping[str, str], spool: str, proxy_urls: Mapping[str, str]) -> dict[str, str]:
    startup = str(Path(cacheblame.__file__).with_name("startup"))
    changes = {
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, environment.get("PYTHONPATH")])),
        SPOOL_VARIABLE: spool,
        REDIRECTS_VARIABLE: json.dumps({name: [environment.get(name), url] for name, url in proxy_urls.items()}),
    }
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
        if bypassed != "*":  # another machine's proxy could not reach ours
            changes |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [bypassed, "127.0.0.1"])))
    return {**environment, **changes, **proxy_urls}


def _names_in_dotenv_files() -> set[str]:
    names: set[str] = set()
    for path in map(Path, (".env", ".env.local")):
        with suppress(OSError):
            if path.is_file():  # it may be a virtual environment, or a secret manager's pipe
                names.update(map(bytes.decode, _DOTENV_NAME.findall(path.read_bytes())))
    return names
