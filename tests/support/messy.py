"""Seeded traffic with a little of everything, and records of it as different sources would send them."""

from functools import cache
from random import Random

import msgspec
from msgspec.structs import replace

from cacheblame.parsing.plain_snapshot import read_plain
from tests.support.scenes import START, Scene


def plain_record(number, read=0, write=0, *, seconds=None, system="You are terse.", model="claude-sonnet-4-5", **tags):
    usage = {"input_tokens": 5, "cache_read_tokens": read, "cache_write_tokens": write, "output_tokens": 20}
    return {
        "id": f"plain-{number}",
        "time": START + (number if seconds is None else seconds),
        "tags": {"conversation": "talk"} | tags,
        "dimensions": {"system_prompt": system, "model": model},
        "usage": usage,
    }


def plain(*arguments, **options):
    return read_plain(msgspec.json.encode(plain_record(*arguments, **options)), "all", default_time_us=0)


@cache
def messy_calls(seed):
    """One full snapshot of each call, in order of time."""
    scene = Scene(seed)
    random = scene.random
    first = scene.agent(conversation="first", release="r1")
    first.tools[0]["description"] = scene.prose(2_500)
    agents = [first, scene.agent(first, conversation="second", source="helper"), scene.agent(first)]
    agents.append(scene.agent(first, conversation="first", project="other"))
    for _ in range(random.randint(12, 28)):
        _act(scene, random.choice(agents), agents)
    talks = [
        plain(number, *random.choice([(0, 9_000), (9_000, 0), (9_000, 0)]), seconds=number // 2 * 7, **variant)
        for number in range(random.randint(0, 14))
        for variant in [random.choice([{}, {}, {"system": "You ramble."}, {"model": "mystery"}, {"conversation": "b"}])]
    ]
    return sorted(scene.snapshots() + talks, key=lambda snapshot: snapshot.position)


def messy_records(seed, order):
    """The calls shuffled, some of them repeated, and some also as a stream's start or a log would show them."""
    random = Random(order)
    records = list(messy_calls(seed))
    records += [random.choice([_repeated, _unfinished, _logged])(c) for c in random.sample(records, len(records) // 2)]
    reach = random.choice([0, 30, 300, 1e9])
    return sorted(records, key=lambda record: record.time_us / 1e6 + random.uniform(0, reach))


def _act(scene, agent, agents):
    random, after = scene.random, 20
    match random.randrange(14):
        case 0:
            agent.system += f"\nThe time is {scene.now}."
        case 1:
            agent.tools.append(scene.tool(f"late_{scene.now}"))
        case 2:
            after = random.choice([400, 5_000, 90_000])
        case 3:
            del agent.messages[random.randrange(len(agent.messages)) // 2 * 2 + 1 :]
        case 4:
            agent.call(scene.prose(51_000), "")
        case 5 if len(agent.messages) > 2:
            agent.messages[2]["content"][0]["content"] = "Trimmed."
        case 6:
            agent.tags = agent.tags | {"release": f"r{scene.now}"}
        case 7:
            agents.append(scene.agent(agent, conversation=f"new-{scene.now}"))
            agents[-1].marker = random.choice([None, agent.marker])
            agents[-1].send(after=random.choice([0, 20]))
        case 8:
            agent.send(after=0)
    agent.call(scene.prose(random.choice([300, 9_000])))
    agent.send(after=after)


def _repeated(call):
    return call


def _unfinished(call):
    return replace(call, usage=replace(call.usage, output_tokens=None))


def _logged(call):
    unknown = {"tools": None, "system": None, "messages": None, "markers": None, "settings": {}, "digest_texts": {}}
    return replace(call, time_us=call.time_us + 1_500_000, **unknown)
