"""One agent with large parallel tool results, run three ways. It needs `pip install anthropic`, and no key.

A stub on loopback plays the provider, with a model of its cache, and cacheblame judges each run.
"""

import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import anthropic

import cacheblame
from cacheblame.hooks import observe
from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo import shop
from cacheblame_cli.demo.provider import Provider
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector

# The characters of each log that the model asks for, turn by turn.
TURNS = [[70_000, 60_000, 55_000, 8_000], [45_000] * 5, [90_000, 80_000, 65_000, 20_000], [3_000], [2_000]]


def unbudgeted(history, state):
    return history, state


def trimmed_afterwards(history, state):
    """The usual mistake: results are cut once newer ones arrive, when the provider has already cached them."""
    trimmed = [*history]
    for index in range(2, len(history) - 1, 2):
        results = [result | {"content": result["content"][:30_000]} for result in history[index]["content"]]
        trimmed[index] = {"role": "user", "content": results}
    return trimmed, state


def run_agent(client, prepare):
    """Gives the context size of the last call."""
    history, state = [{"role": "user", "content": "Why did checkout fail last night?"}], None
    meter = cacheblame.budget.Meter(window_tokens=200_000, output_limit=20_000)
    while True:
        messages, state = prepare(history, state)
        response = client.messages.create(
            model="claude-sonnet-4-5",
            max_tokens=20_000,
            cache_control={"type": "ephemeral"},
            system=shop.prompt("handbook"),
            tools=shop.anthropic_tools("read_logs"),
            messages=messages,
        )
        meter.record(messages, response)
        if response.stop_reason != "tool_use":
            return meter.tokens(messages)
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": shop.tool_output(Random(call.id), **call.input)}
            for call in response.content
        ]
        history += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = len(request["messages"]) // 2
        reply = [
            {"type": "tool_use", "id": f"toolu_{turn}_{number}", "name": "read_logs", "input": {"length": length}}
            for number, length in enumerate(TURNS[turn] if turn < len(TURNS) else [])
        ] or [{"type": "text", "text": "The payment gateway timed out."}]
        body = self.server.provider.answer(request, reply, time.time() + turn, {}).response
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def judge(prepare):
    """Runs the agent against a provider with an empty cache. Gives its last context size and cacheblame's report."""
    exchanges = []
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as stub, observe(exchanges.append):
        stub.provider = Provider()
        threading.Thread(target=stub.serve_forever, args=[0.01], daemon=True).start()
        client = anthropic.Anthropic(base_url=f"http://127.0.0.1:{stub.server_port}", api_key="unused")
        tokens = run_agent(cacheblame.watch(client), prepare)
        stub.shutdown()
    return tokens, analyze(map(Reader("all").read, exchanges), Detector())


def main():
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            "Unbudgeted": unbudgeted,
            "Trimmed afterwards": trimmed_afterwards,
            # Built inside the observed run, the budget asks no collector for limits.
            "With cacheblame.budget": lambda history, state: cacheblame.budget.Budget(folder).apply(history, state),
        }
        for name, prepare in ways.items():
            tokens, report = judge(prepare)
            print(f"{name}: the context ends at {tokens:,} tokens, and the run costs ${report.summary.cost_usd:.2f}")
            for event in report.budget_events:
                if event.kind == "context_near_limit":
                    print(f"  context_near_limit: {event.size:,} tokens, past the line of {event.limit:,}")
            for finding in report.findings:
                print(f"  {finding.cause}: {finding.summary} {finding.lost_tokens:,} tokens lost.")


if __name__ == "__main__":
    main()
