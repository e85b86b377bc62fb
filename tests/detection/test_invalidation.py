from random import Random

from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.rows import LookupRow
from cacheblame_collector.detection.history import Lookup
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_detector.baseline.history import DEPTH

K = 7


def affected(store, project, rows, changes):
    """`rows` are (key, time, depth) and `changes` are (key, time). Returns the times of the dependents."""
    with store.write() as connection:
        bulk = Bulk(connection, project)
        bulk.insert(tables.lookups, [LookupRow(key, time, 0, 0, depth) for key, time, depth in rows])
        return {position.time_us for position in dependents(bulk, [Lookup(key, time, 0) for key, time in changes])}


def test_the_worked_example(store):
    rows = [(K, 20, 1), (~K, 25, 1), (K, 30, 2), (~K, 35, 3), (K, 40, 2), (K, 50, 4), (~K, 60, 4)]
    unrelated = [(K, 5, 4), (K + 1, 15, 4)]
    assert affected(store, "example", rows + unrelated, [(K, 10)]) == {20, 30, 35, 50}


def test_it_finds_exactly_the_verdicts_that_would_have_read_a_change(store):
    for seed in range(60):
        random = Random(seed)
        times = random.sample(range(200), 50)
        changes = [(random.randrange(3), time) for time in times[:5]]
        rows = [(random.randrange(-3, 3), time, random.randint(0, DEPTH)) for time in times[5:]]
        listed = [(key, time) for key, time, _ in rows if key >= 0] + changes

        expected = set()
        for key, time, depth in rows:
            earlier = sorted(entry for entry in listed if entry[0] == max(key, ~key) and entry[1] < time)
            if set(earlier[::-1][:depth]) & set(changes):
                expected.add(time)
        assert affected(store, f"seed {seed}", rows, changes) == expected
