"""What a file is for, judging by its path. Only some files can have built a prompt that was sent."""

import re
from typing import Literal

Role = Literal["source", "example", "unused", "test", "document", "recording", "dependency"]

# How likely a match in such a file is to be the real thing.
WEIGHTS: dict[Role, float] = {
    "source": 1,
    "example": 0.6,
    "unused": 0.45,
    "test": 0.25,
    "document": 0.2,
    "dependency": 0.2,
    "recording": 0.1,
}
RUN_BY_APPLICATIONS: tuple[Role, ...] = ("source", "example", "unused")

_CODE = re.compile(r"\.(pyi?|[cm]?[jt]sx?|go|rb|rs|java|kt|cs|php|swift|scala|exs?|sh|vue|svelte)$")
# The first pattern that is found in a path, in lower case, decides.
_PATTERNS: tuple[tuple[Role, str], ...] = (
    ("dependency", r"(^|/)_?(vendor(ed|s)?|third[_-]?party|extern(al)?|node_modules|(site|dist)-packages)/"),
    ("recording", r"(^|/)(cassettes|captures|recordings|__snapshots__|snapshots|logs?|traces)/.*(?<!\.py)(?<!\.ts)$"),
    ("recording", r"\.(jsonl|ndjson|har|log|snap|ambr|diff|patch|csv|map|min\.js)$|^(dist|build|out|\.next)/"),
    ("test", r"(^|/)(tests?|__tests__|specs?|e2e|evals?|fixtures|testdata|__mocks__)/"),
    ("test", r"(^|/)(test_[^/]*|conftest\.py|tests\.py)$|[._](test|spec)\.\w+$"),
    ("document", r"(^|/)(readme|changelog|changes|history|contributing|notes|todo)(\.(mdx?|rst|txt))?$"),
    ("document", r"(^|/)(docs?|documentation|wiki|blog)/|\.(rst|adoc|mdx)$"),
    ("unused", r"(^|[/_.-])(old|legacy|deprecated|archived?|unused|backup|bak|orig)($|[/_.-])"),
    ("example", r"(^|/)(examples?|samples?|demos?|notebooks|scripts|benchmarks)/|\.ipynb$"),
)
_COMPILED = [(role, re.compile(pattern)) for role, pattern in _PATTERNS]


def role_of(path: str) -> Role:
    lower = path.lower()
    return next((role for role, pattern in _COMPILED if pattern.search(lower)), "source")


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))
