"""Clicks, typing, refreshing and small screens in Chromium, on more incidents and events than fit a page."""

import re

import pytest
from playwright.sync_api import expect

import cacheblame
from cacheblame.budget import Budget
from cacheblame.transport import limits
from tests.support.dashboard import conversation, send, tool
from tests.support.histories import results_in, tool_turn
from tests.support.operating import send as post_snapshots
from tests.support.operating import talk
from tests.support.service import Service, wait_for

LONG_TOOL = "mcp__warehouse_inventory_service__look_up_stock_levels_by_"
LONG_NAME = "customer-support-escalation-7f3a9c2e-11d4-4b6e-9a51-0c8d2e6f4b17"


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    service = Service(folder / "service.db", folder / "service.log").start()
    try:
        talks = [talk(f"c{n}", 3, edits=(2,), environment=f"e{n}", project="many") for n in range(40)]
        post_snapshots(service.http, [record for each in talks for record in each])
        floods = [{"tools": [tool(LONG_TOOL + "sku")], "result": f"{n} " * 30_000} for n in range(12)]
        added = [{}, {"tools": [tool("lookup"), tool(LONG_TOOL + "region")]}]
        tags = {"project": "long", "source": LONG_NAME, "hours_ago": 1}
        send(service, conversation(LONG_NAME, floods, **tags), conversation("adds", added, **tags))
        yield service
    finally:
        service.kill()


def in_state(service, state):
    return service.get("/api/v1/incidents", state=state)["items"]


def refresh(page):
    """What the page's ten-second timer does."""
    page.evaluate("dash_clientside.cacheblame.tick()")


@pytest.mark.parametrize(("verb", "state", "tab"), [("Resolve", "resolved", "open"), ("Mute", "muted", "all")])
def test_a_second_click_changes_nothing_and_the_first_is_named_and_can_be_undone(crowded, open_page, verb, state, tab):
    page = open_page(f"{crowded.url}/incidents?state={tab}")
    button = page.get_by_role("button", name=verb, exact=True).first
    expect(button).to_be_visible()
    # The second click comes just after the rows have moved, however slow this machine is.
    page.evaluate(
        "({x, y}) => addEventListener('drawn', () => document.elementFromPoint(x + 9, y + 9).click(), {once: true})",
        button.bounding_box(),
    )
    button.click()
    expect(page.locator("#toast")).to_contain_text(f"{state.capitalize()} “")
    expect(page.locator("html.acting")).to_have_count(0)
    (changed,) = in_state(crowded, state)
    expect(page.locator("#toast")).to_contain_text(changed["title"])
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#toast")).to_contain_text("is open again")
    assert in_state(crowded, state) == []


def test_a_limit_survives_paging_and_another_admin_and_reaches_a_running_budget(
    crowded, open_page, tmp_path, monkeypatch
):
    def is_replaced():
        with cacheblame.context(project="long"):
            messages, _ = budget.apply(tool_turn("anthropic", "x" * 6_000), None)
        return results_in(messages)[0].startswith("<persisted-output>")

    monkeypatch.setenv("CACHEBLAME_URL", crowded.url)
    monkeypatch.setattr(limits, "REFRESH_SECONDS", 0.2)
    budget = Budget(tmp_path)
    assert not is_replaced()

    page = open_page(f"{crowded.url}/budgets?project=long")
    page.get_by_label("One tool result").fill("5000")
    page.get_by_placeholder("Tool name").fill("ours")
    page.get_by_placeholder("Characters").fill("70")
    crowded.http.put("/api/v1/limits?project=long", json={"tool_result": 9_000, "tools": {"theirs": 80}})
    page.locator("#events").get_by_role("link", name="Next").click()
    expect(page.get_by_placeholder("Tool name").first).to_have_value("theirs")
    expect(page.get_by_placeholder("Tool name").last).to_have_value("ours")
    expect(page.get_by_label("One tool result")).to_have_value("5000")

    page.get_by_role("button", name="Save limits").click()
    expect(page.locator("#toast")).to_contain_text("someone else set One tool result to 9,000")
    expect(page.locator("html.acting")).to_have_count(0)
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_label("One tool result")).to_have_value("5,000")
    expect(page.get_by_placeholder("Tool name").last).to_have_value("")
    assert crowded.get("/api/v1/limits", project="long")["tools"] == {"theirs": 80, "ours": 70}
    wait_for(is_replaced)


def test_the_page_refreshes_around_a_half_typed_search_and_says_when_it_is_not_live(crowded, open_page):
    page = open_page(f"{crowded.url}/conversations")
    status, search = page.locator(".rail .status"), page.get_by_placeholder("Search conversations")
    search.press_sequentially("ti")
    post_snapshots(crowded.http, talk("while-typing", 1, pace=0, project="many"))
    refresh(page)
    page.keyboard.type("cket", delay=40)
    expect(page.get_by_role("link", name="while-typing")).to_be_visible()
    page.keyboard.type("s")
    expect(search).to_have_value("tickets")
    expect(status).to_contain_text("Live")

    page.locator("h1").dblclick()
    expect(status).to_contain_text("Paused: text is selected")
    post_snapshots(crowded.http, talk("while-selecting", 1, pace=0, project="many"))
    refresh(page)
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.get_by_role("link", name="while-selecting")).to_be_visible()

    page.context.set_offline(True)
    refresh(page)
    expect(status).to_contain_text("Not updated since")
    page.context.set_offline(False)
    refresh(page)
    expect(status).to_contain_text("Live")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.problems.clear()


def test_next_starts_at_the_top_of_the_list_and_back_returns_to_the_row(crowded, open_page):
    page = open_page(f"{crowded.url}/incidents?sort=findings")
    rows = page.locator("tbody .subject > a")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("26 to ")
    expect(rows.first).to_be_in_viewport()
    for go_back in (page.go_back, page.locator("a.parent").click):
        rows.last.click()
        expect(page.locator("h1")).to_have_text("Incident")
        go_back()
        expect(page.locator(".pager")).to_contain_text("26 to ")
        expect(rows.last).to_be_in_viewport()


def test_on_small_screens_nothing_is_cut_squeezed_or_out_of_reach(crowded, open_page):
    def assert_whole(selector):
        expect(page.locator(selector).first).to_be_visible()
        assert page.locator(selector).evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).length") == 0

    page = open_page(f"{crowded.url}/incidents?project=long", permissions=["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 1024, "height": 768})
    assert_whole(".subject > a")
    page.get_by_role("link", name="Budgets").click()
    assert_whole(f".name[title^={LONG_TOOL}]")

    page.set_viewport_size({"width": 390, "height": 800})
    for menu in page.locator(".top .menu").all():
        menu.locator("summary").press("Enter")
        expect(menu.locator(".options")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Escape")
    page.get_by_role("link", name="Conversations").click()
    page.get_by_role("link", name=LONG_NAME).click()
    expect(page.locator("h1")).to_have_text("Conversation")
    assert page.locator(".answer h2").bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("link", name="Connect a source").click()
    page.get_by_role("button", name=re.compile("Copy.*snapshot")).press("Enter")
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("curl ")
