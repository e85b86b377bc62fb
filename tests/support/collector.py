"""A collector's side of the wire, which a test can make misbehave. Tests of what is stored use the real service."""

import gzip
import json
import time
from collections import Counter, deque, namedtuple

from msgspec import json as typed_json

from cacheblame.model.prompt import EMPTY, Node
from cacheblame.transport.envelope import Envelope, snapshot_decoder
from tests.support.servers import Handler, Server

Post = namedtuple("Post", "time headers body")


class ScriptedCollector(Server):
    def __init__(self):
        super().__init__(_CollectorHandler)
        self.posts = []  # however they were answered
        self.snapshots, self.events, self.drops = [], [], Counter()
        self.nodes = {0: EMPTY}
        self.script = deque()  # (status, headers) for the next requests
        self.judge = lambda snapshots: None  # may return a status for a whole batch
        self.rejects = lambda snapshot: False

    def take_snapshots(self, body):
        receipt, taken = {"accepted": 0, "rejected": [], "missing": []}, []
        for index, envelope in enumerate(typed_json.decode(body, type=list[Envelope])):
            try:
                for sent in envelope.nodes:
                    node = Node(self.nodes[sent.parent], sent.blocks)
                    self.nodes[node.id] = node
                snapshot = snapshot_decoder(self.nodes.__getitem__).decode(envelope.snapshot)
            except KeyError:
                receipt["missing"].append(index)
                continue
            if self.rejects(snapshot):
                receipt["rejected"].append({"index": index, "field": "id", "reason": "scripted"})
            else:
                taken.append(snapshot)
        if status := self.judge(taken):
            return status, {"detail": "scripted"}
        self.snapshots += taken
        return 200 if taken or receipt["missing"] else 422, receipt | {"accepted": len(taken)}


class _CollectorHandler(Handler):
    def do_GET(self):  # noqa: N802
        status = {"role": "admin", "projects": [], "dropped": [], "rejected": [], "set_aside": []}
        self.reply(200 if self.path.endswith("/status") else 404, json.dumps(status).encode(), {})

    def do_POST(self):  # noqa: N802
        server, headers = self.server, {}
        body = gzip.decompress(self.read_body())
        server.posts.append(Post(time.monotonic(), self.headers, body))
        if server.script:
            (status, headers), answer = server.script.popleft(), {"detail": "scripted"}
        elif self.path.endswith("/snapshots"):
            status, answer = server.take_snapshots(body)
        elif self.path.endswith("/budget-events"):
            server.events += json.loads(body)
            status, answer = 200, {"accepted": len(json.loads(body))}
        else:
            server.drops.update(json.loads(body)["counts"])
            status, answer = 200, {}
        self.reply(status, json.dumps(answer).encode(), headers)
