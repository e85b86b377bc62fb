"""The dashboard in Chromium, against a real service."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, conversation, edited_prompt, send


def incident_of(service, project, cause):
    (incident,) = service.get("/api/v1/incidents", project=project, cause=cause)["items"]
    return incident


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_from_the_overview_to_an_incident_its_diff_and_its_conversation(filled, open_page):
    incident = incident_of(filled, "shop", "system_changed")
    page = open_page(f"{filled.url}/?project=shop")
    expect(page.get_by_role("img", name="Hit rate over time").locator(".annotation")).to_have_text("v2")
    for card in (page.locator(".answer").last, page.get_by_role("region", name="Loss by cause")):
        expect(card).to_be_in_viewport(ratio=1)

    follow(page, incident["title"])
    expect(page.locator(".verdict h2")).to_have_text(incident["title"])
    expect(page.locator(".code.removed")).to_have_text("Refunds take five days.")
    expect(page.locator(".code.added")).to_have_text("Refunds take ten days.")
    expect(page.locator(".diff mark")).to_have_text(["five", "ten"])
    expect(page.locator(".dimensions > div:has(.badge.changed) code")).to_have_text(["system_prompt"])
    follow(page, "Unified")
    expect(page.locator(".diff tr:has(.removed) + tr:has(.added)")).to_have_count(1)

    follow(page, "Compare with the release before")
    expect(page.locator(".answer h2")).to_contain_text(re.compile(r"v2 cost \$.* more than v1"))
    page.go_back()

    follow(page, "ticket-81")
    expect(page.locator(".answer h2")).to_have_text("ticket-81")
    follow(page, "Compare")
    page.get_by_role("link", name="With this").last.click()
    expect(page.get_by_role("region", name="What changed").locator(".code.added")).to_have_text(
        "Refunds take ten days."
    )
    page.go_back()
    bar = page.locator(".chart .bars .point").nth(1)
    expect(bar).to_be_visible()
    bar.click(force=True)
    expect(page.locator("h1")).to_have_text("Request")
    expect(page.get_by_role("region", name="Budget events")).to_contain_text("Oversized result")


def test_markup_in_prompts_tools_and_tags_stays_text(filled, open_page):
    def is_all_text():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("img[src*=outside], a[href^='//'], strong, .chart a")).to_have_count(0)
        expect(page.locator("b", has_text=re.compile("^bold$"))).to_have_count(0)

    page = open_page(f"{filled.url}/?project=names")
    expect(page.locator(".annotation-text")).to_contain_text(MARKUP[:10])
    is_all_text()
    follow(page, incident_of(filled, "names", "system_changed")["title"])
    expect(page.locator(".code.added")).to_have_text(MARKUP)
    is_all_text()

    follow(page, "Budgets")
    expect(page.get_by_role("region", name="Results by size")).to_contain_text(MARKUP)
    is_all_text()

    follow(page, "Conversations")
    follow(page, "../a/b?c#d")
    page.locator(".chart .bars .point").nth(1).hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(MARKUP[:40])
    is_all_text()


def test_a_link_restores_the_view_in_the_time_zone_of_whoever_opens_it(filled, open_page):
    incident = incident_of(filled, "shop", "tools_changed")
    page = open_page(f"{filled.url}/incidents?project=shop")
    page.locator("summary", has_text="Last 7 days").press("Enter")
    follow(page, "Last 3 days")
    expect(page.locator("summary", has_text="Last 3 days")).to_be_visible()
    follow(page, "Misses")
    expect(page.locator("th[aria-sort]")).to_have_text("Misses")
    page.get_by_placeholder("Search incidents").fill("refund")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .subject > a")).to_have_text([incident["title"]])

    other = open_page(page.url, timezone_id="Asia/Kathmandu")
    expect(other.locator("tbody .subject > a")).to_have_text([incident["title"]])
    expect(other.get_by_placeholder("Search incidents")).to_have_value("refund")
    expect(other.locator("th[aria-sort]")).to_have_text("Misses")
    expect(other.locator("summary", has_text="Last 3 days")).to_be_visible()
    local = datetime.fromisoformat(incident["last_seen"]).astimezone(ZoneInfo("Asia/Kathmandu"))
    expect(other.locator("tbody time").last).to_have_attribute("title", re.compile(f"^{local:%Y-%m-%d %H:%M}"))


def test_dragging_across_a_chart_narrows_the_range_and_the_theme_is_remembered(filled, open_page):
    page = open_page(f"{filled.url}/?project=shop", color_scheme="light")
    area = page.locator(".chart.zoom .nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + 0.5 * area["width"], area["y"] + 10)
    page.mouse.down()
    page.mouse.move(area["x"] + 0.77 * area["width"], area["y"] + 10, steps=3)
    page.mouse.up()
    expect(page.locator(".answer").last).to_contain_text("4 requests in this range")
    expect(page).to_have_url(re.compile("from=.*to="))

    page.get_by_role("button", name="Switch theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_first_snapshot_shows_by_itself_and_later_ones_keep_the_viewer_s_place(service, open_page):
    page = open_page(service.url)
    expect(page.get_by_text("Waiting for the first snapshot")).to_be_visible()
    expect(page.locator("pre").first).to_contain_text(service.url)
    send(service, edited_prompt("first", hours_ago=0.5))
    spend = page.get_by_role("group", name="Spend").locator(".value")
    expect(spend).to_have_text(f"${service.get('/api/v1/summary')['cost_usd']:.2f}")

    focused = page.get_by_role("region", name="By model").get_by_role("link").first
    focused.focus()
    page.evaluate("scrollTo(0, 200)")
    send(service, conversation("second", [{}] * 3, hours_ago=0.2))
    expect(spend).to_have_text(f"${service.get('/api/v1/summary')['cost_usd']:.2f}")
    expect(focused).to_be_focused()
    assert page.evaluate("scrollY") == 200

    service.kill()
    follow(page, "Incidents")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.close()
    page.problems.clear()
