import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.parsing.times import DAY_US, HOUR_US, MINUTE_US
from cacheblame_collector.queries.results import Extent
from cacheblame_dashboard.limits import FormError, parse_limits
from cacheblame_dashboard.links import to_conversation
from cacheblame_dashboard.period import period_of
from cacheblame_dashboard.urls import PageUrl, PageUrlError

NOW = 1_798_891_260_000_000
NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


def default_period(*times):
    def has_requests(period):
        return any(period.since_us <= time_us < period.until_us for time_us in times)

    return period_of(PageUrl.parse("/"), NOW, Extent(*times), has_requests)


@given(NAMES, NAMES)
def test_any_name_survives_a_link(project, name):
    url = PageUrl.parse(to_conversation(PageUrl.parse("/"), project, name))
    assert (url.path, url.params) == ("/conversation", {"in": project, "id": name})


def test_range_and_filters_follow_to_another_page_and_a_page_s_own_parameters_do_not():
    url = PageUrl.parse("/incidents?range=24h&model=m&q=clock&page=3")
    assert url.to("/budgets") == "/budgets?range=24h&model=m"
    assert url.changed({"model": None}) == "/incidents?range=24h&q=clock"


@pytest.mark.parametrize(
    ("first", "last", "name"),
    [
        (5 * MINUTE_US, 0, "1h"),
        (5 * HOUR_US, HOUR_US, "24h"),
        (90 * DAY_US, DAY_US, "7d"),
        (200 * DAY_US, 100 * DAY_US, "all"),
        (DAY_US, -DAY_US, "all"),
        (DAY_US, -9_000 * DAY_US, "7d"),
        (-8_000 * DAY_US, -9_000 * DAY_US, "all"),
    ],
)
def test_the_default_range_suits_the_data(first, last, name):
    assert default_period(NOW - first, NOW - last).name == name


@given(st.integers(0, 2 * NOW), st.integers(0, 400 * DAY_US))
def test_the_default_range_holds_the_latest_request_with_a_credible_time(first, length):
    period = default_period(first, first + length)
    assert (
        period.since_us
        <= (first if period.until_us + 29 * DAY_US < first + length else first + length)
        < period.until_us
    )


@pytest.mark.parametrize("query", ["range=2y", "from=yesterday"])
def test_a_range_that_makes_no_sense_is_refused(query):
    with pytest.raises(PageUrlError):
        period_of(PageUrl.parse(f"/?{query}"), NOW, None, bool)


def test_limits_are_read_as_people_type_them():
    fields = {"tool_result": " 40,000", "message": "", "tool-0": "grep ", "size-0": "900", "tool-1": "", "size-1": ""}
    limits = parse_limits(fields)
    assert (limits.tool_result, limits.message, limits.tools) == (40_000, 200_000, {"grep": 900})


@pytest.mark.parametrize(
    "fields",
    [
        *({"tool_result": typed} for typed in ("-1", "1,5", "1.5", "many", "99999999999")),
        {"tool-0": "grep", "size-0": ""},
        {"tool-0": "", "size-0": "5"},
        {"tool-0": "grep", "size-0": "5", "tool-1": "grep", "size-1": "6"},
    ],
)
def test_a_limit_that_could_be_misread_is_refused(fields):
    with pytest.raises(FormError):
        parse_limits(fields)
