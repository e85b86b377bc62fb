"""Signing in to the dashboard: a key is traded for a session cookie, so the browser never keeps the key."""

import re
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool

from cacheblame_collector.access.commands import key_command
from cacheblame_collector.access.keys import SESSION_SECONDS, Keyring
from cacheblame_collector.access.origins import is_local

COOKIE = "cacheblame_session"
_MAX_FORM_BYTES = 16_384
_PAGE = Template(files(__package__).joinpath("sign_in.html").read_text(encoding="utf-8"))
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f]*")

router = APIRouter(include_in_schema=False)


def sign_in_page(request: Request, destination: str, problem: str = "", status: int = 401) -> Response:
    command = key_command(request.app.state.store, "read", is_local(request))
    page = _PAGE.substitute(destination=escape(destination), problem=escape(problem), command=escape(command))
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY, "WWW-Authenticate": "Bearer"})


@router.get("/sign-in")
async def show_form(request: Request) -> Response:
    return RedirectResponse("/", 303) if request.state.keyless else sign_in_page(request, "/", status=200)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    keyring: Keyring = request.app.state.keyring
    form = await _form(request)
    secret, destination = form.get("key", "").strip(), form.get("destination", "/")
    grant = await run_in_threadpool(keyring.grant_of_key, secret)
    if grant is None:
        return sign_in_page(request, destination, "This key is unknown or revoked.")
    if not grant.allows("read"):
        return sign_in_page(request, destination, "An ingest key cannot sign in. Use a read, triage or admin key.", 403)
    token = await run_in_threadpool(keyring.open_session, secret)
    response = RedirectResponse(destination if _LOCAL_PATH.fullmatch(destination) else "/", 303)
    address = request.headers.get("origin") or request.app.state.public_url or ""
    # Lax, so that the link in an alert opens signed in. The guard refuses other sites' forms and scripts.
    response.set_cookie(
        COOKIE, token, SESSION_SECONDS, secure=address.startswith("https:"), httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    if token := request.cookies.get(COOKIE):
        request.app.state.keyring.close_session(token)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise HTTPException(413, "The form is too large.")
    return dict(parse_qsl(body.decode(errors="replace")))
