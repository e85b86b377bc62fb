"""Token estimates. They lean high, since compacting early costs less than overflowing the window."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from cacheblame.parsing.sdk_objects import as_sent

_CHARACTERS_PER_TOKEN = 4
_DENSE_CHARACTERS_PER_TOKEN = 2  # JSON, and alphabets other than Latin
_TOKENS_PER_CJK_CHARACTER = 1.5
_IMAGE_TOKENS = 2_000
_DOCUMENT_TOKENS = 8_000
_CALL_TOKENS = 20  # the id and framing of a tool call or its result

# Hangul, kana, Han and their punctuation; and all beyond the basic plane, which takes in emoji.
_CJK = re.compile("[\u1100-\u11ff\u2e80-\ua4cf\uac00-\ud7ff\uf900-\ufaff\uff00-\uffef\U00010000-\U0010ffff]+")
_JSON_OPENING = re.compile(r"""\s*(\{\s*"|\[\s*(["{\[]|-?[\d.]+\s*,))""")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot", "image_generation_call")
_DOCUMENTS = ("document", "file", "input_file", "input_audio")
_CALL_IDS = ("tool_use_id", "tool_call_id", "call_id")
_UNRENDERED = {"role", "type", "id", "status", "signature", "cache_control", "prompt_cache_breakpoint", *_CALL_IDS}


def estimate_tokens(value: Any) -> int:
    """Of a text, a block, a message, a list of them, or a whole request's keyword arguments.

    Estimates add up: a list's is the sum of its parts', however they are split into messages.
    """
    if not isinstance(value, Mapping) or "role" in value or "type" in value:
        return _tokens(as_sent(value))
    prompt = [value.get(name) for name in ("system", "instructions", "messages", "input")]
    return _tokens(as_sent(prompt)) + sum(map(_json_tokens, as_sent(list(value.get("tools") or ()))))


def _tokens(value: Any) -> int:
    if isinstance(value, str):
        return _text_tokens(value)
    if isinstance(value, list):
        return sum(map(_tokens, value))
    if not isinstance(value, dict):
        return 0
    kind = value.get("type")
    if kind in _IMAGES:
        return _IMAGE_TOKENS
    if kind in _DOCUMENTS and (value.get("source") or {}).get("type") not in ("text", "content"):
        return _DOCUMENT_TOKENS
    if str(kind).endswith("tool_use"):
        return _CALL_TOKENS + _tokens(value.get("name")) + _json_tokens(value.get("input"))
    framing = _CALL_TOKENS if kind == "function" or any(name in value for name in _CALL_IDS) else 0
    return framing + sum(_tokens(part) for name, part in value.items() if name not in _UNRENDERED)


def _json_tokens(value: Any) -> int:
    return _text_tokens(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def _text_tokens(text: str) -> int:
    ascii_count, other_count, cjk_count = len(text), 0, 0
    if not text.isascii():
        ascii_count = len(text.encode("ascii", errors="ignore"))
        cjk_count = sum(map(len, _CJK.findall(text)))
        other_count = len(text) - ascii_count - cjk_count
    # By its opening alone, so that JSON Lines and JSON that was cut short count too.
    is_json = _JSON_OPENING.match(text)
    return math.ceil(
        ascii_count / (_DENSE_CHARACTERS_PER_TOKEN if is_json else _CHARACTERS_PER_TOKEN)
        + other_count / _DENSE_CHARACTERS_PER_TOKEN
        + cjk_count * _TOKENS_PER_CJK_CHARACTER
    )
