"""Applications with known habits, whose traffic the demo's provider bills. Each can follow a recommendation."""

import json
import re
from dataclasses import dataclass, replace
from random import Random

from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo.provider import Provider
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.forecast import forecast
from tests.support.scenes import START, Scene, text

BOTH = (("system", 300), ("newest", 300))


@dataclass(frozen=True)
class Application:
    seed: int = 0
    model: str = "claude-sonnet-4-5"
    conversations: int = 8
    turns: int = 6  # 1 for requests that stand alone
    start_seconds: float = START
    seconds_apart: float = 40  # between conversations, on average
    pause_seconds: float = 15  # between turns, likewise
    tools: int = 3
    system_size: int = 8_000
    padding_size: int = 0  # more of the system prompt
    instructions_size: int = 0  # in the first message
    document_size: int = 0  # likewise
    documents: int = 3
    layout: str = "split"  # or in one block: "stable_first" or "question_first"
    varies: str = ""  # at the top of the system prompt: "clock", "tenant" or "retrieved"
    moved: bool = False  # to the end of the request
    shuffles_tools: bool = False
    trims_results: bool = False
    markers: tuple = BOTH  # places and lifetimes
    tags: tuple = (("source", "app"),)

    def following(self, recommendation):
        match recommendation.change:
            case "stable_system":
                return replace(self, moved=True)
            case "stable_tools":
                return replace(self, shuffles_tools=False)
            case "stable_opening":
                return replace(self, layout="split")
            case "longer_prefix":
                return replace(self, padding_size=4 * int(re.search(r"\d+", recommendation.fix)[0]))
            case "append_only":
                return replace(self, trims_results=False)
        assert recommendation.kind in ("markers", "lifetime"), recommendation
        return replace(self, markers=tuple((_place(each), each.lifetime_seconds) for each in recommendation.markers))

    def exchanges(self):
        provider = Provider(f"{self.seed} {self.start_seconds}")
        reply = [text("Done.")] if "claude" in self.model else {"role": "assistant", "content": "Done."}
        calls = sorted(self._calls(), key=lambda call: call[0])
        return [provider.answer(request, reply, seconds, dict(self.tags)) for seconds, request in calls]

    def snapshots(self, content="none"):
        return list(map(Reader(content).read, self.exchanges()))

    def forecast(self):
        return forecast(self.snapshots(), Prices())

    def _calls(self):
        fixed, scene, order = Scene(self.seed), Scene(f"{self.seed} {self.start_seconds}"), Random(self.seed)
        tools = [fixed.tool(f"tool_{number}") for number in range(self.tools)]
        system, instructions = fixed.prose(self.system_size), fixed.prose(self.instructions_size)
        documents = [fixed.prose(self.document_size) for _ in range(self.documents)]
        system += f"\n{fixed.prose(self.padding_size)}"[: self.padding_size]
        random, started = scene.random, self.start_seconds
        for _ in range(self.conversations):
            seconds = started = started + 2 + random.uniform(0.2, 1.8) * self.seconds_apart
            tenant, question = random.randrange(40), scene.prose(random.randint(200, 900))
            parts = {"instructions": instructions, "document": random.choice(documents), "question": question}
            history = []
            for _ in range(self.turns):
                line = {"clock": f"The time is {seconds:.0f}.", "tenant": f"You serve tenant {tenant}.", "": ""}
                line["retrieved"] = scene.prose(8_000) if self.varies == "retrieved" else ""
                listed = order.sample(tools, len(tools)) if self.shuffles_tools else tools
                yield seconds, self._request(listed, system, line[self.varies], parts, history)
                history.append((scene.prose(150), scene.prose(random.randint(500, 4_000))))
                seconds += 2 + random.uniform(0.2, 1.8) * self.pause_seconds

    def _request(self, tools, system, line, parts, history):
        tools = [dict(tool) for tool in tools]
        system = text(f"{line}\n{system}" if line and not self.moved else system)
        places = {name: text(f"{part}\n") for name, part in parts.items() if part}
        first = list(places.values())
        if self.layout != "split":
            first = [text("".join(each["text"] for each in first[:: 1 if self.layout == "stable_first" else -1]))]
            places = {}
        messages = [{"role": "user", "content": first}]
        for number, (answer, result) in enumerate(history, 1):
            trimmed = self.trims_results and number < len(history)
            messages.append({"role": "assistant", "content": [text(answer)]})
            messages.append({"role": "user", "content": [text(result[:-50] if trimmed else result)]})
        index = 0 if "claude" in self.model else 1
        places |= {f"messages[{index}].content[{number}]": block for number, block in enumerate(first)}
        places |= {"system": system, "first": first[-1], "newest": messages[-1]["content"][-1]}
        places |= {"tools": tools[-1] if tools else {}, "previous": messages[-3]["content"][-1] if history else {}}
        for place, seconds in reversed(self.markers):
            marker = {"cache_control": {"type": "ephemeral", "ttl": "1h" if seconds == 3_600 else "5m"}}
            if "claude" not in self.model:
                marker = {"prompt_cache_breakpoint": {"mode": "explicit"}} if self.model >= "gpt-5.6" else {}
            places.get(place, {}).update(marker)
        if line and self.moved:
            messages[-1]["content"].append(text(line))
        if "claude" in self.model:
            return {"model": self.model, "max_tokens": 1_000, "tools": tools, "system": [system], "messages": messages}
        functions = [{"name": each["name"], "description": json.dumps(each["description"])} for each in tools]
        request = {"model": self.model, "tools": [{"type": "function", "function": each} for each in functions]}
        if self.model >= "gpt-5.6" and "newest" not in dict(self.markers):
            request["prompt_cache_options"] = {"mode": "explicit"}
        return request | {"messages": [{"role": "system", "content": [system]}, *messages]}


def _place(marker):
    if marker.after != "document":
        return marker.after
    names = {"stable text": "instructions", "document": "document", "first message": "first"}
    return marker.path or next(name for words, name in names.items() if words in marker.description)


def random_application(seed):
    random = Random(seed)
    turns = random.choice([1, 1, 4, 7])
    markers = [(), BOTH, (("system", 3_600), ("newest", 3_600)), (("system", 300),), (("newest", 300),)]
    return Application(
        seed=seed,
        model=random.choice(["claude-sonnet-4-5"] * 4 + ["gpt-5.4", "gpt-5.6-terra"]),
        conversations=40 // turns,
        turns=turns,
        seconds_apart=random.choice([20, 20, 700, 5_000]),
        pause_seconds=random.choice([10, 10, 300]),
        tools=random.choice([0, 4]),
        system_size=random.choice([600, 6_000, 14_000]),
        instructions_size=random.choice([0, 0, 9_000]),
        document_size=random.choice([0, 0, 12_000]),
        documents=random.choice([3, 40]),
        layout=random.choice(["split", "stable_first", "question_first"]),
        varies=random.choice(["", "", "clock", "tenant"]),
        shuffles_tools=random.random() < 0.2,
        trims_results=random.random() < 0.15,
        markers=random.choice(markers),
    )
