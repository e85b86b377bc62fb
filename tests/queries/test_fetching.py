from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import BigInteger, Double, LargeBinary, cast, select

from cacheblame_collector.db.columns import SafeText
from cacheblame_collector.queries.fetching import fetch


@given(
    number=st.none() | st.integers(-(2**63), 2**63 - 1),
    dollars=st.none() | st.floats(1e-12, 1e12) | st.sampled_from([0.0, 0.1 + 0.2, -1 / 3]),
    text=st.text(st.characters(min_codepoint=1, codec="utf-8")) | st.just('{"looks": ["like JSON"]}'),
    body=st.binary(),
)
def test_values_come_back_exactly_as_the_database_has_them(fleet_store, number, dollars, text, body):
    kinds = (BigInteger, Double, SafeText, LargeBinary)
    values = (number, dollars, text, body)
    columns = [cast(*each).label(f"c{index}") for index, each in enumerate(zip(values, kinds, strict=True))]
    with fleet_store.read() as connection:
        assert [tuple(row) for row in fetch(connection, select(*columns))] == [values]
