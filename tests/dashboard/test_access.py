"""Every callback and the export, with each kind of key."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.db.store import Store
from tests.support.dashboard import call, edited_prompt, page_text, payload, send, server_callbacks, show
from tests.support.service import Service

PAGES = ["/", "/savings", "/incidents", "/conversations", "/budgets", "/releases", "/connect"]


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A service with the projects `ours` and `theirs`. Every name in theirs holds the word "secret"."""
    folder = tmp_path_factory.mktemp("locked")
    service = Service(folder / "service.db", folder / "service.log").start()
    try:
        secret = {name: f"secret-{name}" for name in ("source", "environment")}
        send(
            service,
            edited_prompt("our-talk", hours_ago=2, project="ours"),
            edited_prompt("secret-talk", "A secret line.", hours_ago=2, project="theirs", release="secret-1", **secret),
            edited_prompt("secret-too", hours_ago=1, project="theirs", release="secret-2", **secret),
        )
        finding = service.get("/api/v1/findings", project="theirs")["items"][0]
        store = Store(service.database)
        keys = {
            (role, project): Keyring(store).create(role, project)[1]
            for role in ("ingest", "read", "admin")
            for project in ("ours", None)
        }
        store.close()
        service.http = service.client(keys["admin", None])
        yield SimpleNamespace(service=service, keys=keys, their=finding, client=lambda *key: service.client(keys[key]))
    finally:
        service.kill()


def actions(project, incident_id):
    return [
        {"does": "state", "project": project, "incident": incident_id, "fields": {"state": "muted"}},
        {"does": "limits", "project": project, "fields": {"tool_result": "7"}},
    ]


def assert_untouched(locked):
    assert {incident["state"] for incident in locked.service.get("/api/v1/incidents", project="theirs")["items"]} == {
        "open"
    }
    assert locked.service.get("/api/v1/limits", project="theirs")["tool_result"] == 50_000


def test_every_callback_refuses_no_key_an_ingest_key_and_another_project_s_key(locked):
    values = {
        "address": [{"url": f"{page}?project=theirs", "zone": "UTC"} for page in PAGES],
        "action": actions("theirs", locked.their["incident_id"]),
    }
    refused = [
        (locked.service.client(), 401),
        *((locked.client(*key), 403) for key in (("ingest", None), ("read", "ours"), ("admin", "ours"))),
    ]
    callbacks = {callback["inputs"][0]["id"]: callback for callback in server_callbacks(locked.service.http)}
    assert callbacks.keys() == values.keys()
    for client, status in refused:
        assert client.get("/incidents.csv?project=theirs").status_code == status
        for trigger, callback in callbacks.items():
            for value in values[trigger]:
                assert client.post("/_dash-update-component", json=payload(callback, value)).status_code == status
    assert_untouched(locked)


def test_a_read_key_changes_nothing_and_is_offered_no_way_to(locked):
    reader = locked.client("read", None)
    for action in actions("theirs", locked.their["incident_id"]):
        assert call(reader, "action", action).status_code == 403
    assert_untouched(locked)
    for url, button in (("/incidents", "Resolve Mute"), ("/budgets?project=ours", "Save limits")):
        assert button in page_text(locked.service.http, url)
        assert button not in page_text(reader, url)


def test_a_project_s_key_finds_nothing_of_another_project_even_by_id(locked):
    ours, request = locked.client("admin", "ours"), locked.their["request_key"]
    by_id = [
        f"/incidents/{locked.their['incident_id']}",
        f"/request?id={request}",
        f"/request?id={request}&other={locked.their['baseline_id']}",
    ]
    for url in [*PAGES[:-1], *by_id]:
        assert "secret" in show(locked.service.http, url).text
        assert not re.search("secret|theirs", show(ours, url).raise_for_status().text)
    assert "Not found" in page_text(ours, "/conversation?id=secret-talk")
    export = ours.get("/incidents.csv").text
    assert "ours" in export
    assert "theirs" not in export
    assert "Nothing was changed" in call(ours, "action", actions("ours", locked.their["incident_id"])[0]).text
    assert_untouched(locked)


def test_an_admin_signs_in_resolves_mutes_edits_limits_and_signs_out(locked, open_page):
    def state():
        return locked.service.get("/api/v1/incidents", project="ours")["items"][0]["state"]

    page = open_page(f"{locked.service.url}/sign-in")
    page.get_by_label("Access key").fill(locked.keys["admin", "ours"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Incidents", exact=True).click()
    for button, expected in (("Resolve", "resolved"), ("Reopen", "open"), ("Mute", "muted")):
        page.get_by_role("button", name=button).click()
        expect(page.locator("tbody .badge")).to_have_text(expected)
        assert state() == expected

    page.get_by_role("link", name="Budgets", exact=True).click()
    page.get_by_label("One tool result").fill("lots")
    page.get_by_placeholder("Tool name").fill("lookup")
    page.get_by_placeholder("Characters").fill("9,000")
    page.get_by_role("button", name="Save limits").click()
    expect(page.locator("#toast")).to_contain_text("One tool result must be a whole number")
    page.get_by_label("One tool result").fill("30000")
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_placeholder("Tool name")).to_have_count(2)
    limits = locked.service.get("/api/v1/limits", project="ours")
    assert (limits["tool_result"], limits["tools"]) == (30_000, {"lookup": 9_000})

    page.goto(f"{locked.service.url}/incidents?project=theirs")
    expect(page.get_by_role("alert")).to_contain_text("This key belongs to another project.")
    page.get_by_role("link", name="Go to the overview").click()
    expect(page.locator("h1")).to_have_text("Overview")
    assert all(re.search("403|Callback error", problem) for problem in page.problems)
    page.problems.clear()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Access key")).to_be_visible()
    assert page.context.request.get(f"{locked.service.url}/incidents.csv").status == 401
