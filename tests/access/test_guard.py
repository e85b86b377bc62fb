"""Keyless mode, keys and sessions."""

import json

import pytest
from sqlalchemy import select, update

from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.access.sign_in import COOKIE
from cacheblame_collector.db.tables import access_keys, sessions
from tests.support.operating import bearer, cacheblame, client_of, new_key, send, talk

STATUS = "/api/v1/status"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:9000"},
        {"Host": "[::1]:8471"},
        {"Origin": "http://127.0.0.1:8471"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Authorization": "Bearer meant-for-production"},
    ],
)
def test_without_keys_this_machine_is_served(sqlite_store, headers):
    status = client_of(sqlite_store).get(STATUS, headers=headers).raise_for_status().json()
    assert (status["keyless"], status["role"]) == (True, "admin")


def test_without_keys_other_sites_and_proxies_are_refused(sqlite_store):
    client = client_of(sqlite_store)
    refused = [
        *({"Host": host} for host in ("rebound.test", "localhost.test", "127.0.0.1.test", "a@localhost", "[", "")),
        *({"Origin": origin} for origin in ("http://other.test", "null", "http://127.0.0.1:3000", "")),
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        *({name: "127.0.0.1"} for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via")),
    ]
    for headers in refused:
        for path in (STATUS, "/healthz", "/metrics", "/", "/sign-in"):
            assert client.get(path, headers=headers).status_code == 403, (path, headers)
        assert client.post("/api/v1/snapshots", json=talk("a", 1), headers=headers).status_code == 403
    assert client.get(STATUS).json()["requests"] == 0


@pytest.mark.parametrize("options", [{"public_url": "https://cache.test"}, {"keys_required": True}])
def test_a_published_service_without_keys_serves_nobody(sqlite_store, options):
    client = client_of(sqlite_store, **options)
    assert client.get(STATUS).status_code == 401
    assert client.get("/healthz", headers={"Host": "10.0.0.7", "X-Forwarded-For": "10.0.0.8"}).status_code == 200


def test_the_first_key_closes_the_service_and_revoking_it_does_not_reopen_it(store, database_url):
    client = client_of(store)
    assert client.get(STATUS).status_code == 200
    made = json.loads(cacheblame("keys", "create", "--role", "read", "--database", database_url, "--json").stdout)
    assert client.get(STATUS).status_code == 401
    assert client.get(STATUS, headers=bearer(made["key"])).json()["role"] == "read"

    assert cacheblame("keys", "revoke", made["id"], CACHEBLAME_DATABASE=database_url).exit_code == 0
    for running in (client, client_of(store)):
        assert running.get(STATUS, headers=bearer(made["key"])).status_code == 401
        assert running.get(STATUS).status_code == 401


def test_a_key_is_printed_once_and_stored_only_as_a_hash(sqlite_store):
    database = ("--database", sqlite_store.path)
    key = cacheblame("keys", "create", "--role", "ingest", "--name", "[bold]ci", *database).stdout.strip()
    assert Keyring(sqlite_store).grant_of_key(key).role == "ingest"
    listing = cacheblame("keys", "list", *database).stdout
    assert "[bold]ci" in listing
    assert key[3:] not in listing + cacheblame("keys", "list", "--json", *database).stdout
    for file in sqlite_store.path.parent.iterdir():
        assert key[3:].encode() not in file.read_bytes()
        assert file.stat().st_mode & 0o077 == 0
    assert "Revoked" in cacheblame("keys", "revoke", key, *database).stdout
    assert Keyring(sqlite_store).grant_of_key(key) is None


def test_mistakes_with_keys_are_named_and_change_nothing(sqlite_store, tmp_path):
    key = new_key(sqlite_store, "admin")
    database = ("--database", sqlite_store.path)
    for wrong in ("", "%", "_" * 12, "0" * 12):
        assert "no such key" in cacheblame("keys", "revoke", wrong, *database).stderr
    assert "--project" in cacheblame("keys", "create", "--role", "read", "--project", "", *database).stderr
    assert "no database at" in cacheblame("keys", "list", "--database", tmp_path / "typo.db").stderr
    assert not (tmp_path / "typo.db").exists()
    assert len(Keyring(sqlite_store).listed()) == 1
    assert Keyring(sqlite_store).grant_of_key(key)


def test_the_stored_hash_and_odd_credentials_are_no_key(store):
    key = new_key(store, "admin")
    with store.read() as connection:
        stored = connection.scalar(select(access_keys.c.hash))
    client = client_of(store)
    for value in (f"Bearer {stored}", "Bearer", "Bearer ", f"Basic {key}", key, f"Bearer {key}x", b"Bearer \xff"):
        assert client.get(STATUS, headers={"Authorization": value}).status_code == 401
    assert client.get(STATUS, headers={"Cookie": f"{COOKIE}={key}"}).status_code == 401
    assert client.get(STATUS, params={"key": key}).status_code == 401
    assert client.get(STATUS, headers={"Authorization": f"bearer  {key}"}).status_code == 200


def test_a_key_for_one_project_decides_where_traffic_lands(sqlite_store):
    admin, client = bearer(new_key(sqlite_store, "admin")), client_of(sqlite_store)
    client.headers.update(bearer(new_key(sqlite_store, "ingest", "ours")))
    send(client, talk("a", 2, project="theirs"))
    assert [each["project"] for each in client.get(STATUS, headers=admin).json()["projects"]] == ["ours"]


def signed_in(store, role="read"):
    key, client = new_key(store, role), client_of(store)
    assert client.post("/sign-in", data={"key": key}).status_code == 303
    assert client.get(STATUS).json()["role"] == role
    return key, client


def test_a_browser_is_shown_the_form_and_returns_to_the_page_it_asked_for(sqlite_store):
    key, client = new_key(sqlite_store, "read"), client_of(sqlite_store)
    page = client.get('/incidents/a"><b>?project=x&tab=1', headers={"Accept": "text/html"})
    assert page.status_code == 401
    assert 'value="/incidents/a%22%3E%3Cb%3E?project=x&amp;tab=1"' in page.text
    answer = client.post("/sign-in", data={"key": f" {key}\n", "destination": "/incidents/a?project=x"})
    assert answer.headers["location"] == "/incidents/a?project=x"
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert key not in cookie
    for elsewhere in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
        assert client.post("/sign-in", data={"key": key, "destination": elsewhere}).headers["location"] == "/"


def test_only_a_read_or_admin_key_signs_in(sqlite_store):
    client = client_of(sqlite_store)
    for key, status in ((new_key(sqlite_store, "ingest"), 403), ("cb_wrong", 401), ("", 401), ("x" * 20_000, 413)):
        answer = client.post("/sign-in", data={"key": key, "destination": '"><script>'})
        assert (answer.status_code, "set-cookie" in answer.headers) == (status, False)
        assert "<script>" not in answer.text


@pytest.mark.parametrize("ending", ["sign-out", "revocation", "expiry"])
def test_a_copy_of_the_cookie_is_worthless_once_the_session_ends(store, ending):
    key, client = signed_in(store)
    copy = {"Cookie": f"{COOKIE}={client.cookies[COOKIE]}"}
    if ending == "sign-out":
        client.post("/sign-out")
    elif ending == "revocation":
        Keyring(store).revoke(key)
    else:
        with store.write() as connection:
            connection.execute(update(sessions).values(expires_us=sessions.c.expires_us - 14 * 86_400 * 10**6))
    assert client.get(STATUS, headers=copy).status_code == 401


def test_another_site_cannot_use_the_session(sqlite_store):
    key, client = signed_in(sqlite_store, "admin")
    for headers in ({"Origin": "http://127.0.0.1:3000"}, {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}):
        assert client.post("/api/v1/snapshots", json=talk("a", 1), headers=headers).status_code == 403
        assert client.post("/sign-out", headers=headers).status_code == 403
        assert client.post("/sign-in", data={"key": key}, headers=headers).status_code == 403
    assert client.get(STATUS).json()["requests"] == 0


def test_answers_and_refusals_alike_cannot_be_framed_sniffed_or_cached(sqlite_store):
    client = client_of(sqlite_store)
    for answer in (client.get(STATUS), client.get("/api/none"), client.get(STATUS, headers={"Host": "other.test"})):
        assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
        assert (answer.headers["x-content-type-options"], answer.headers["cache-control"]) == ("nosniff", "no-store")
        assert "access-control-allow-origin" not in answer.headers
