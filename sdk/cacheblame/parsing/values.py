"""Lenient access to JSON from other programs: a value of the wrong type counts as absent."""

import re
from typing import Any

import msgspec

from cacheblame.model.snapshot import MAX_COST_USD
from cacheblame.model.vocabulary import LONGEST_LABEL as LONGEST_LABEL
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.json_limits import TOO_DEEP, nested_too_deeply
from cacheblame.parsing.jsontext import parse

Json = dict[str, Any]

MAX_TAGS = 32
_NUMBER = re.compile(r"[0-9]{1,10}(?:\.[0-9]{1,20})?")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def label(value: object) -> str:
    """The value as a `Label`: cut to length, and without the characters that a database refuses."""
    name = value[:LONGEST_LABEL] if isinstance(value, str) else ""
    return name if name.isprintable() else _UNSTORABLE.sub("\ufffd", name)


def count(value: object) -> int | None:
    """A number that fits a `Count`. It also reads 5.0 and "5", which is how some programs save whole numbers."""
    if type(value) is int:
        return value if 0 <= value < 2**31 else None
    if type(value) is float:
        return int(value) if 0 <= value < 2**31 else None
    return count(float(value)) if type(value) is str and _NUMBER.fullmatch(value) else None


def cost(value: object) -> float | None:
    """Dollars for one call, from a number or its text."""
    if type(value) is str and _NUMBER.fullmatch(value):
        value = float(value)
    return float(value) if (type(value) is int or type(value) is float) and 0 <= value <= MAX_COST_USD else None


def first_count(*values: object) -> int | None:
    return next((number for value in values if (number := count(value)) is not None), None)


def dig(value: object, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def without(members: Json, *names: str) -> Json:
    """Drops the named members, and those that are null, false or empty: clients differ in whether they send them."""
    return {
        name: value for name, value in members.items() if name not in names and (value or type(value) in (int, float))
    }


def in_name_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: in_name_order(value[name]) for name in sorted(value)}
    return [in_name_order(member) for member in value] if isinstance(value, list) else value


def indented(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def parse_field(data: bytes | msgspec.Raw, field: str) -> Any:
    """Parses JSON, and refuses what is too deep to walk by recursion. Errors name `field`."""
    try:
        value = parse(data)
    except msgspec.DecodeError as error:
        raise UnreadableError.of(error, field) from None
    if nested_too_deeply(bytes(data)):
        raise UnreadableError(field, TOO_DEEP)
    return value
