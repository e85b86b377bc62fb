"""Addresses of collectors and upstreams, and how to reach them."""

import ipaddress
import urllib.request
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import httpcore2


def base_url(url: str) -> str:
    """`url` without a trailing slash. Raises `ValueError` unless paths can be appended to it."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in url or "?" in url or "#" in url:
        raise ValueError("a base URL takes no user, password, query or fragment")
    if not (usable and url.isascii() and url.isprintable()) or " " in url:
        raise ValueError(f"expected an http:// or https:// URL, not {url!r}")
    return url.rstrip("/")


@lru_cache(maxsize=64)  # a collector asks for every request
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_loopback(host_header: str) -> bool:
    """Whether a Host header names this machine. A web page that rebinds its own name to 127.0.0.1 sends that name."""
    try:
        address = urlsplit(f"//{host_header}")
    except ValueError:
        return False
    return address.netloc == host_header and "@" not in host_header and is_loopback(address.hostname or "")


def pool_options(url: str) -> dict[str, Any]:
    """For a pool that reaches `url`: trusted certificates and, unless on loopback, the environment's proxy."""
    parts = urlsplit(url)
    options: dict[str, Any] = {"ssl_context": httpcore2.default_ssl_context() if parts.scheme == "https" else None}
    if is_loopback(parts.hostname or ""):
        return options
    proxies = urllib.request.getproxies()
    if (address := proxies.get(parts.scheme) or proxies.get("all")) and not urllib.request.proxy_bypass(parts.netloc):
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        login = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
        options["proxy"] = httpcore2.Proxy(proxy.geturl(), auth=login)
    return options
