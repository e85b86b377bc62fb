from collections import Counter
from functools import cache
from itertools import pairwise

import pytest

from cacheblame.model.events import EVENT_KINDS
from cacheblame_cli.demo.releases import BAD, BEFORE, CLOCK, FIX
from cacheblame_cli.demo.traffic import demo_snapshots
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.savings.forecast import forecast

MIDNIGHT = 1_798_761_600
DAY = 86_400
# The daily rhythm follows the clock, so the traffic differs with the hour at which the demo starts.
at_any_hour = pytest.mark.parametrize(("now", "days"), [(MIDNIGHT + 3 * 3_600, 7), (MIDNIGHT + 15 * 3_600, 14)])


@cache
def traffic(now, days):
    snapshots = demo_snapshots(now, days)
    return snapshots, analyze(snapshots, Detector())


@at_any_hour
def test_the_bad_release_takes_the_hit_rate_from_93_to_61_percent_and_the_fix_restores_it(now, days):
    def hit_rate(release):
        usages = [snapshot.usage for snapshot in traffic(now, days)[0] if snapshot.tags.get("release") == release.name]
        return sum(usage.cache_read_tokens for usage in usages) / sum(usage.prompt_tokens for usage in usages)

    assert [hit_rate(BEFORE), hit_rate(BAD), hit_rate(FIX)] == pytest.approx([0.93, 0.61, 0.93], abs=0.015)


@at_any_hour
def test_the_incidents_are_exactly_the_scripted_ones(now, days):
    snapshots, report = traffic(now, days)
    tags = {snapshot.id: snapshot.tags for snapshot in snapshots}
    found = [(finding.cause, tags[finding.request_id]) for finding in report.findings]
    assert {(cause, tags["source"], tags["environment"]) for cause, tags in found} == {
        ("settings_changed", "progress-note", "production"),
        ("system_changed", "support-chat", "production"),
        ("system_changed", "support-chat", "staging"),
        ("expired", "support-chat", "production"),
        ("tools_changed", "code-assistant", "production"),
        ("messages_changed", "code-assistant", "production"),
        ("compacted", "code-assistant", "production"),
    }
    assert len(report.incidents) == 7 and report.incidents[0].cause == "settings_changed"
    assert {tags["release"] for cause, tags in found if cause == "settings_changed"} == {BAD.name}
    assert {tags["release"] for cause, tags in found if cause == "system_changed"} == {CLOCK.name}
    causes = Counter(cause for cause, _ in found)
    assert (causes["tools_changed"], causes["messages_changed"], causes["compacted"]) == (3, 1, 1)


@at_any_hour
def test_the_savings_lead_with_waste_that_raises_no_incident_and_measure_what_was_followed(now, days):
    snapshots, report = traffic(now, days)
    savings = forecast(snapshots, Detector().prices, report.findings)
    prompt, markers, *others = savings.recommendations
    assert [(each.source, each.kind) for each in (prompt, markers)] == [
        ("invoice-check", k) for k in ("prompt", "markers")
    ]
    assert markers.monthly_saving_usd > 150
    assert any(each.change == "stable_system" and each.incident_ids for each in others)
    assert {each.titles for each in savings.followed} == {("Keep effort the same",), ("Add cache markers",)}
    for followed in savings.followed:
        assert followed.measured_share == pytest.approx(followed.forecast_share, abs=0.1)


@at_any_hour
def test_the_requests_show_every_budget_event_that_a_request_can_show(now, days):
    assert {event.kind for event in traffic(now, days)[1].budget_events} == set(EVENT_KINDS) - {"memory_extraction"}


@at_any_hour
def test_traffic_runs_round_the_clock_up_to_now_and_is_busiest_by_day(now, days):
    times = [snapshot.time_us / 1e6 for snapshot in traffic(now, days)[0]]
    assert times[0] <= now - days * DAY and now - 3_600 < times[-1] <= now
    assert max(later - earlier for earlier, later in pairwise(times)) < 3 * 3_600
    daytime = sum(8 <= moment % DAY / 3_600 < 20 for moment in times)
    assert daytime > 0.55 * len(times)
