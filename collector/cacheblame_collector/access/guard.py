"""The one middleware in front of API and dashboard. Nothing behind it is reached without a grant."""

from collections.abc import Callable

from fastapi import HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cacheblame_collector.access.grant import UNRESTRICTED, Grant
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.access.origins import from_another_site, is_local, why_not_local
from cacheblame_collector.access.sign_in import COOKIE, sign_in_page
from cacheblame_collector.db.outages import OUTAGES
from cacheblame_collector.routes.unavailable import unavailable

OPEN_PATHS = frozenset({"/healthz", "/sign-in", "/sign-out"})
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

        refusal = await self._refusal(Request(scope))
        return await (refusal or self._app)(scope, receive, send_guarded)

    async def _refusal(self, request: Request) -> Response | None:
        if from_another_site(request, self._public_url):
            return await http_exception_handler(
                request, HTTPException(403, "Requests from pages of other sites are refused.")
            )
        if request.scope["path"] == "/healthz" and (self._keys_required or not why_not_local(request)):
            return None  # liveness does not wait for the database
        try:
            await run_in_threadpool(self._admit, request)
        except OUTAGES as error:
            return await unavailable(request, error)
        except HTTPException as error:
            if error.status_code == 401 and _wants_page(request):
                asked_for = filter(None, (request.scope["raw_path"], request.scope["query_string"]))
                return sign_in_page(request, b"?".join(asked_for).decode("latin-1"))
            return await http_exception_handler(request, error)
        return None

    def _admit(self, request: Request) -> None:
        self._keys_required = self._keys_required or self._keyring.ever_used()
        request.state.keyless, request.state.local = not self._keys_required, is_local(request)
        if request.state.keyless:
            if reason := why_not_local(request):
                advice = "To serve it, make a key with `cacheblame keys create`."
                raise HTTPException(403, f"This request is refused because {reason}. {advice}")
            request.state.grant = UNRESTRICTED
        elif request.scope["path"] not in OPEN_PATHS:
            request.state.grant = self._grant(request)

    def _grant(self, request: Request) -> Grant:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            grant, problem = self._keyring.grant_of_key(secret.strip()), "The key is unknown or revoked."
        elif token := request.cookies.get(COOKIE):
            grant, problem = self._keyring.grant_of_session(token), "The session has ended. Sign in again."
            request.state.signed_in = True
        else:
            grant, problem = None, "This collector needs a key, sent as `Authorization: Bearer KEY`."
        if grant is None:
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        return grant


def _wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")
