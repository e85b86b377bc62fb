"""Traffic for the dashboard's tests, and its callbacks as a browser calls them."""

import time
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

import msgspec

from cacheblame_cli.demo.provider import Provider
from cacheblame_collector.detection.worker import judge_all
from cacheblame_dashboard.app import create_dashboard
from tests.support.operating import client_of
from tests.support.operating import send as post_snapshots

RULES = "\n".join(f"Rule {number}: check the order before answering question {number}." for number in range(300))
MARKUP = '<img src="http://outside.invalid/x" onerror="alert(1)"><b>bold</b> **strong** [a](//b.invalid) %{x} &amp;'
FORMULA = "=HYPERLINK(1+1)"


def tool(name, description="Looks something up."):
    return {"name": name, "description": description, "input_schema": {"type": "object"}}


def conversation(name, turns, *, hours_ago, model="claude-sonnet-4-5", **tags):
    """Exchanges as JSON Lines. Each turn may set `system`, `tools` and the `result` that it brings."""
    provider, messages, lines = Provider(seed=name), [{"role": "user", "content": f"Where is order {name}?"}], []
    for number, turn in enumerate(turns):
        if number:
            result = {"type": "tool_result", "tool_use_id": f"{name}-{number - 1}"}
            messages.append({"role": "user", "content": [result | {"content": turn.get("result", "On its way.")}]})
        tools = turn.get("tools", [tool("lookup")])
        request = {
            "model": model,
            "max_tokens": 1024,
            "cache_control": {"type": "ephemeral"},
            "tools": tools,
            "system": turn.get("system", f"{RULES}\nRefunds take five days."),
            "messages": messages,
        }
        reply = [{"type": "tool_use", "id": f"{name}-{number}", "name": tools[0]["name"], "input": {"turn": number}}]
        exchange = provider.answer(request, reply, time.time() - 3600 * hours_ago + 20 * number, {})
        record = {
            "url": exchange.url,
            "time": exchange.time_us // 1000,
            "request": msgspec.Raw(exchange.request),
            "response": msgspec.Raw(exchange.response),
            "tags": {"conversation": name} | tags,
        }
        lines.append(msgspec.json.encode(record))
        messages.append({"role": "assistant", "content": reply})
    return b"\n".join(lines)


def edited_prompt(name, line="Refunds take ten days.", **options):
    edited = {"system": f"{RULES}\n{line}"}
    return conversation(name, [{}, {"result": "x " * 30_000}, edited, edited], **options)


def send(service, *conversations):
    receipt = service.http.post("/api/v1/exchanges", content=b"\n".join(conversations)).raise_for_status().json()
    assert receipt["rejected"] == []
    service.settle()


def pages_of(store, records):
    """A client of the API and the dashboard in this process, once plain snapshots are stored and judged."""
    client = client_of(store, dashboard=create_dashboard(store))
    post_snapshots(client, records)
    judge_all(store)
    return client


def call(client, trigger, value):
    """Calls the server callback that has the store `trigger` as its first input."""
    (callback,) = [one for one in server_callbacks(client) if one["inputs"][0]["id"] == trigger]
    return client.post("/_dash-update-component", json=payload(callback, value))


def server_callbacks(client):
    return [one for one in client.get("/_dash-dependencies").json() if not one["clientside_function"]]


def payload(callback, value):
    first, *others = callback["inputs"]
    outputs = [output.split(".") for output in callback["output"].strip(".").split("...")]
    return {
        "output": callback["output"],
        "outputs": [{"id": name, "property": prop} for name, prop in outputs],
        "inputs": [first | {"value": value}, *others],
        "state": callback["state"],
        "changedPropIds": [f"{first['id']}.data"],
    }


def show(client, url, zone="UTC"):
    return call(client, "address", {"url": url, "zone": zone})


def texts(tree):
    """The text of a component, or of the JSON of one, in reading order."""
    if hasattr(tree, "to_plotly_json"):
        tree = tree.to_plotly_json()
    if isinstance(tree, dict):
        return texts(tree["props"].get("children"))
    if isinstance(tree, list):
        return [text for child in tree for text in texts(child)]
    return [] if tree in (None, "") else [str(tree)]


def view_at(client, url, zone="UTC"):
    return show(client, url, zone).raise_for_status().json()["response"]["view"]["children"]


def page_text(client, url, zone="UTC"):
    return " ".join(map(str.strip, texts(view_at(client, url, zone))))


def links(tree):
    if isinstance(tree, list):
        return [href for child in tree for href in links(child)]
    if not isinstance(tree, dict):
        return []
    props = tree["props"]
    own = [props["href"]] if props.get("href", "").startswith("/") and "download" not in props else []
    return own + links(props.get("children"))


def link_to(tree, words):
    """The address of the first link that reads `words`."""
    if isinstance(tree, list):
        return next(filter(None, (link_to(child, words) for child in tree)), None)
    if not isinstance(tree, dict):
        return None
    props = tree["props"]
    return props["href"] if "href" in props and texts(tree) == [words] else link_to(props.get("children"), words)


def crawl(client, start, each_kind):
    """Yields each address and its text, following `each_kind` links of every kind that the pages offer."""
    waiting, seen, kinds = [start], {start}, Counter()
    for url in waiting:
        view = view_at(client, url)
        yield url, " ".join(texts(view))
        given = set(parse_qsl(urlsplit(url).query))
        for href in links(view):
            parts = urlsplit(href)
            new = frozenset(name for name, _ in set(parse_qsl(parts.query)) - given)
            kind = parts.path.count("/") > 1 or parts.path, new - {"project"}
            if href not in seen and kinds[kind] < each_kind:
                seen.add(href)
                kinds[kind] += 1
                waiting.append(href)
