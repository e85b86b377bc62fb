import os
import signal
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from cacheblame.model.events import EVENT_KINDS
from tests.support.service import CACHEBLAME, wait_for


@contextmanager
def demo(folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    command = ["sh", "-c", 'trap "" INT; exec "$0" demo --port 0', CACHEBLAME]  # as a background job starts
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_demo_serves_judged_traffic_and_leaves_nothing_behind(tmp_path, open_page):
    with demo(tmp_path) as process:
        url = process.stdout.readline().split()[-1]
        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:

            def get(path, **params):
                return http.get(f"/api/v1/{path}", params=params).raise_for_status().json()

            assert get("summary")["pending"] == 0
            assert get("incidents")["items"][0]["cause"] == "settings_changed"
            assert {event["kind"] for event in get("budget-events", limit=1_000)["items"]} == set(EVENT_KINDS)
            bad, fix = get("compare", before="2.14.0", after="2.15.0"), get("compare", before="2.15.0", after="2.15.1")
            assert bad["cost_change_usd"] > 0 > fix["cost_change_usd"]
        with open_page(url) as page:
            page.get_by_text("Simulated traffic").wait_for()
        process.terminate()
        assert process.wait(30) == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_demo_that_is_stopped_while_it_fills_leaves_nothing_behind(tmp_path, stop):
    with demo(tmp_path) as process:
        wait_for(lambda: list(tmp_path.glob("*/demo.db")))
        process.send_signal(stop)
        assert process.wait(30) == 0
    assert list(tmp_path.iterdir()) == []
