"""A scripted fleet of plain snapshots, whose findings and dollars follow from the script and not from the detector."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from random import Random

from hypothesis import strategies as st

from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.queries.filters import Filter
from cacheblame_detector.detector import Detector
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.pricing.rates import PrivatePrice

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3_600 * 10**6, 86_400 * 10**6
START = int(datetime(2026, 10, 30, tzinfo=UTC).timestamp()) * SECOND  # New York's clocks go back two days later
PRICED, UNPRICED = "claude-sonnet-4-5", "house-model"
DETECTOR = Detector(
    prices=Prices({PRICED: PrivatePrice(input=2, output=10, cache_read=0.2, cache_write=2.5, cache_write_1h=4)})
)


@dataclass(frozen=True)
class Call:
    id: str
    time_us: int
    read: int = 0
    write: int = 10_000
    project: str = "shop"
    conversation: str = "chat"
    model: str = PRICED
    source: str = "agent"
    environment: str = ""
    release: str = ""
    system: str = "Be brief.\nVersion 0."
    tool: str = "search"
    effort: str = "high"
    cause: str | None = None
    lost: int = 0

    @property
    def cost(self):
        return (10 * 2 + 100 * 10 + self.read * 0.2 + self.write * 2.5) / 1e6 if self.model == PRICED else None

    @property
    def lost_usd(self):
        return 0.0 if self.cause == "compacted" else self.lost * (2.5 - 0.2) / 1e6 if self.model == PRICED else None

    def plain(self):
        tags = {name: getattr(self, name) for name in ("project", "conversation", "source", "environment", "release")}
        return {
            "id": self.id,
            "time": iso(self.time_us),
            "tags": {name: value for name, value in tags.items() if value},
            "dimensions": {
                "model": self.model,
                "system_prompt": self.system,
                "tool_schemas": [{"name": self.tool, "description": "Finds things."}],
                "effort": self.effort,
                "cache_control": {"ttl": "5m"},
            },
            "usage": {
                "input_tokens": 10,
                "cache_read_tokens": self.read,
                "cache_write_tokens": self.write,
                "output_tokens": 100,
            },
            "compaction": self.cause == "compacted",
        }

    def snapshot(self):
        return read_plain(json.dumps(self.plain()).encode(), "prompts", default_time_us=0)

    def then(self, id, cause=None, *, after=20 * SECOND, **changes):
        """The next turn, which reads all that this one cached, or with a cause, none of it."""
        cached = self.read + self.write
        usage = (
            {"read": 0, "write": cached + 500, "lost": cached} if cause else {"read": cached, "write": 500, "lost": 0}
        )
        if cause == "compacted":
            usage |= {"write": 10_000, "lost": 0}
        return replace(self, id=id, time_us=self.time_us + after, cause=cause, **usage | changes)


def iso(time_us):
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time_us)).isoformat().replace("+00:00", "Z")


def fleet(conversations=120):
    """Five days of two projects, in order of time."""
    random, calls = Random(7), []
    for number in range(conversations):
        start = START + random.randrange(5 * DAY)
        call = Call(
            f"msg-{number}-0",
            start,
            project=random.choice(["shop", "shop", "lab"]),
            conversation=f"chat-{number}",
            model=random.choice([PRICED, PRICED, PRICED, UNPRICED]),
            source=random.choice(["agent", "planner", ""]),
            environment=random.choice(["production", "production", "staging"]),
            release=f"v{(start - START) // (2 * DAY) + 1}",
        )
        calls.append(call)
        for turn in range(1, random.randrange(2, 9)):
            twists = {
                "system_changed": {"system": f"Be brief.\nVersion {turn}."},
                "tools_changed": {"tool": f"search_{turn}"},
                "settings_changed": {"effort": "low" if call.effort == "high" else "high"},
                "compacted": {},
                **({"expired": {"after": 20 * MINUTE}} if call.model == PRICED else {}),
            }
            cause = random.choice([None] * 8 + list(twists))
            call = call.then(f"msg-{number}-{turn}", cause, **twists.get(cause, {}))
            calls.append(call)
    return sorted(calls, key=lambda call: call.time_us)


def fill(store, calls):
    assert not ingest(store, [call.snapshot() for call in calls]).rejected
    judge_all(store)


def chosen(calls, where):
    names = ("project", "model", "source", "environment", "release", "conversation")
    return [
        call
        for call in calls
        if all(getattr(where, name) in (None, getattr(call, name)) for name in names)
        and (where.since_us is None or call.time_us >= where.since_us)
        and (where.until_us is None or call.time_us < where.until_us)
    ]


def known(amounts):
    amounts = list(amounts)
    return None if amounts and set(amounts) == {None} else sum(filter(None, amounts))


def expected_summary(calls):
    read, write = sum(call.read for call in calls), sum(call.write for call in calls)
    return {
        "requests": len(calls),
        "input_tokens": 10 * len(calls),
        "cache_read_tokens": read,
        "cache_write_tokens": write,
        "output_tokens": 100 * len(calls),
        "hit_rate": read / (10 * len(calls) + read + write) if calls else None,
        "cost_usd": known(call.cost for call in calls),
        "unpriced_requests": sum(call.cost is None for call in calls),
        "unmeasured_requests": 0,
        "unmeasured_tokens": 0,
        "unpriced_findings": sum(call.lost_usd is None for call in calls if call.lost),
        "lost_tokens": sum(call.lost for call in calls),
        "lost_usd": known(call.lost_usd for call in calls if call.lost),
    }


def every_item(page_of):
    """Follows `next` to the end."""
    page = page_of(None)
    items = list(page.items)
    while page.next:
        page = page_of(page.next)
        items += page.items
    return items


def filters(calls):
    """Any filter, with times on, just beside and far from those of the calls."""
    near = st.tuples(
        st.sampled_from(calls), st.sampled_from([0, 1, -7 * SECOND, HOUR]), st.sampled_from([1, MINUTE, DAY])
    )
    time = near.map(lambda drawn: (drawn[0].time_us + drawn[1]) // drawn[2] * drawn[2])

    @st.composite
    def a_filter(draw):
        model = draw(st.sampled_from(calls))
        names = ["project", "model", "source", "environment", "release", "conversation"]
        tags = {name: getattr(model, name) for name in draw(st.lists(st.sampled_from(names), max_size=2))}
        since, until = sorted((draw(time), draw(time)))
        return Filter(
            **tags, since_us=draw(st.sampled_from([since, None])), until_us=draw(st.sampled_from([until, None]))
        )

    return a_filter()
