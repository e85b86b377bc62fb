"""LiteLLM's gateway, which loads this through a line in its config.

    litellm_settings:
      callbacks: cacheblame.integrations.litellm.callback

The calls are recorded on their way to the provider, as `instrument` records any. So they show the real model behind an
alias, and what LiteLLM has made of the cache markers. The callback only adds who is calling.
"""

from typing import Any

from litellm.integrations.custom_logger import CustomLogger

from cacheblame.capture.tags import Declared, declared, header_tags
from cacheblame.client import client
from cacheblame.hooks import instrument


class _Callback(CustomLogger):  # type: ignore[misc]
    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Any, call_type: Any) -> None:
        """Runs in the task that serves one request, so the tags end with that request."""
        with client.capture_internal_errors:
            key, caller = user_api_key_dict, Declared({}, {})
            tags = {
                "source": key.key_alias or data.get("model"),  # the code on the stack is only the gateway's
                "conversation": data.get("litellm_session_id"),
                "team": key.team_alias or key.team_id,
                "key_alias": key.key_alias,
                "end_user": key.end_user_id or data.get("user"),
                "model_alias": data.get("model"),
            }
            sent = header_tags((data.get("proxy_server_request") or {}).get("headers") or {})
            # A caller may say where its call comes from, but not whose it is.
            chosen = {name: sent[name] for name in sent.keys() - {"project", "team", "key_alias"}}
            for name, value in (tags | chosen).items():
                caller.set(name, value)
            declared.set(caller)


if not client.instrumented:
    instrument()
callback = _Callback()
