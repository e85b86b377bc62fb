"""What a Python process does as it starts under `cacheblame run`.

`run` cannot tell which of a program's processes are Python, so it points the base-URL variables of all at its proxy.
A Python process is instrumented instead. It gets the variables back as they were, and its children get the proxy's.
"""

import json
import os
from typing import Any

from cacheblame.hooks import instrument
from cacheblame.integrations.patching import Method, when_imported, wrap
from cacheblame.options import SPOOL_VARIABLE

REDIRECTS_VARIABLE = "CACHEBLAME_RUN_REDIRECTS"  # JSON: for each variable, its own value or null, and the proxy's URL
_ENV_POSITION = 10  # among the arguments of subprocess.Popen


def start() -> None:
    if SPOOL_VARIABLE not in os.environ:  # a parent has passed on PYTHONPATH alone
        return
    instrument()
    for name, (own, proxied) in json.loads(os.environ.get(REDIRECTS_VARIABLE, "{}")).items():
        if os.environ.get(name) == proxied:
            del os.environ[name]
            os.environ.update({} if own is None else {name: own})
    when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", _redirecting))


def _redirecting(init: Method) -> Method:
    def wrapper(process: Any, *args: Any, **kwargs: Any) -> Any:
        env = os.environ if kwargs.get("env") is None else kwargs["env"]
        if len(args) <= _ENV_POSITION and env is not os.environb and REDIRECTS_VARIABLE in env:
            redirects = json.loads(env[REDIRECTS_VARIABLE]).items()
            # A variable that the program has changed names an upstream that the proxy does not serve.
            kwargs["env"] = {**env, **{name: proxied for name, (own, proxied) in redirects if env.get(name) == own}}
        return init(process, *args, **kwargs)

    return wrapper
