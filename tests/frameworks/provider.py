"""The stub provider, as a model that answers each question with one call of `find_order`."""

import json

from tests.support.stub import Provider

_ARGUMENTS = {"number": "81"}


class ToolCallingProvider(Provider):
    def answer(self, path, request, betas):
        *_, last = request.get("messages") or request.get("input") or request["contents"]
        if "is in the van" in json.dumps(last):
            return super().answer(path, request, betas)
        call_id = f"call_{len(self.requests)}"
        if path.endswith("/messages"):
            self.replies.append([{"type": "tool_use", "id": call_id, "name": "find_order", "input": _ARGUMENTS}])
            return super().answer(path, request, betas)
        reply_id, body, frames = super().answer(path, request, betas)
        assert frames is None, "only Anthropic's tool calls are streamed"
        function = {"name": "find_order", "arguments": json.dumps(_ARGUMENTS)}
        if "output" in body:
            body["output"] = [{"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, **function}]
        else:
            body["candidates"][0]["content"]["parts"] = [{"functionCall": {"name": "find_order", "args": _ARGUMENTS}}]
        return reply_id, body, None
