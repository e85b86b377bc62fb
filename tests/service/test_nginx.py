"""The manual's reverse proxy, behind a real nginx."""

import re
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.operating import bearer, new_key, send, talk
from tests.support.programs import find_program
from tests.support.service import free_port, wait_until_listening

MANUAL = (Path(__file__).parents[2] / "docs/running.md").read_text()


@contextmanager
def nginx(folder, server, port):
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {scratch} {server} }}"
    (folder / "nginx.conf").write_text(settings)

    with subprocess.Popen([find_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until_listening(process, port)
            yield
        finally:
            process.kill()


def documented(folder, port, service):
    """The manual's server block with only its addresses and paths changed, and a client that trusts it."""
    request = "req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=test"
    subprocess.run(
        [find_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    server = re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1]
    changes = {"443": f"127.0.0.1:{port}", "/etc/ssl/cacheblame": str(folder), "http://127.0.0.1:8471": service.url}
    server = re.sub("|".join(changes), lambda found: changes[found[0]], server)
    trust = ssl.create_default_context(cafile=folder / "fullchain.pem")
    return server, httpx2.Client(base_url=f"https://127.0.0.1:{port}", verify=trust, trust_env=False, timeout=60)


def test_a_proxy_does_not_publish_a_keyless_service(service, tmp_path):
    port = free_port()
    server, client = documented(tmp_path, port, service)
    bare = re.sub(r"proxy_(http_version|set_header).*", "", server)
    for setup in (server, bare):
        with nginx(tmp_path, setup, port):
            for answer in (client.get("/"), client.get("/api/v1/findings", headers={"Host": "localhost"})):
                assert (answer.status_code, "forwarded" in answer.text) == (403, True)


def test_the_documented_proxy_serves_those_with_keys(start_service, sqlite_store, tmp_path):
    port = free_port()
    public = f"https://127.0.0.1:{port}"
    service = start_service("--public-url", f"{public}/", database=sqlite_store.path)
    assert "until there is a key" in service.log
    server, client = documented(tmp_path, port, service)
    with nginx(tmp_path, server, port):
        assert [client.get(path).status_code for path in ("/healthz", "/", "/api/v1/summary")] == [200, 401, 401]
        client.headers.update(bearer(new_key(sqlite_store, "ingest")))
        records = talk("a", 3)
        records[0]["dimensions"]["system_prompt"] = "More than nginx takes by default. " * 60_000
        send(client, records)

        del client.headers["Authorization"]
        form = {"key": new_key(sqlite_store, "read")}
        assert client.post("/sign-in", data=form, headers={"Origin": "https://other.test"}).status_code == 403
        assert "Secure" in client.post("/sign-in", data=form, headers={"Origin": public}).headers["set-cookie"]
        assert client.get("/api/v1/summary").json()["requests"] == 3
        assert "_dash-config" in client.get("/").raise_for_status().text
