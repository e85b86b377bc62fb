"""How snapshots, blocks, texts and findings are kept as bytes."""

import struct
import threading
from collections.abc import Callable, Collection, Sequence

import msgspec
import zstandard

from cacheblame.model.fingerprints import Fingerprint
from cacheblame.model.prompt import Block, Label, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame.transport.envelope import encode_snapshot, snapshot_decoder
from cacheblame_collector.db.pieces import Layout
from cacheblame_detector.results import Finding

# A snapshot, a node or a finding is too short to compress by itself, but is mostly these words. Stored bodies
# refer to them by offset, so a change here needs a migration.
_SNAPSHOT_WORDS = zstandard.ZstdCompressionDict(
    b'"untimed_capture":"imported":true,"context_window":"partial":true,"parent_id":"resp_","summed":true,"steps":[{'
    b'"diagnosis":"hints":["compacted":true,"compaction_level":"api":"openai-responses","api":"openai-chat",'
    b'"host":"api.openai.com","model":"gpt-5","id":"chatcmpl-","prompt_cache_key":null,"upstream":null,'
    b'"cache_write_1h_tokens":"settings":{"cache_control":{"ttl":"5m"},"global_cache_strategy":"none","betas":[],'
    b'"effort":"high","extra_body":{},"fast_mode":false,"auto_mode":false,"overage":false,"cached_mc":false},'
    b'"model":"claude-opus-4-"model":"claude-haiku-4-5-20251001","organization":"service_tier":"standard"'
    b'{"project":"default","environment":"production","release":"agent":"provider_request_id":"req_011C",'
    b'{"conversation":"","source":"agent"}\n{"id":"msg_01","time_us":17,"usage":{"input_tokens":0,'
    b'"cache_read_tokens":0,"cache_write_tokens":0,"output_tokens":1},"duration_ms":1,"api":"anthropic",'
    b'"host":"api.anthropic.com","model":"claude-sonnet-4-6","max_tokens":8192,"settings":{"fast_mode":null,'
    b'"cached_mc":null,"effort":null,"extra_body":null,"thinking":null,"tool_choice":null,"output_format":null,'
    b'"task_budget":null,"mcp_servers":null,"cache_control":["5m"],"global_cache_strategy":null},'
    b'"scope":{"region":null,"workspace":"wrkspc_"},"tools":0,"system":0,"messages":0,'
    b'"markers":[["tools",0,3600],["system",0,300],["messages",0,300]],"fingerprint_version":1}',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)
_NODE_WORDS = zstandard.ZstdCompressionDict(
    b"\xa8thinking\xa5image\xa6input[].tool_calls[0]\xa4user\xa4text\xb7messages[10].content[0]\xa9assistant"
    b"\xa8tool_use\xb7messages[20].content[1]\xabtool_result\xb7messages[30].content[0]",
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)
_FINDING_WORDS = zstandard.ZstdCompressionDict(
    b"The messages were not recorded, so they could not be compared. The provider's own diagnosis is Just before it: "
    b'"cause":"expired","owner":"provider" Tools are sent in a changing order The same tools were sent in another '
    b'"cause":"tools_changed" "dimensions":["tool_schemas"],"location":"tools[ Sort the tools by name before sending '
    b'"cause":"messages_changed" Old turns are dropped from the history Earlier turns were dropped, so everything '
    b"after them moved. Keep the history append-only. If it must shrink, drop many turns at once and rarely, not one "
    b'each request."location":"messages[0].content[0] tool_result": it holds a clock. Take the time out, or give the '
    b'model a tool that tells it. {"request_id":"msg_01","baseline_id":"msg_01","incident_id":"","title":"The system '
    b'prompt changes in system[0]","time":"2027-01-01T00:00:00Z","drop":true,"cause":"system_changed","owner":"app",'
    b'"place":"block 0","dimensions":["system_prompt"],"location":"system[0] line 1","summary":"The system prompt '
    b'changed at system[0] line 1.","fix":"Keep the system prompt constant, and send what varies at the end of the '
    b'newest message.","breaks_next":[],"evidence":["It read 0 tokens from the cache, of 0,000 that it could have.",'
    b'"It started 0 seconds after its baseline; the cache\'s lifetime is 5 minutes."],"diagnosis":null,'
    b'"expected_tokens":0,"read_tokens":0,"lost_tokens":0,"lost_usd":0.0,"cost_usd":0.0,"gap_seconds":0.0,'
    b'"predicted":false,"diff":""}',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)
_FINDING = msgspec.json.Decoder(Finding)
_TAGS = msgspec.json.Decoder(dict[str, str])
_BLOCKS = msgspec.msgpack.Decoder(tuple[Block, ...])
_per_thread = threading.local()


class Outline(msgspec.Struct, gc=False):
    """What must be known of an encoded snapshot before it can be decoded: its project and its nodes."""

    tags: dict[Label, Label] = {}
    tools: Fingerprint | None = None
    system: Fingerprint | None = None
    messages: Fingerprint | None = None

    @property
    def tips(self) -> list[int]:
        """The id of the last node of each section."""
        return [tip for tip in (self.tools, self.system, self.messages) if tip]


OUTLINE = msgspec.json.Decoder(Outline)


def snapshot_text(snapshot: Snapshot) -> bytes:
    """Tags stand apart, because a merge or a key's project can take them past what one record may bring."""
    return msgspec.json.encode(snapshot.tags) + b"\n" + encode_snapshot(msgspec.structs.replace(snapshot, tags={}))


def pack_snapshots(texts: Sequence[bytes]) -> list[bytes]:
    return _compress(texts, _SNAPSHOT_WORDS)


def unpack_snapshots(bodies: Sequence[bytes], nodes_of: Callable[[set[int]], dict[int, Node]]) -> list[Snapshot]:
    if not bodies:
        return []
    parts = [text.partition(b"\n") for text in _decompress(bodies, _SNAPSHOT_WORDS)]
    nodes = nodes_of({tip for _, _, rest in parts for tip in OUTLINE.decode(rest).tips})
    decode = snapshot_decoder(nodes.__getitem__).decode
    return [msgspec.structs.replace(decode(rest), tags=_TAGS.decode(tags)) for tags, _, rest in parts]


def pack_nodes(bodies: Sequence[bytes]) -> list[bytes]:
    """Each is the MessagePack of a node's blocks, or of a `Layout`."""
    return _compress(bodies, _NODE_WORDS)


def unpack_blocks(body: bytes) -> tuple[Block, ...]:
    return _BLOCKS.decode(_decompressor(_NODE_WORDS).decompress(body))


def unpack_layout(body: bytes) -> Layout:
    return msgspec.msgpack.decode(_decompressor(_NODE_WORDS).decompress(body), type=Layout)


def pack_texts(texts: Sequence[bytes]) -> list[bytes]:
    return _compress(texts, None)


def unpack_texts(bodies: Sequence[bytes]) -> list[bytes]:
    return list(map(zstandard.ZstdDecompressor().decompress, bodies)) if bodies else []


def pack_findings(findings: Sequence[Finding]) -> list[bytes]:
    return _compress(list(map(msgspec.json.encode, findings)), _FINDING_WORDS)


def unpack_finding(body: bytes) -> Finding:
    return _FINDING.decode(finding_json(body))


def finding_json(body: bytes) -> bytes:
    """The first release did not compress it."""
    return body if body.startswith(b"{") else _decompressor(_FINDING_WORDS).decompress(body)


def pack_numbers(numbers: Collection[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def unpack_numbers(packed: bytes | None) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 8}q", packed) if packed else ()


def pack_depths(depths: dict[int, int]) -> bytes:
    """A verdict's rows in `lookups`: the keys, then a byte for the depth of each."""
    return pack_numbers(depths) + bytes(depths.values())


def unpack_depths(packed: bytes) -> dict[int, int]:
    end_of_keys = len(packed) // 9 * 8
    return dict(zip(unpack_numbers(packed[:end_of_keys]), packed[end_of_keys:], strict=True))


def _decompressor(words: zstandard.ZstdCompressionDict) -> zstandard.ZstdDecompressor:
    """Making one costs more than using it, and threads cannot share it."""
    made: dict[object, zstandard.ZstdDecompressor] = vars(_per_thread).setdefault("decompressors", {})
    if words not in made:
        made[words] = zstandard.ZstdDecompressor(dict_data=words)
    return made[words]


def _compress(items: Sequence[bytes], words: zstandard.ZstdCompressionDict | None) -> list[bytes]:
    """In one call, which gives up the GIL once: a writer that waited for it at each item would hold up all others."""
    if not items:
        return []
    compressor = zstandard.ZstdCompressor(level=3, dict_data=words)
    if not any(items):  # which the call below refuses
        return [compressor.compress(item) for item in items]
    frames = compressor.multi_compress_to_buffer(list(items))
    return [frames[index].tobytes() for index in range(len(items))]


def _decompress(bodies: Sequence[bytes], words: zstandard.ZstdCompressionDict) -> list[bytes]:
    if not bodies:
        return []
    items = _decompressor(words).multi_decompress_to_buffer(list(bodies))
    return [items[index].tobytes() for index in range(len(bodies))]
