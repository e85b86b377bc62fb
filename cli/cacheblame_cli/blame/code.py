"""Finds what is not text in a prompt: a tool's definition, a setting, a marker, and the call itself."""

import re
from collections.abc import Iterator, Sequence

from cacheblame_cli.blame.checkout import Candidate, Checkout, File

_SETTING_NAMES = {
    "model": r"\w*model(?:_?(?:id|name)|s)?",
    "effort": r"\w*effort|thinking_?level|reasoning",
    "thinking": r"\w*thinking\w*|budget_?tokens",
    "fast_mode": r"speed|fast_?mode|performanceConfig",
    "cached_mc": r"context_?management",
    "betas": r"\w*betas?|anthropic-beta",
    "output_format": r"(?:output|response|text)_?(?:format|schema|type|config)",
    "endpoint": r"\w*(?:base_?url|endpoint(?:_url)?|api_base)",
    "region": r"\w*region(?:_name)?",
    "upstream": r"provider",
}
_MARKER = (
    r"cache_?(?:control|point|config|breakpoint)|(?:anthropic|bedrock)_cache|PromptCaching|prompt_cache_(?:opt|ret)"
)
_UNORDERED = (
    r"\b(?:frozenset|set|Set|shuffle|sample|listdir|iterdir|glob|scandir|readdirSync|as_completed)\b[(<]"
    r"|\{ *[*\w.]+(?:, *[*\w.\"]+)+ *\}|\{[^{}:\n]+ for \w+ in |\bsort(?:ed)?\(.*(?:usage|score|count|recent|random)"
)
# For a cause and place, the code that usually lies behind it, and what to say of that code.
PATTERNS: dict[tuple[str, str], tuple[str, str]] = {
    ("marker_misplaced", ""): (_MARKER, "places a cache marker"),
    ("marker_ignored", ""): (_MARKER, "places the cache marker"),
    ("lookback_exceeded", ""): (_MARKER, "places a cache marker"),
    ("expired", ""): (_MARKER, "sets the cache's lifetime"),
    ("settings_changed", "cache_control"): (_MARKER, "sets the cache's lifetime"),
    ("tools_changed", "order"): (rf"(?i:tool).*(?:{_UNORDERED})|(?:{_UNORDERED}).*(?i:tool)", "orders the tools"),
    ("concurrent", ""): (r"gather\(|TaskGroup\(|ThreadPool|\.a?batch\(|Promise\.all", "starts calls in parallel"),
    ("messages_changed", "window"): (
        r"(?i:messages|history|turns)\w*(?:\[-[\w *]+:\]|\.slice\(-|\.pop\([01]\)|\.popleft\(|\.shift\()"
        r"|trim_messages\(|deque\(.*maxlen|SlidingWindow",
        "drops old turns",
    ),
}
_CALL = re.compile(
    r"\.(?:messages\.(?:create|stream|parse|tool_runner)|completions\.(?:create|parse)|responses\.(?:create|stream|parse)"
    r"|converse(?:_stream)?|invoke_model\w*|generate_content\w*|a?completion|a?invoke|run_sync)\(|\b(?:generate|stream)(?:Text|Object)\("
)
_VARIES = re.compile(r"\bif\b|\?|\bor\b|\|\||\b(?:choice|uuid\d?|randomUUID|now|time)\(|\bf[\"']")
_DECLARATION = re.compile(
    r"^\s*(async )?(def|function) |^\s*\w+\??: (str|string|int|bool|dict|Optional|Literal)\b[^=]*$"
)
_CONFIGURATION = re.compile(r"\.(ya?ml|json5?|toml|ini|cfg|properties|prompty?)$|^\.env")
_MAX_CALL_LINES = 40


def tool_definitions(checkout: Checkout, name: str) -> list[Candidate]:
    """A schema that names the tool counts for more than a function, which may be only its handler."""
    word = re.escape(name)
    named = re.compile(rf"""\bname["']?\s*[:=]\s*["'`]?{word}(?![\w-])|(?i:tool)\(\s*["'`]{word}["'`]""")
    function = re.compile(rf"\b(?:def|function|class) {word}\b|\b{word}[\"']?\s*[:=]\s*\w*(?i:tool)\(")
    quoted = re.compile(rf"""["'`]{word}["'`]""")
    found = []
    for file in checkout.containing(name):
        for pattern, with_schema, without in ((named, 1, 0.6), (function, 0.9, 0.7), (quoted, 0.55, 0.18)):
            for line, _ in file.matching_lines(pattern):
                around = "\n".join(file.lines[max(line - 4, 0) : line + 5])
                is_tool = re.search(r"description|schema|parameters|@[\w.]*tool|[tT]ool\(", around)
                found.append(Candidate(file, line, with_schema if is_tool else without, f"defines the tool {name}"))
    return found or list(_generated_names(checkout, name))


def _generated_names(checkout: Checkout, name: str) -> Iterator[Candidate]:
    """For a name such as `search_acme`, a template such as `f"search_{tenant}"`."""
    for prefix in (name[: cut.end()] for cut in re.finditer(r"(?<=\w{3})[_-]+", name)):
        template = re.compile(rf"""["'`]{re.escape(prefix)}(?:\$?\{{|%s|["']\s*\+)""")
        for file in checkout.containing(prefix):
            for line, text in file.matching_lines(template):
                if re.search(r"(?i)name|tool", text):
                    yield Candidate(file, line, 0.7, f"makes the name of the tool {name}")


def setting_lines(checkout: Checkout, name: str, old: set[str], new: set[str]) -> Iterator[tuple[Candidate, bool]]:
    """The lines that set a setting, each with whether it holds one of the values that the setting had."""
    names = _SETTING_NAMES.get(name) or r"\w*" + re.escape(name).replace("_", "_?")
    pattern = re.compile(rf"""\b(?:{names})["']?\]?\s*(?::[\w\[\] |]+)?(?:=(?!=)|:)[ \t]*\S""", re.IGNORECASE)
    for file in checkout.files.values():
        if not (file.is_code or _CONFIGURATION.search(file.name)) or not _mentions(file, names):
            continue
        for line, text in file.matching_lines(pattern):
            words = set(re.findall(r"[\w.-]+", re.split(r"\s(?:#|//)", text.lower())[0]))
            has_new, has_old = (any(_is_among(value, words) for value in each) for each in (new, old))
            score = (
                0.3
                * (2.2 if has_new else 1)
                * (1.2 if has_old and has_new else 1)
                * (1.4 if _VARIES.search(text) else 1)
            )
            score *= 0.6 if _DECLARATION.search(text) else 1
            yield Candidate(file, line, score, f"sets {name}"), has_new or has_old


def _mentions(file: File, names: str) -> bool:
    """A quick test for the plain words in a pattern. The pattern itself is slow, since it starts anywhere."""
    lower = file.text.lower()
    return any(word in lower for word in re.findall(r"[a-z]{4,}", names.replace(r"\w", "").lower()) or [""])


def _is_among(value: str, words: set[str]) -> bool:
    """A provider answers with the dated name of the model that was asked for."""
    return value.lower() in words or re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d)$", "", value.lower()) in words


def pattern_lines(files: Sequence[File], pattern: str, reason: str) -> Iterator[Candidate]:
    compiled = re.compile(pattern, re.IGNORECASE if pattern == _MARKER else 0)
    for file in files:
        for line, text in file.matching_lines(compiled):
            if not re.match(r"\s*(from|import|def|function|async def) ", text):
                yield Candidate(file, line, 0.8, reason)


def model_calls(file: File) -> list[int]:
    """The lines that call an SDK, for requests that came without frames."""
    return [line for line, _ in file.matching_lines(_CALL)] if file.is_code else []


def statement_at(file: File, line: int) -> range:
    """The lines of the call that starts at a line, until its brackets close."""
    depth = 0
    for end, text in enumerate(file.lines[line - 1 : line - 1 + _MAX_CALL_LINES], line):
        depth += sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
        if depth <= 0:
            return range(line, end + 1)
    return range(line, line + 1)
