"""Scripted conversations, billed by the simulated provider and judged by the real reader and detector."""

import copy
from random import Random

import msgspec

from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo.provider import Provider
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector

START = 1_800_000_000
MARKER = {"type": "ephemeral"}
WORDS = "pear kiln moss tide fern oak reed slate wren clay dune frost heath lark pine rill sedge tarn vale yew".split()  # noqa: SIM905


class Scene:
    def __init__(self, seed=0):
        self.random = Random(seed)
        self.now = START
        self.provider = Provider(seed)
        self.exchanges = []
        self.url = None  # in place of the provider's
        self.gateway = None  # changes each request on its way, after it was recorded

    def prose(self, size):
        lines = []
        while size > 0:
            lines.append(" ".join(self.random.choices(WORDS, k=self.random.randint(9, 15))) + ".")
            size -= len(lines[-1]) + 1
        return "\n".join(lines)

    def tool(self, name):
        properties = {"query": {"type": "string"}, "limit": {"type": "integer"}}
        schema = {"type": "object", "properties": properties}
        return {"name": name, "description": self.prose(1_500), "input_schema": schema}

    def agent(self, like=None, **tags):
        return Agent(self, like, tags)

    def post(self, request, tags=None, *, after=20, chat=False, **fields):
        """Gives the response id."""
        self.now += after
        reply = {"role": "assistant", "content": "Done."} if chat else [{"type": "text", "text": "Done."}]
        forwarded = copy.deepcopy(request) if self.gateway else request
        if self.gateway:
            self.gateway(forwarded)
            fields["request"] = msgspec.json.encode(request)
        exchange = self.provider.answer(forwarded, reply, self.now, tags or {})
        fields = {"url": self.url or exchange.url} | fields
        self.exchanges.append(msgspec.structs.replace(exchange, **fields))
        return msgspec.json.decode(exchange.response)["id"]

    def evict(self):
        self.provider = Provider(self.random.getrandbits(32))

    def snapshots(self, content="all"):
        reader = Reader(content)
        return [reader.read(exchange) for exchange in self.exchanges]

    def report(self, content="all", **options):
        return analyze(self.snapshots(content), Detector(), **options)


class Agent:
    """An Anthropic tool loop that marks its system prompt and its newest block."""

    def __init__(self, scene, like, tags):
        self.scene, self.tags = scene, tags
        self.tools = copy.deepcopy(like.tools) if like else [scene.tool(f"tool_{number}") for number in range(8)]
        self.system = like.system if like else scene.prose(12_000)
        self.settings = {"model": "claude-sonnet-4-5", "max_tokens": 4096}
        self.messages = [{"role": "user", "content": [text(scene.prose(500))]}]
        self.marker = MARKER
        self.counts_calls = False  # as servers that name every turn's first call `call_0`

    def fork(self):
        other = copy.copy(self)
        other.messages = copy.deepcopy(self.messages)
        return other

    def request(self):
        prompt = {"tools": self.tools, "system": [text(self.system)], "messages": self.messages}
        request = msgspec.json.decode(msgspec.json.encode(prompt))
        if self.marker:
            request["system"][-1]["cache_control"] = self.marker
            request["messages"][-1]["content"][-1]["cache_control"] = self.marker
        return self.settings | request

    def send(self, edit=None, **options):
        request = self.request()
        if edit:
            edit(request)
        return self.scene.post(request, self.tags, **options)

    def call(self, *results, before=()):
        """Adds a model turn that calls tools, and their results."""
        results = results or [self.scene.prose(12_000)]
        queries = [f"{self.scene.random.getrandbits(48):x}" for _ in results]
        ids = [f"call_{number}" if self.counts_calls else f"toolu_{query}" for number, query in enumerate(queries)]
        calls = [
            {"type": "tool_use", "id": id, "name": "tool_0", "input": {"query": query, "limit": 5}}
            for id, query in zip(ids, queries, strict=True)
        ]
        answers = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, r in zip(ids, results, strict=True)]
        self.messages.append({"role": "assistant", "content": [*before, text(self.scene.prose(150)), *calls]})
        self.messages.append({"role": "user", "content": answers})

    def chat(self, size=12_000, answer=None):
        self.messages.append({"role": "assistant", "content": [text(answer or self.scene.prose(300))]})
        self.messages.append({"role": "user", "content": [text(self.scene.prose(size))]})

    def step(self, edit=None, **options):
        self.call()
        return self.send(edit, **options)

    def run(self, steps=3, edit=None, **options):
        """Sends the request as it stands, then takes some steps. Gives all the ids."""
        return [self.send(edit, **options), *(self.step(edit, **options) for _ in range(steps))]


def text(content):
    return {"type": "text", "text": content}


def image(seed):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": f"{seed:08d}" * 500}}


def unmark(request, section):
    blocks = request["system"] if section == "system" else request["messages"][-1]["content"]
    blocks[-1].pop("cache_control")


def as_chat(request):
    """The same conversation for OpenAI Chat Completions."""
    messages = [{"role": "system", "content": request["system"][0]["text"]}]
    for message in request["messages"]:
        blocks = message["content"]
        calls = [
            {
                "id": block["id"],
                "type": "function",
                "function": {"name": block["name"], "arguments": msgspec.json.encode(block["input"]).decode()},
            }
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if blocks[0]["type"] == "tool_result":
            messages += [{"role": "tool", "tool_call_id": b["tool_use_id"], "content": b["content"]} for b in blocks]
        else:
            messages.append(
                {"role": message["role"], "content": blocks[0]["text"]} | ({"tool_calls": calls} if calls else {})
            )
    functions = [
        {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]} for t in request["tools"]
    ]
    request.clear()
    request |= {
        "model": "gpt-4.1",
        "messages": messages,
        "tools": [{"type": "function", "function": f} for f in functions],
    }
