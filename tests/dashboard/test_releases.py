"""Which releases are compared, and which of their prompts."""

import re
from itertools import product

import pytest

from cacheblame_collector.detection.worker import judge_all
from tests.support.dashboard import RULES, conversation, link_to, page_text, pages_of, tool, view_at
from tests.support.operating import talk

START = 1_700_000_040  # on a whole minute
TITLES = "Write a title of five words for this conversation."


def stored(store, *conversations):
    client = pages_of(store, [])
    client.post("/api/v1/exchanges", content=b"\n".join(conversations)).raise_for_status()
    judge_all(store)
    return client


def changes(client):
    return client.get("/api/v1/compare?before=1&after=2").json()["changes"]


@pytest.mark.parametrize("tags", [{"source": "agent"}, {}])
def test_later_title_calls_do_not_hide_a_clock_in_the_main_prompt(store, tags):
    traffic = []
    for release, system, hours in (("1", RULES, 9), ("2", f"It is 10:42.\n{RULES}", 4)):
        traffic.append(conversation(f"main{release}", [{"system": system}], hours_ago=hours, release=release, **tags))
        titles = [{"system": TITLES, "tools": [tool("name_it")]}] * 30
        traffic.append(conversation(f"titles{release}", titles, hours_ago=hours - 1, release=release, **tags))
    client = stored(store, *traffic)
    (change,) = changes(client)
    assert [line for line in change["diff"].splitlines()[2:] if line[0] in "+-"] == ["+It is 10:42."]
    assert "It is 10:42." in page_text(client, "/releases")


def test_neither_a_rare_variant_nor_a_new_prompt_is_taken_for_a_change(sqlite_store):
    rare = [{}] * 5 + [{"tools": [tool("lookup"), tool("refund")]}]
    client = stored(
        sqlite_store,
        conversation("a", [{}] * 6, hours_ago=9, release="1"),
        conversation("b", rare, hours_ago=4, release="2"),
        conversation("c", [{"system": TITLES, "tools": [tool("name_it")]}], hours_ago=3, release="2"),
    )
    assert changes(client) == []
    assert "Not compared: 1 prompt" in page_text(client, "/releases")


def test_the_default_pair_is_of_one_project_and_in_the_order_of_its_first_requests(store):
    releases = [("shop", "v9", 0), ("shop", "v10", 20), ("shop", "a-fix", 40), ("docs", "d1", 600)]
    talks = [talk(name, 1, start=START + later, project=project, release=name) for project, name, later in releases]
    client = pages_of(store, [each[0] for each in talks])
    assert [each["release"] for each in client.get("/api/v1/releases").json()["items"]] == ["v9", "v10", "a-fix", "d1"]
    assert re.search("Project shop .*Before v10 .*After a-fix", page_text(client, "/releases"))
    assert "v10" in page_text(client, link_to(view_at(client, "/releases?after=typo"), "Compare the latest two"))


def test_a_rare_job_is_compared_behind_many_busier_sources_and_later_requests(store):
    records = []
    for release, start in (("1", START), ("2", START + 10**5)):
        for job in talk(f"job{release}", 1, start=start, release=release, source="s0"):
            job["dimensions"]["system_prompt"] = f"{RULES}\nThe nightly report, version {release}."
            records.append(job)
        for source in range(25):
            turns = 300 if source == 0 else 2
            records += talk(f"{release}-{source}", turns, start=start + 3_600, release=release, source=f"s{source}")
    (change,) = changes(pages_of(store, records))
    assert "+The nightly report, version 2." in change["diff"]


@pytest.mark.parametrize("tag", ["", "&tag=plan:pro"])
def test_a_clock_that_both_releases_have_is_no_change_but_an_edit_beside_it_is(store, tag):
    def traffic(release, line):
        turns = [{"system": f"It is {release}:0{turn}.\n{RULES}\n{line}"} for turn in range(4)]
        return conversation(release, turns, hours_ago=9 - int(release), release=release, plan="pro")

    client = stored(store, traffic("1", "Be brief."), traffic("2", "Be brief."), traffic("3", "Be short."))
    same, edited = (client.get(f"/api/v1/compare?before=1&after={to}{tag}").json()["changes"] for to in "23")
    assert same == []
    assert "+Be short." in edited[0]["diff"]


def test_commits_are_shown_abbreviated_and_may_be_named_so(sqlite_store):
    old, new = "a1b2c3d" + "0" * 33, "e4f5a6b" + "0" * 33
    client = pages_of(sqlite_store, [*talk("a", 2, start=START, release=old), *talk("b", 2, edits=(1,), release=new)])
    assert client.get("/api/v1/compare?before=a1b2c3d&after=e4f5a6b00").json()["after"]["release"] == new
    assert client.get("/api/v1/compare?before=a1b&after=e4f5a6b").status_code == 404
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    for url in ("/", "/releases", "/conversations", "/conversation?id=b", f"/incidents/{incident['id']}"):
        shown = page_text(client, url)
        assert "e4f5a6b" in shown
        assert new not in shown.partition("A brief for")[0] + shown.rpartition("Occurrences over time")[2]


@pytest.mark.parametrize("pause_seconds", [1, 3_600, 10**6])
def test_an_incident_names_the_release_before_its_own(sqlite_store, pause_seconds):
    starts = {"z": START - 10**7, "y": START, "bad": START + pause_seconds, "a": START + pause_seconds + 1}
    talks = [talk(name, 2, edits=(1,) * (name == "bad"), start=start, release=name) for name, start in starts.items()]
    late = talk("late", 1, start=starts["bad"] - 0.5, release="z")  # an old release that still runs
    client = pages_of(sqlite_store, [record for each in (*talks, late) for record in each])
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    assert client.get(f"/api/v1/incidents/{incident['id']}").json()["previous_release"] == "y"
    listed = client.get("/api/v1/releases", params={"since": START}).json()["items"]
    assert [each["release"] for each in listed] == ["y", "bad", "a"]


def test_many_changed_workloads_are_paged(sqlite_store):
    records = []
    for release, source in product("12", range(12)):
        (record,) = talk(f"{release}-{source}", 1, start=START + int(release), release=release, source=f"s{source}")
        records.append(record | {"dimensions": {"model": "claude-sonnet-4-5", "effort": release}})
    client = pages_of(sqlite_store, records)
    assert len(changes(client)) == 12
    assert page_text(client, "/releases").count("What changed in") == 10
    assert page_text(client, link_to(view_at(client, "/releases"), "Next")).count("What changed in") == 2
