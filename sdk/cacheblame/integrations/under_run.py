"""What a Python process does as it starts under `cacheblame run`.

`run` cannot tell which of a program's processes are Python, so for all it points the base-URL variables at its proxy.
A Python process is instrumented instead. It gets the variables back as they were in `os.environ`, while the
environment that its children inherit keeps the proxy's.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from cacheblame.hooks import instrument
from cacheblame.integrations.patching import Method, when_imported, wrap
from cacheblame.options import SPOOL_VARIABLE

REDIRECTS_VARIABLE = "CACHEBLAME_RUN_REDIRECTS"  # JSON: for each variable, its own value and the proxy's URL
PROVIDERS_VARIABLE = "CACHEBLAME_RUN_PROVIDERS"  # JSON: the proxy's URL for each provider's own address
ANTHROPIC = "https://api.anthropic.com"


def start() -> None:
    if SPOOL_VARIABLE not in os.environ:  # a parent has passed on PYTHONPATH alone
        return
    instrument()
    for name, (own, proxied) in _redirects(os.environ).items():
        if os.environ.get(name) == proxied:
            os.environ[name] = own
    _redirect_inherited()
    when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", _redirecting))


def claude_code_url(program: object, env: Mapping[str, str]) -> dict[str, str]:
    """The base URL to add if the program is Claude Code. That is safe, since one in its settings wins over it."""
    if str(program).rpartition("/")[2] != "claude" or any(re.fullmatch("ANTHROPIC_.*URL", str(name)) for name in env):
        return {}
    url = json.loads(env.get(PROVIDERS_VARIABLE, "{}")).get(ANTHROPIC)
    return {"ANTHROPIC_BASE_URL": url} if url else {}


def _redirects(env: Mapping[str, str]) -> Any:
    return json.loads(env.get(REDIRECTS_VARIABLE, "{}"))


def _proxy_urls(env: Mapping[str, str]) -> dict[str, str]:
    """Leaves out a variable that the program has changed, since it names an upstream that the proxy does not serve."""
    return {name: proxied for name, (own, proxied) in _redirects(env).items() if env.get(name) == own}


def _redirect_inherited() -> None:
    """`putenv` reaches children however they are started, `os.system` and `os.execv` too, and not `os.environ`."""
    for name, url in _proxy_urls(os.environ).items():
        os.putenv(name, url)


def _redirecting(init: Method) -> Method:
    def wrapper(process: Any, *args: Any, **kwargs: Any) -> Any:
        if (env := kwargs.get("env")) is None:
            _redirect_inherited()  # again, since the program may have set a variable to the value that it had
        elif env is not os.environb:
            command = args[0] if args else kwargs.get("args")
            program = command[0] if command and isinstance(command, list | tuple) else command
            if urls := _proxy_urls(env) | claude_code_url(program, env):  # as the Claude Agent SDK starts it
                kwargs["env"] = {**env, **urls}
        return init(process, *args, **kwargs)

    return wrapper
