"""What `watch` adds to calls of other sizes, shapes and SDKs, beside OpenLLMetry where the SDK is Anthropic's.

The method is that of `hook`, with fewer rounds. They are so short that much of the background work falls into the
flush, so quote the CPU and not the latency. The broken traffic is that of `shapes`. No two calls are the same.
"""

import argparse
import base64
import json
import random
from functools import partial
from itertools import count

from benchmarks.hook import HEADING, agent_calls, compare, serial, watch, with_peer
from tests.support.agent_workload import MODEL, library_source
from tests.support.broken_traffic import large_system_prompt, long_history, many_tools
from tests.support.sdks import SDKS
from tests.support.stub import provider_process


def anthropic_calls(build):
    return lambda client, stream: client.messages.create(**{"model": MODEL, "max_tokens": 9} | build(), stream=stream)


def new_text(size):
    text = library_source()[:size]
    return anthropic_calls(lambda: {"messages": [{"role": "user", "content": f"{next(serial)} {text}"}]})


def screenshots():
    """Each call shows the last five, of 400 KB each."""
    noise, history = base64.b64encode(random.randbytes(300_000)).decode(), []

    def build():
        source = {"type": "base64", "media_type": "image/png", "data": f"{next(serial):020}{noise}"}
        shot = {"role": "user", "content": [{"type": "image", "source": source}]}
        history[:] = [*history[-8:], shot, {"role": "assistant", "content": "Next."}]
        return {"messages": history[:-1]}

    return anthropic_calls(build)


def first_request(shape):
    return json.loads(bytes(shape(1, broken=False)[0].request))


def reordered_tools():
    request = first_request(many_tools)
    return anthropic_calls(lambda: request | {"tools": random.sample(request["tools"], len(request["tools"]))})


def clock():
    request = first_request(large_system_prompt)
    [block] = request["system"]
    before, _, after = block["text"].partition("The time is noon.")
    return anthropic_calls(lambda: request | {"system": [block | {"text": f"{before}It is {next(serial)}.{after}"}]})


def sliding_window():
    request = first_request(long_history)
    messages = request["messages"]

    def build():
        messages[:] = [
            *messages[2:],
            *({**each, "content": f"{next(serial)} {'word ' * 80}"} for each in messages[-2:]),
        ]
        return request

    return anthropic_calls(build)


def plain_turns(sdk):
    """200 KB, for any SDK."""
    text, numbers = library_source(), count()
    *turns, last = (text[start : start + 2_500] for start in range(60_000, 202_500, 2_500))
    return lambda client, stream: SDKS[sdk].call(client, text[:60_000], [*turns, f"{next(numbers)} {last}"], stream)


# By title: how to make its calls, and how many make a round.
SHAPES = {
    "a 2 MB agent call": (partial(agent_calls, 380), 12),
    "300 bytes": (partial(new_text, 300), 300),
    "200 KB of new text": (partial(new_text, 200_000), 40),
    "five screenshots": (screenshots, 12),
    "500 tools, reordered": (reordered_tools, 25),
    "a clock in 100 KB": (clock, 60),
    "a sliding window": (sliding_window, 50),
    "a stream of 4,000 events": (partial(new_text, 300), 3),
    **{
        sdk: (partial(plain_turns, sdk), 40)
        for sdk in ("AsyncAnthropic", "OpenAI chat", "AsyncOpenAI responses", "genai", "boto3 converse")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    options = parser.parse_args()
    with provider_process() as provider, provider_process(4_000) as talkative, provider_process() as sink:
        print(HEADING)
        for title in options.shape or SHAPES:
            (make_call, calls), stream = SHAPES[title], "stream" in title
            sdk = title if title in SDKS else "Anthropic"
            contenders = with_peer(watch) if "Anthropic" in sdk else [watch]
            addresses = (talkative if stream else provider, sink)
            compare(title, contenders, make_call, addresses, turns=options.turns, calls=calls, sdk=sdk, stream=stream)


if __name__ == "__main__":
    main()
