"""The dashboard as a WSGI application."""

import threading
from collections.abc import Iterable
from functools import cache
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cacheblame_collector.db.store import Store


def create_dashboard(store: Store, *, simulated: bool = False) -> WSGIApplication:
    """Dash is imported for the first page, so a service that nobody looks at spends no time or memory on it."""
    lock = threading.Lock()

    @cache
    def server() -> WSGIApplication:
        from cacheblame_dashboard.server import create_server

        return create_server(store, simulated)

    def dashboard(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with lock:
            loaded = server()
        return loaded(environ, start_response)

    return dashboard
