"""Which conversation a request without the tag belongs to."""

from collections import defaultdict
from random import Random

import pytest

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_collector.db import tables
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance.deletion import delete_conversation
from tests.support.stored import rows

LONG = " and so on" * 30


def request(name, seconds, texts):
    """The user and the model speak in turn."""
    node = EMPTY
    for index, text in enumerate(texts):
        role = ("user", "assistant")[index % 2]
        node = Node(node, (Block(fingerprint(text), "text", f"messages[{index}]", len(text), role),))
    return Snapshot(id=name, time_us=int(1e15 + seconds * 1e6), usage=Usage(10), messages=node)


def chat(user, texts, opening=1):
    return [request(f"{user}-{end}", end * 100 + user, texts[:end]) for end in range(opening, len(texts) + 1, 2)]


def conversations(store):
    grouped = defaultdict(list)
    for row in rows(store, tables.requests):
        grouped[row.conversation].append(row.id)
    return grouped


@pytest.mark.parametrize("greeting", ["Hello!", "Hello!" + LONG])
def test_fifty_users_who_open_alike_are_fifty_conversations_and_are_deleted_apart(store, greeting):
    chats = [
        chat(user, ["Hi", greeting, f"Order {user}?", "Shipped.", "Thanks", "Welcome.", "Bye"]) for user in range(50)
    ]
    for turn in zip(*chats, strict=True):
        ingest(store, turn)
    found = conversations(store)
    # Which "Hi" was whose cannot be known, and makes no difference.
    assert sorted(ids[1:] for ids in found.values()) == sorted([call.id for call in calls[1:]] for calls in chats)
    assert delete_conversation(store, "default", next(iter(found))) == 4
    assert len(rows(store, tables.requests)) == 196


def test_a_conversation_that_is_first_seen_late_does_not_join_a_stranger_who_only_said_hi(sqlite_store):
    ingest(sqlite_store, [request("stranger", 0, ["Hi"])])
    ingest(sqlite_store, [request("late", 1, ["Hi", *(f"Message {index}{LONG}" for index in range(8))])])
    assert sorted(conversations(sqlite_store).values()) == [["late"], ["stranger"]]


def test_requests_that_begin_with_the_same_examples_are_not_one_conversation(sqlite_store):
    examples = ["One?", "One" + LONG, "Two?", "Two" + LONG]
    chats = [chat(user, [*examples, f"Ticket {user}", f"Answer {user}", "Sure?"], opening=5) for user in range(5)]
    for turn in zip(*chats, strict=True):
        for call in turn:
            ingest(sqlite_store, [call])
    assert sorted(conversations(sqlite_store).values()) == [[call.id for call in calls] for calls in chats]


@pytest.mark.parametrize("fault", ["edited", "window", "lost", "many lost", "late", "repeated", "shuffled batch"])
def test_one_conversation_stays_one(sqlite_store, fault):
    texts = [f"Message {index}{LONG}" for index in range(15)]
    calls = chat(0, texts)
    if fault == "edited":  # each question is sent with context that later requests leave out
        calls[1:] = [request(f"e{end}", end * 100, [*texts[: end - 1], "Context"]) for end in range(3, 16, 2)]
    elif fault == "window":
        calls = [request(f"w{end}", end, texts[max(end - 5, 0) : end]) for end in range(1, 16, 2)]
    elif fault == "lost":
        del calls[3]
    elif fault == "many lost":
        del calls[1:6]
    elif fault == "late":
        calls[0], calls[1], calls[4], calls[5] = calls[1], calls[0], calls[5], calls[4]
    elif fault == "repeated":
        calls.insert(4, request("again", 750, texts[:7]))
    for batch in [Random(0).sample(calls, len(calls))] if fault == "shuffled batch" else zip(calls):
        ingest(sqlite_store, batch)
    assert list(map(len, conversations(sqlite_store).values())) == [len(calls)]
