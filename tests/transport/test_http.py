import httpcore2
import pytest

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.transport.addresses import pool_options
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.uploader import BATCH_RECORDS, Uploader

SYSTEM = Node(EMPTY, (Block(1, "text", "system[0]", 10),))


def snapshots(count):
    return (Snapshot(id=str(number), time_us=number, usage=Usage(), system=SYSTEM) for number in range(count))


def test_a_receipt_covers_every_batch_and_resent_record(scripted_collector):
    uploader, count = Uploader(Collector(scripted_collector.url), "prompts"), 2 * BATCH_RECORDS + 1
    uploader._encoder.pack(next(snapshots(1)))  # it now takes the collector to have the system prompt
    scripted_collector.rejects = lambda snapshot: snapshot.id in ("3", str(count - 1))

    receipt = uploader.send(snapshots(count))

    assert (receipt.accepted, receipt.missing) == (count - 2, [])
    assert [rejection.index for rejection in receipt.rejected] == [3, count - 1]
    assert len(scripted_collector.snapshots) == count - 2


def test_a_busy_collector_is_tried_again(scripted_collector):
    scripted_collector.script.append((503, {}))
    assert Uploader(Collector(scripted_collector.url), "none").send(snapshots(2)).accepted == 2


def test_an_address_where_nothing_listens_is_named_at_once(no_collector):
    with pytest.raises(CollectorError, match=f"No answer from the collector at {no_collector}"):
        Uploader(Collector(no_collector), "none", patience_seconds=10_000).send(snapshots(1))


def test_a_success_that_is_no_receipt_is_not_taken_for_one(scripted_collector):
    scripted_collector.script.append((200, {}))
    with pytest.raises(CollectorError, match="not a cacheblame collector"):
        Uploader(Collector(scripted_collector.url), "none").send(snapshots(1))


def test_paths_and_parameters_are_escaped(provider):
    Collector(f"{provider.url}/base/").get("/api/v1/findings/a b?c", project="x&y=é", cursor=None)
    assert provider.requests[0].path == "/base/api/v1/findings/a%20b%3Fc?project=x%26y%3D%C3%A9"


def test_proxy_variables_apply_to_every_host_but_loopback(provider, no_collector, monkeypatch):
    monkeypatch.setenv("http_proxy", no_collector)
    monkeypatch.setenv("no_proxy", "inside.test")

    assert Collector(provider.url).get("/v1/models")["object"] == "list"
    assert pool_options("http://collector.test")["proxy"].url == httpcore2.URL(no_collector)
    assert "proxy" not in pool_options("http://inside.test")
