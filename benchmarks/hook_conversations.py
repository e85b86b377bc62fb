"""The hook's CPU for a call as the number of live conversations in one process grows.

Each conversation has 200 messages and adds two a call, and the conversations take turns. The calls go through an
instrumented httpx2 client with a mock transport, to a collector in another process. The figure is the CPU of the hook's
two background threads, which read and send, over ten calls of each conversation after its first.
"""

import argparse
import json
import threading
import time
from itertools import count

import httpx2

import cacheblame
from tests.support.service import collector_process

ROUNDS = 10
serial = count()


def answer(_):
    usage = {"input_tokens": 9, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 7}
    return httpx2.Response(200, json={"id": f"msg_{next(serial)}", "type": "message", "usage": usage})


def background_seconds():
    assert cacheblame.flush(120)
    assert not cacheblame.dropped()
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("cacheblame-")]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in threads)


def measure(conversations, messages):
    def message(conversation, number):
        text = f"Conversation {conversation} of {conversations}, message {number}. " * 4
        return json.dumps({"role": ("user", "assistant")[number % 2], "content": text})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    histories = [[message(each, number) for number in range(messages - 1)] for each in range(conversations)]
    for turn in range(ROUNDS + 1):
        for conversation, history in enumerate(histories):
            body = f'{{"model": "claude-sonnet-4-6", "messages": [{",".join(history)}]}}'
            http.post("http://provider.test/v1/messages", content=body)
            history += [message(conversation, len(history) + number) for number in range(2)]
        used = background_seconds()
        if turn == 0:
            before = used
    return (used - before) / ROUNDS / conversations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, nargs="+", default=[50, 100, 200, 400])
    parser.add_argument("--messages", type=int, default=200)
    options = parser.parse_args()
    with collector_process() as collector:
        cacheblame.instrument(url=collector)
        print(f"{'Live conversations':20}{'ms a call':>10}")
        for conversations in options.conversations:
            print(f"{conversations:<20}{measure(conversations, options.messages) * 1000:10.2f}", flush=True)


if __name__ == "__main__":
    main()
