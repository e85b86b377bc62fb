"""A loopback stand-in for every provider API, with usage from a model of the provider's cache."""

# ruff: noqa: N802 (http.server names the handlers)

import json
import re
import subprocess
import sys
import threading
import time
import zlib
from collections import deque
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

from cacheblame_cli.demo.cache import PromptCache, count_tokens
from cacheblame_cli.demo.rendering import InvalidRequestError
from tests.support import replies
from tests.support.servers import Handler, Server

_MODEL_IN_PATH = re.compile(r"/models?/(.+)[/:]([\w-]+)$")


class Received(NamedTuple):
    method: str
    path: str
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Provider(Server):
    """Point an Anthropic, Gemini or Bedrock client at `url`, and an OpenAI client at `url + "/v1"`."""

    def __init__(self, remembered=None):
        super().__init__(_ProviderHandler)
        self.requests = deque(maxlen=remembered)
        self.replies = deque()  # for the next calls: a text, or a list of Anthropic content blocks
        self.failures = deque()  # statuses that the next calls get
        self.text = "Hello from the stub."  # when no reply is queued
        self.unanswered = 0  # this many of the next calls are processed, and then get no answer
        self.gzip = False
        self.cut_streams = False  # hang up after a stream's first event
        self.flowing = threading.Event()  # clear it to hold streams after their first event
        self.flowing.set()
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        """Empties the cache and starts ids again, so that the same calls get the same answers."""
        self.cache = PromptCache()
        self.usages = deque(maxlen=self.requests.maxlen)
        self._calls = 0
        self._skipped_seconds = 0

    def advance(self, seconds):
        """Moves the cache's clock on."""
        self._skipped_seconds += seconds

    def answer(self, path, request, betas):
        """The id, the body, and the frames if the call is streamed."""
        with self._lock:
            self._calls += 1
            reply_id = f"{self.server_port}_{self._calls}"
            reply = self.replies.popleft() if self.replies else self.text
        model, action = found.groups() if (found := _MODEL_IN_PATH.search(path)) else (request.get("model"), "")

        def usage(prompt, api):
            with self._lock:
                now = time.monotonic() + self._skipped_seconds
                counts = self.cache.usage(prompt | {"model": model}, now, api=api, betas=betas, output_tokens=7)
                self.usages.append(counts)
            return counts

        if path.endswith("/chat/completions"):
            wanted = (request.get("stream_options") or {}).get("include_usage")
            body, events = replies.openai_chat(reply_id, model, reply, usage(request, "openai-chat"), wanted)
        elif path.endswith("/responses"):
            body, events = replies.openai_responses(reply_id, model, reply, usage(request, "openai-responses"))
        elif action.lower().endswith("generatecontent"):
            body, events = replies.gemini(reply_id, model, reply, usage(_gemini_as_chat(request), "openai-chat"))
        elif action.startswith("converse"):
            body, events = replies.converse(reply, usage(_converse_as_messages(request), "anthropic"))
        else:
            content = [{"type": "text", "text": reply}] if isinstance(reply, str) else reply
            body, events = replies.anthropic(reply_id, model, content, usage(request, "anthropic"))
        frame = replies.aws_frame if action.endswith("-stream") else replies.sse_frame
        return reply_id, body, list(map(frame, events)) if request.get("stream") or "stream" in action else None


class _ProviderHandler(Handler):
    def do_GET(self):
        self._receive()
        self._send_json(200, {"object": "list", "data": [], "has_more": False})

    def do_HEAD(self):
        self._receive()
        self.start_reply(404, {"Content-Length": 9})

    def do_POST(self):
        received = self._receive()
        path = unquote(self.path.partition("?")[0])
        if path == "/v1/traces":  # this and the next discard what the benchmarks' hooks send
            return self.reply(200, b"", {"Content-Type": "application/x-protobuf"})
        if path == "/api/v1/snapshots":
            return self._send_json(200, {"accepted": 1}, {"Accept-Encoding": "gzip, zstd"})
        if self.server.failures:
            return self._send_error(self.server.failures.popleft(), "scripted failure")
        try:
            request = received.json
            if path.endswith(("/count_tokens", "/input_tokens")):
                api = "anthropic" if path.endswith("/count_tokens") else "openai-responses"
                return self._send_json(200, {"input_tokens": count_tokens(request, api)})
            betas = [beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",") if beta]
            reply_id, body, frames = self.server.answer(path, request, betas)
        except (InvalidRequestError, KeyError, ValueError) as error:
            return self._send_error(400, repr(error))
        if self.server.unanswered:
            self.server.unanswered -= 1
            self.close_connection = True
            return None
        ids = dict.fromkeys(["request-id", "x-request-id", "x-amzn-requestid"], f"req_{reply_id}")
        if frames is None:
            return self._send_json(200, body, ids)
        kind = "application/vnd.amazon.eventstream" if path.endswith("-stream") else "text/event-stream"
        return self._send_stream(frames, ids | {"Content-Type": kind})

    def _receive(self):
        received = Received(self.command, self.path, self.headers.items(), self.read_body())
        self.server.requests.append(received)
        return received

    def _send_error(self, status, message):
        error = {"type": "api_error", "code": status, "message": message}
        self._send_json(status, {"type": "error", "error": error, "message": message}, {"retry-after-ms": 1})

    def _send_json(self, status, value, headers=None):
        body, headers = json.dumps(value).encode(), headers or {}
        if self._compresses():
            body, headers = zlib.compress(body, wbits=31), headers | {"Content-Encoding": "gzip"}
        self.reply(status, body, headers)

    def _send_stream(self, frames, headers):
        if self._compresses():
            packer, headers = zlib.compressobj(wbits=31), headers | {"Content-Encoding": "gzip"}
            frames = [*(packer.compress(frame) + packer.flush(zlib.Z_SYNC_FLUSH) for frame in frames), packer.flush()]
        self.start_reply(200, headers | {"Transfer-Encoding": "chunked"})
        for frame in [*frames, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))
            self.server.flowing.wait()
            if pause := self.headers.get("X-Stub-Pause-Seconds"):
                time.sleep(float(pause))
            if self.server.cut_streams:
                self.close_connection = True
                return

    def _compresses(self):
        return self.server.gzip and "gzip" in self.headers.get("Accept-Encoding", "")


def _gemini_as_chat(request):
    turns = [{"role": "system", **request.get("systemInstruction", {})}, *request["contents"]]
    messages = [{"role": turn.get("role"), "content": json.dumps(turn.get("parts"))} for turn in turns]
    return {"tools": request.get("tools"), "messages": messages}


def _converse_as_messages(request):
    def blocks(items):
        result = []
        for item in items:
            if "cachePoint" in item:
                result[-1]["cache_control"] = {"type": "ephemeral", "ttl": item["cachePoint"].get("ttl", "5m")}
            else:
                result.append({"type": "text", "text": json.dumps(item)})
        return result

    head = request.get("toolConfig", {}).get("tools", []) + request.get("system", [])
    messages = [{"role": turn["role"], "content": blocks(turn["content"])} for turn in request["messages"]]
    return {"system": blocks(head), "messages": messages}


@contextmanager
def provider_process(words=100):
    """Gives the URL of a stub that takes no time from this process. It answers with this many words."""
    command = [sys.executable, "-m", __name__, str(words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    with Provider(remembered=0) as provider:
        provider.text = " ".join(["word"] * int(sys.argv[1]))
        print(provider.url, flush=True)
        threading.Event().wait()
