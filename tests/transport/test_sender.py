import gc
import logging

import pytest

import cacheblame
from cacheblame.transport import queue, worker
from tests.fixtures.hooks import senders
from tests.support.programs import run_application
from tests.support.sdks import anthropic_client, messages
from tests.support.servers import unserved_socket
from tests.support.service import wait_for


@pytest.fixture
def client(provider, delivered):
    return cacheblame.watch(anthropic_client(provider.url))


def test_calls_are_sent_without_a_flush(client, scripted_collector):
    messages(client)
    wait_for(lambda: scripted_collector.snapshots)


def test_only_what_is_new_is_sent_until_the_collector_says_that_it_lacks_the_rest(
    client, delivered, scripted_collector
):
    for turns in (["1"], ["1", "2", "3"], ["1", "2", "3", "4", "5"]):
        if len(turns) == 5:
            scripted_collector.nodes = {0: scripted_collector.nodes[0]}
        messages(client, "Sell umbrellas.", turns)
        delivered()

    assert [b"umbrellas" in post.body for post in scripted_collector.posts] == [True, False, False, True]
    assert [snapshot.messages.count for snapshot in delivered()] == [1, 3, 5]


def test_an_outage_loses_nothing(client, delivered, scripted_collector):
    scripted_collector.script += [(503, {}), (502, {})]
    ids = [messages(client).id for _ in range(3)]
    assert [snapshot.id for snapshot in delivered()] == ids
    assert cacheblame.dropped() == {}


def test_retry_after_is_honoured_even_by_a_flush(client, delivered, scripted_collector):
    scripted_collector.script.append((429, {"Retry-After": 1}))
    messages(client)
    wait_for(lambda: scripted_collector.posts)
    messages(client)

    assert len(delivered()) == 2
    assert scripted_collector.posts[1].time - scripted_collector.posts[0].time >= 1


def test_a_flush_says_when_it_could_not_deliver(provider, no_collector):
    messages(cacheblame.watch(anthropic_client(provider.url), url=no_collector))
    assert not cacheblame.flush(0.05)


def test_a_rejected_record_is_counted_reported_and_costs_no_other(client, delivered, scripted_collector):
    scripted_collector.rejects = lambda snapshot: "bad" in snapshot.tags
    for tags in ({"bad": 1}, {}, {"bad": 1}):
        with cacheblame.context(**tags):
            messages(client)
        delivered()

    assert len(delivered()) == 1
    assert cacheblame.dropped() == scripted_collector.drops == {"rejected": 2}


@pytest.mark.parametrize(("status", "reason"), [(413, "rejected"), (500, "refused")])
def test_a_record_that_fails_its_whole_batch_is_singled_out(
    status, reason, client, delivered, scripted_collector, monkeypatch
):
    monkeypatch.setattr("cacheblame.transport.http.CollectorError.backoff_seconds", lambda *_: 0)
    scripted_collector.judge = lambda batch: any("bad" in snapshot.tags for snapshot in batch) and status
    good = [messages(client).id for _ in range(3)]
    with cacheblame.context(bad=1):
        messages(client)
    good += [messages(client).id for _ in range(3)]

    assert [snapshot.id for snapshot in delivered()] == good
    assert cacheblame.dropped() == {reason: 1}


def test_a_refused_key_is_logged_once_and_reported_when_the_collector_listens_again(
    client, delivered, scripted_collector, caplog
):
    scripted_collector.script += [(401, {})] * 4  # twice a batch and its report
    for _ in range(3):
        messages(client)
        delivered()

    [warning] = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "401" in warning
    assert (len(delivered()), scripted_collector.drops) == (1, {"refused": 2})


def test_calls_are_read_while_the_collector_hangs_so_that_none_is_dropped(provider, monkeypatch):
    monkeypatch.setattr(worker, "MAX_UNREAD_BYTES", 250_000)
    listener, url = unserved_socket(hanging=True)
    with listener:
        client = cacheblame.watch(anthropic_client(provider.url), url=url)
        messages(client)
        with listener.accept()[0]:
            [sender] = senders()
            for _ in range(10):
                messages(client, "x" * 100_000)
                sender.hurry()
                wait_for(lambda: not sender._unread)
            assert cacheblame.dropped() == {}


def test_the_unread_queue_is_bounded(client, monkeypatch):
    monkeypatch.setattr(worker, "MAX_UNREAD_BYTES", 250_000)
    monkeypatch.setattr(worker.Sender, "start", lambda _: None)
    for size in (100_000, 100_000, 100_000, 300_000):
        messages(client, "x" * size)
    assert cacheblame.dropped() == {"queue_full": 1, "too_large": 1}


def test_the_backlog_is_bounded_and_a_repeated_prompt_is_held_once(client, delivered, scripted_collector, monkeypatch):
    monkeypatch.setattr(queue, "MAX_QUEUED_BYTES", 250_000)
    scripted_collector.judge = lambda _: 503
    for letter in "aaaaaabcde":
        messages(client, letter * 99_000)
    wait_for(lambda: cacheblame.dropped() == {"queue_full": 2})

    scripted_collector.judge = lambda _: None
    assert (len(delivered()), scripted_collector.drops) == (8, {"queue_full": 2})


def test_an_unreadable_request_is_counted(client, provider, delivered, monkeypatch):
    monkeypatch.setattr(provider, "answer", lambda *_: ("1", {"id": "msg_1"}, None))
    client.post("/v1/messages", cast_to=object, body=["not", "a", "request"])
    assert (delivered(), cacheblame.dropped()) == ([], {"unreadable": 1})


def test_sending_leaves_nothing_in_the_applications_log(client, delivered, caplog):
    gc.collect()  # an earlier test's client logs its closing from whichever thread collects it
    caplog.set_level(logging.DEBUG)
    messages(client)
    delivered()
    # The senders of earlier tests still log their retries under our own name.
    assert {record.threadName for record in caplog.records if record.name != "cacheblame"} == {"MainThread"}


def test_every_process_delivers_its_own_calls_once_by_the_time_it_exits(provider, delivered):
    ended = run_application(
        provider,
        """
        call("parent")
        inherited = call("stream", stream=True)
        next(chunks := inherited.iter_raw())
        [sender] = cacheblame.client.client._own_senders()._all()
        locks = sender._progress, cacheblame.client.client.outcomes._lock
        held, release = threading.Event(), threading.Event()

        def hold_the_locks():
            with locks[0], locks[1]:
                held.set()
                release.wait()

        threading.Thread(target=hold_the_locks, daemon=True).start()
        held.wait()
        if not (child := os.fork()):
            inherited.close()
            call("forked")
            os._exit(0 if cacheblame.flush(30) and not cacheblame.dropped() else 1)
        assert os.waitpid(child, 0)[1] == 0
        worker = multiprocessing.get_context("fork").Process(target=call, args=["worker"])
        worker.start()
        worker.join()
        release.set()
        """,
    )
    assert ended == (0, "", "")
    names = sorted(snapshot.tags["conversation"] for snapshot in delivered())
    assert names == ["forked", "parent", "stream", "worker"]


def test_a_program_exits_quietly_with_one_collector_down_and_one_hanging(provider, no_collector):
    listener, url = unserved_socket(hanging=True)
    with listener:
        body = f"call('a'); os.environ['CACHEBLAME_URL'] = {url!r}; call('b')"
        assert run_application(provider, body, CACHEBLAME_URL=no_collector) == (0, "", "")
    assert len(provider.requests) == 2


def test_a_plain_script_shows_that_its_key_is_refused(provider, delivered, scripted_collector):
    scripted_collector.script += [(403, {})] * 4
    code, _, errors = run_application(provider, "call('a'); cacheblame.flush(30); call('b')")
    [warning] = errors.splitlines()
    assert (code, "refused" in warning, "403" in warning) == (0, True, True)
