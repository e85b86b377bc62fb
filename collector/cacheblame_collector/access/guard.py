"""The one middleware in front of API and dashboard. Nothing behind it is reached without a grant."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from fastapi import HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cacheblame_collector.access.grant import UNRESTRICTED, Grant
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.access.origins import from_another_site, is_local, why_not_local
from cacheblame_collector.access.sign_in import COOKIE, sign_in_page
from cacheblame_collector.batcher import Batcher
from cacheblame_collector.db.outages import OUTAGES
from cacheblame_collector.routes.unavailable import unavailable

OPEN_PATHS = frozenset({"/healthz", "/sign-in", "/sign-out"})
_CHECK_PACE_SECONDS = 0.01
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # no-referrer would make browsers send `Origin: null` with forms
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Checks a request's key or session, and sets `grant`, `keyless`, `local` and `signed_in` in its state."""

    def __init__(
        self,
        app: ASGIApp,
        keyring: Keyring,
        public_url: str | None,
        keys_required: bool,
        count: Callable[[int, str], None],
    ) -> None:
        self._app = app
        self._keyring = keyring
        self._public_url = public_url
        self._keys_required = keys_required or public_url is not None
        self._count = count
        self._checks = Batcher("Key checks", self._check, _CHECK_PACE_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count(message["status"], scope["path"])
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")  # scripts have one
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, start = Request(scope), time.monotonic()
        refusal = await self._refusal(request)
        request.state.guard_seconds = time.monotonic() - start
        return await (refusal or self._app)(scope, receive, send_guarded)

    async def _refusal(self, request: Request) -> Response | None:
        if from_another_site(request, self._public_url):
            return await http_exception_handler(
                request, HTTPException(403, "Requests from pages of other sites are refused.")
            )
        if request.scope["path"] == "/healthz" and (self._keys_required or not why_not_local(request)):
            return None  # liveness does not wait for the database
        try:
            await self._checks.run(request)
            self._admit(request)
        except OUTAGES as error:
            return await unavailable(request, error)
        except HTTPException as error:
            if error.status_code == 401 and _wants_page(request):
                asked_for = filter(None, (request.scope["raw_path"], request.scope["query_string"]))
                return sign_in_page(request, b"?".join(asked_for).decode("latin-1"))
            return await http_exception_handler(request, error)
        return None

    def _check(self, requests: Sequence[Request]) -> None:
        """Asks the database once for each key. It asks after they arrived, so a revocation still holds at once."""
        self._keys_required = self._keys_required or self._keyring.ever_used()
        of_key, of_session = cache(self._keyring.grant_of_key), cache(self._keyring.grant_of_session)
        for request in requests:
            request.state.keyless = not self._keys_required
            if self._keys_required and request.scope["path"] not in OPEN_PATHS:
                secret, token = _secret(request), request.cookies.get(COOKIE)
                request.state.found = of_key(secret) if secret is not None else of_session(token) if token else None

    def _admit(self, request: Request) -> None:
        request.state.local = is_local(request)
        if request.state.keyless:
            if not request.state.local and (reason := why_not_local(request)):
                advice = "To serve it, make a key with `cacheblame keys create`."
                raise HTTPException(403, f"This request is refused because {reason}. {advice}")
            request.state.grant = UNRESTRICTED
        elif request.scope["path"] not in OPEN_PATHS:
            request.state.grant = self._grant(request)

    def _grant(self, request: Request) -> Grant:
        grant: Grant | None = request.state.found
        if _secret(request) is not None:
            problem = "The key is unknown or revoked."
        elif request.cookies.get(COOKIE):
            problem = "The session has ended. Sign in again."
            request.state.signed_in = True
        else:
            problem = "This collector needs a key, sent as `Authorization: Bearer KEY`."
        if grant is None:
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        return grant


def _secret(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")
