"""requests, at the public `Session.send`."""

from types import ModuleType

from cacheblame.integrations.urllib3 import wrap_send

MODULES: tuple[str, ...] = ("requests",)


def instrument(module: ModuleType) -> None:
    wrap_send(module.Session, is_streamed=lambda session, _, keywords: keywords.get("stream", session.stream))
