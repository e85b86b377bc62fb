from fastapi.testclient import TestClient

from tests.support.operating import client_of


def test_a_statement_that_can_never_work_is_a_500_and_not_an_outage(store):
    with store.write() as connection:
        connection.exec_driver_sql("DROP TABLE usage_rollups")
    client = TestClient(client_of(store).app, base_url="http://127.0.0.1", raise_server_exceptions=False)
    answer = client.get("/api/v1/summary")
    assert (answer.status_code, answer.headers.get("retry-after")) == (500, None)
