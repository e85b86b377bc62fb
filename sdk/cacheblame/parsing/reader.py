"""Turns an exchange in any wire format into a snapshot."""

import re
from collections.abc import Mapping
from itertools import islice

import msgspec

from cacheblame.model.content import Content
from cacheblame.model.exchange import Exchange
from cacheblame.model.prompt import SECTIONS
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.body import Body
from cacheblame.parsing.call_ids import derived_id
from cacheblame.parsing.call_sites import read_call_site
from cacheblame.parsing.chains import Chains
from cacheblame.parsing.markers import Markers, place_markers
from cacheblame.parsing.settings import MAX_SETTINGS, PROMPT_DIMENSIONS, Settings, beta_names
from cacheblame.parsing.streams import response_events
from cacheblame.parsing.values import MAX_TAGS, Json, count, label, without
from cacheblame.parsing.wire_format import Format, Reply, Request
from cacheblame.providers import (
    anthropic,
    bedrock,
    coding_agents,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
)
from cacheblame.providers.endpoints import Endpoint, endpoint_of
from cacheblame.providers.routes import BY_BODY
from cacheblame.providers.usage import tier_scope

_FORMATS: dict[str, Format] = {
    "anthropic": anthropic,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "bedrock-converse": bedrock,
    "gemini": gemini,
    "gemini-interactions": gemini_interactions,
}
_NOT_SET = dict.fromkeys(("fast_mode", "cached_mc", "effort", "extra_body", "thinking", "tool_choice", "output_format"))
_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_OPAQUE_ARN = re.compile(r"arn:[^/]*/[^.]*$")
_MAX_OPEN_CALLS = 2_000


class Reader:
    """Remembers what it has read, so that a request costs what is new in it. For one thread at a time."""

    def __init__(self, content: Content, chains: Chains | None = None) -> None:
        """Readers with the same `content` may share their `chains`."""
        self._content = content
        self._chains = chains or Chains(content)
        # The tools that recent responses called: a request that continues one holds the results without the calls.
        self._open_calls: dict[str, dict[int, str]] = {}

    @property
    def built_bytes(self) -> int:
        """Grows by the memory of the nodes that a request does not share with those read before it."""
        return self._chains.built_bytes

    def read(self, exchange: Exchange) -> Snapshot | None:
        """None for a failed call, or one that is not to a model. Raises `UnreadableError`."""
        endpoint = endpoint_of(exchange.url) if 200 <= exchange.status < 300 and len(exchange.request) else None
        if endpoint is None:
            return None
        body = Body.parse(exchange.request)
        api = _api_of(body) if endpoint.api == BY_BODY else endpoint.api
        if api not in _FORMATS:
            return None
        reply = _FORMATS[api].read_reply(response_events(exchange.response, _FORMATS[api].STREAM_EVENT_MARKER))
        if reply.failed:
            return None
        snapshot = self._snapshot(exchange, endpoint._replace(api=api), body, reply)
        return snapshot if snapshot.id else msgspec.structs.replace(snapshot, id=derived_id(snapshot))

    def _snapshot(self, exchange: Exchange, endpoint: Endpoint, body: Body, reply: Reply) -> Snapshot:
        model = _model(exchange, endpoint, body, reply)
        request = _FORMATS[endpoint.api].read_request(body, model)
        calls = self._open_calls.get(request.parent_id or request.conversation, {})
        chains = {
            section: self._chains.build(section, lists, calls if section == "messages" else {})
            for section in SECTIONS
            if (lists := getattr(request, section)) is not None
        }
        self._keep_open(request.conversation or reply.id, reply.calls)
        markers = place_markers(chains, request.automatic, request.default_ttl)
        settings = self._settings(exchange, request, reply, markers)
        scope = _scope(exchange, endpoint, request, reply, settings)
        request_id = _first_header(exchange.response_headers, *_REQUEST_IDS)
        level = exchange.compaction_level or reply.compaction_level
        call_site, call_site_text = read_call_site(exchange)
        return Snapshot(
            id=label(exchange.id) or reply.id or request_id,
            provider_request_id=reply.id if exchange.id not in ("", reply.id) and reply.id else request_id,
            time_us=exchange.time_us,
            duration_ms=count(exchange.duration_ms),
            untimed_capture=exchange.untimed_capture,
            tags=_tags(exchange, body, request),
            api=endpoint.api,
            host=endpoint.host,
            model=label(exchange.dimensions.get("model")) or model,
            max_tokens=request.max_tokens,
            settings=settings.values,
            scope=scope,
            digest_texts=settings.texts | call_site_text,
            call_site=call_site,
            trace_id=label(exchange.trace_id),
            tools=chains["tools"].node if "tools" in chains else None,
            system=chains["system"].node if "system" in chains else None,
            messages=chains["messages"].node,
            markers=markers.positions,
            partial=request.partial,
            parent_id=request.parent_id,
            usage=reply.usage,
            unanswered=exchange.unanswered,
            summed=reply.summed,
            steps=reply.steps,
            advisor_steps=reply.advisor_steps,
            reported_cost_usd=reply.reported_cost_usd,
            lifetime_unstated=reply.lifetime_unstated,
            retention=reply.retention,
            diagnosis=reply.diagnosis,
            hints=reply.hints,
            compacted=exchange.compacted or bool(level) or coding_agents.follows_compaction(exchange.request_headers),
            compaction_level=level,
        )

    def _settings(self, exchange: Exchange, request: Request, reply: Reply, markers: Markers) -> Settings:
        values = _NOT_SET | request.settings | reply.settings
        headers = exchange.request_headers
        betas = beta_names(values.pop("betas", None), headers.get("anthropic-beta"), headers.get("openai-beta"))
        if betas or headers:  # a capture without headers does not say that there were none
            values["betas"] = betas
        if not request.partial:  # else the server holds markers too
            values |= {"cache_control": markers.cache_control, "global_cache_strategy": markers.global_cache_strategy}
        settings = Settings(self._content)
        settings.update(values)
        declared = islice(exchange.dimensions.items(), MAX_SETTINGS)
        settings.declare({name: value for name, value in declared if name not in PROMPT_DIMENSIONS})
        return settings

    def _keep_open(self, name: str, calls: dict[int, str]) -> None:
        if name and calls:
            self._open_calls[name] = calls
            if len(self._open_calls) > _MAX_OPEN_CALLS:
                del self._open_calls[next(iter(self._open_calls))]


def _model(exchange: Exchange, endpoint: Endpoint, body: Body, reply: Reply) -> str:
    """Bedrock's id in the URL says how a model is routed and priced, unless it is the ARN of a profile or router."""
    if "/model/" in exchange.url and endpoint.model and not _OPAQUE_ARN.match(endpoint.model):
        return endpoint.model
    return reply.model or label(body.value("model")) or endpoint.model


def _api_of(body: Body) -> str:
    if "messages" not in body.fields:
        return ""  # embeddings, images and bare prompts
    if "anthropic_version" in body.fields:
        return "anthropic"
    return "bedrock-converse" if body.fields.keys() & {"schemaVersion", "inferenceConfig", "system"} else "openai-chat"


def _tags(exchange: Exchange, body: Body, request: Request) -> dict[str, str]:
    own = {label(name): label(value) for name, value in exchange.tags.items() if value}
    found = without({"conversation": request.conversation}) | coding_agents.agent_tags(exchange.request_headers, body)
    return dict(islice((found | own).items(), MAX_TAGS))


def _scope(exchange: Exchange, endpoint: Endpoint, request: Request, reply: Reply, settings: Settings) -> Json:
    headers = exchange.request_headers | exchange.response_headers
    scope = request.scope | reply.scope | tier_scope(headers.get("x-amzn-bedrock-service-tier"))
    if scope.get("prompt_cache_key"):
        scope["prompt_cache_key"] = settings.private(scope["prompt_cache_key"])
    return scope | without(
        {
            "workspace": _first_header(headers, "anthropic-workspace-id", "openai-project"),
            "organization": _first_header(headers, "anthropic-organization-id", "openai-organization"),
            "region": endpoint.region,
        }
    )


def _first_header(headers: Mapping[str, str], *names: str) -> str:
    return next((label(headers[name]) for name in names if name in headers), "")
