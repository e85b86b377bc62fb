"""The blocks that every wire format is reduced to, each with the text that a diff shows for it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from cacheblame.model.chunks import pack_media
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import Block
from cacheblame.parsing.credentials import mask_named, without_credentials
from cacheblame.parsing.values import LONGEST_LABEL, Json, in_name_order, indented, label, string, without

_ROLES = {"assistant": "assistant", "model": "assistant", "system": "system", "developer": "system"}
_MEDIA_LABELS = ("name", "title", "filename")
_SAVED = re.compile(
    r"\s*(?:<persisted[-_]output>|Output too large \([^)\n]{1,40}\)\. Full output saved to"
    r"|Error: result \([\d,]+ characters[^)\n]{0,40}\) exceeds maximum allowed tokens\. Output has been saved to)"
)
_ENCODED = re.compile(r"(?:data:[^,]{0,100};base64,|[\w+/=-]{200})[\w+/=-]*+", re.ASCII)


class Piece(NamedTuple):
    block: Block
    text: str  # not yet masked


class Breakpoint(NamedTuple):
    """A cache marker, after whatever came before it."""

    ttl: str = ""  # empty for the default
    scope: str = ""


Part = Piece | Breakpoint


def breakpoints(marker: object) -> Iterator[Breakpoint]:
    """Yields a breakpoint if the value of `cache_control`, `cachePoint` or `prompt_cache_breakpoint` sets one."""
    if isinstance(marker, dict):
        yield Breakpoint(label(marker.get("ttl"))[:16], label(marker.get("scope"))[:16])


def is_saved(text: str) -> bool:
    """Whether a tool result is the note that stands for output saved to disk."""
    return bool(_SAVED.match(text))


def role_of(name: object) -> str:
    return _ROLES.get(string(name), "user")


def content(value: Any, path: str, role: str, read: Callable[[Any, str, str], Iterable[Part]]) -> Iterator[Part]:
    """Reads the content of a message or result: a list of blocks, or a single value such as a string."""
    if isinstance(value, list):
        for index, member in enumerate(value):
            yield from read(member, f"{path}[{index}]"[:LONGEST_LABEL], role)
    elif value is not None:
        yield from read(value, path, role)


def bare(value: object, path: str, role: str) -> Iterator[Piece]:
    """Reads a value that is not wrapped in a typed block. A string is the same as one text block."""
    return text(value if isinstance(value, str) else indented(value), path, role)


def data(value: Any, path: str) -> Iterator[Piece]:
    """A tool's output as JSON. Its usual wrapper around one string adds nothing to the text."""
    if isinstance(value, dict) and len(value) == 1 and isinstance(wrapped := next(iter(value.values())), str):
        return text(wrapped, path, "user", dict.fromkeys(value))
    return text("" if value in (None, {}) else msgspec.json.encode(value).decode(), path, "user")


def text(words: str, path: str, role: str, rest: Json | None = None, kind: str = "text") -> Iterator[Piece]:
    """Yields a text block, unless the text is empty. `rest` holds the other fields that the provider sees."""
    if words:
        identity = fingerprint((kind, words, in_name_order(rest) if rest else None))
        yield Piece(Block(identity, kind, path, len(words), role), words)


def thinking(words: str, sealed: object, path: str) -> Piece:
    """`sealed` is the signature or encrypted form, which is all that some providers hand out."""
    size = len(words) or len(string(sealed)) // 2
    return Piece(Block(fingerprint(("thinking", words, sealed or None)), "thinking", path, size, "assistant"), words)


def media(kind: str, source: object, path: str, role: str) -> Piece:
    identity = fingerprint((kind, in_name_order(source)))
    fields = dict(_fields(source))
    # The content is the longest value. An address stands for it without its query, which is often a signature.
    content = max((value for name, value in fields.items() if name not in _MEDIA_LABELS), key=_length, default="")
    content = without_credentials(content) if isinstance(content, str) and content[:4] == "http" else content
    labels = "".join(f"\n{name}: {fields[name]}" for name in _MEDIA_LABELS if isinstance(fields.get(name), str))
    block = Block(identity, kind, path, 0, role, media=1, pieces=pack_media(content, fields))
    return Piece(block, f"[{kind} {block.pieces[:3].hex()}]{labels}")


def _fields(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """The values of an image or document by name, however deep its API nests them."""
    if isinstance(value, dict) and name != "citations":
        for inner, member in value.items():
            yield from _fields(member, "url" if inner in ("image_url", "file_url") else inner)
    else:
        yield name, value


def _length(value: object) -> int:
    return len(value) if isinstance(value, str) else 1_000 * isinstance(value, list)  # a list of text blocks


def tool_call(call_id: object, name: object, arguments: object, path: str, kind: str = "tool_use") -> Piece:
    # Arguments that were sent as a string reach the model with their own spacing, so they are shown that way.
    shown = arguments if isinstance(arguments, str) else indented(mask_named(arguments))
    identity = fingerprint((kind, call_id, name, arguments))
    name = label(name)
    return Piece(Block(identity, kind, path, len(name) + len(shown), "assistant", name, _call_key(call_id)), shown)


def tool_result(
    call_id: object, output: Iterable[Part], path: str, *, name: object = "", failed: bool = False
) -> Iterator[Part]:
    """One block for the whole result. A marker inside it counts as one after it."""
    parts = list(output)
    pieces = [part for part in parts if isinstance(part, Piece)]
    shown = "\n".join(piece.text for piece in pieces)
    size = sum(piece.block.size for piece in pieces)
    block = Block(
        fingerprint(("tool_result", call_id or name, failed, [piece.block.fingerprint for piece in pieces])),
        "tool_result",
        path,
        size,
        "user",
        label(name),
        _call_key(call_id),
        text_length=0 if shown.isspace() else size,
        media=sum(piece.block.media for piece in pieces),
        saved=is_saved(shown),
    )
    yield Piece(block, shown)
    yield from (part for part in parts if isinstance(part, Breakpoint))


def tool(definition: Json, path: str) -> Piece:
    description = string(definition.get("description"))
    rest = without(definition, "description")
    if rest.get("type") in ("function", "custom"):
        del rest["type"]
    rest = ({"name": rest["name"]} if "name" in rest else {}) | without_credentials(rest)
    name = label(rest.get("name") or rest.get("server_label") or rest.get("mcp_server_name") or rest.get("type"))
    shown = f"{description}\n{indented(mask_named(rest))}"
    identity = fingerprint(("tool", description, rest))
    return Piece(Block(identity, "tool", path, len(shown), name=name, text_length=len(description)), shown)


def other(kind: object, value: Any, path: str, role: str) -> Piece:
    """A block of the provider's own kind, such as a server tool's result."""
    value = in_name_order(value)
    payloads: list[tuple[str, int]] = []
    shown = indented(mask_named(_without_payloads(value, "", payloads)))
    sealed = [size for name, size in payloads if "encrypted" in name or "ignature" in name]
    size, files = len(shown) + sum(sealed) // 2, len(payloads) - len(sealed)
    return Piece(Block(fingerprint(("other", value)), label(kind) or "other", path, size, role, media=files), shown)


def called(calls: Iterable[tuple[object, object]]) -> dict[int, str]:
    """Tool names by `Block.call`, from pairs of id and name."""
    return {_call_key(call_id): label(name) for call_id, name in calls if call_id}


def _call_key(call_id: object) -> int:
    return fingerprint(call_id) if call_id else 0


def _without_payloads(value: Any, name: str, payloads: list[tuple[str, int]]) -> Any:
    if isinstance(value, dict):
        return {key: _without_payloads(member, key, payloads) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_payloads(member, name, payloads) for member in value]
    if isinstance(value, str) and name != "text" and _ENCODED.fullmatch(value):
        payloads.append((name, len(value)))
        return f"[data {fingerprint(value) & 0xFFFFFF:06x}]"
    return value
