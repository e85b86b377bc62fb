"""Keeps credentials, e-mail addresses and card numbers out of the text that leaves a process."""

import re
from collections.abc import Iterator

from cacheblame.model.fingerprints import fingerprint
from cacheblame.parsing.personal_data import personal_data

# Every pattern starts with a literal and never backtracks, so masking takes linear time.
_ISSUED = re.compile(
    r"""
      sk[-_](?:(?<![A-Za-z0-9]...)|(?<=\\[nrt]...)|(?=ant-|proj-))[\w-]{16,}+  # not the end of "task-" or "risk_"
    | rk_(?:live|test)_\w{16,}+ | whsec_\w{16,}+
    | A(?:KIA|SIA)[A-Z0-9]{16}\b | ABSK[\w+/=]{32,}+ | bedrock-api-key-[\w+/=]{32,}+
    | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+
    | gh[pousr]_[A-Za-z0-9]{20,}+ | github_pat_\w{20,}+ | glpat-[\w-]{16,}+
    | x(?:ox[a-z]|app)-[\w-]{10,}+ | hooks\.slack\.com/(?:services|workflows)/[\w/]{16,}+
    | hf_[A-Za-z0-9]{30,}+ | gsk_[A-Za-z0-9]{30,}+ | xai-[A-Za-z0-9]{30,}+ | pplx-[A-Za-z0-9]{30,}+
    | npm_[A-Za-z0-9]{30,}+ | pypi-Ag[\w-]{30,}+ | SG\.[\w-]{16,}+(?:\.[\w-]++)?
    | tvly-[\w-]{24,}+ | lsv2_\w{30,}+ | pcsk_\w{30,}+ | nvapi-[\w-]{30,}+ | r8_[A-Za-z0-9]{30,}+ | dapi[0-9a-f]{32}
    | shp(?:at|ss|ca|pa)_[0-9a-f]{32} | do[por]_v1_[0-9a-f]{64} | sbp_[0-9a-f]{40} | ATATT[\w=-]{40,}+
    | ntn_[A-Za-z0-9]{30,}+ | secret_[A-Za-z0-9]{40,}+ | lin_api_[A-Za-z0-9]{30,}+ | hvs\.[\w-]{24,}+
    | discord(?:app)?\.com/api/webhooks/[\w/-]{30,}+ | :(?<=\d{8}:)AA[\w-]{30,}+  # the last is a Telegram bot's
    | cb_[\w-]{30,}+
    | eyJ[\w-]{12,}+(?:\.[\w-]*+){0,2}  # a JSON web token
    """,
    re.VERBOSE | re.ASCII,
)
_SHORTEST_ISSUED = 15
CREDENTIAL_NAMES = (
    r"key(?:(?<=api.key)|(?<=apikey)|(?<=secret.key)|(?<=secretkey)|(?<=access.key)|(?<=accesskey)"
    r"|(?<=private.key)|(?<=privatekey)|(?<=accountkey)|(?<=subscription-key))",
    *("secret", "token", "pass(?:word|wd|phrase)", "pwd(?<=;pwd)", "credentials?", "authorization", "cookie"),
)
# What may follow such a name. Each has the secret in a group.
_ASSIGNED = (
    r"""(?:\\?["'`*]{0,2}[ \t]{0,8}[:=]>?\**|[ ]is[ :])[ \t]{0,8}+(?:\\?["'`])?+(?:(?:bearer|basic|token)[ ])?+"""
    r"""(?![\[{(<$=]|os\.(?:environ|getenv)|process\.env)(?:(?<=")([^"\n]{4,}+)|([^\s"'`]{4,}+))"""
)
_WITH_DIGIT = r"""(?![\[{$=-])(?=[^\s"'`<|]{0,40}?\d)([^\s"'`<|]{6,}+)"""
_IN_ELEMENT_OR_CELL = r"(?:>[ \t\r\n]{0,80}+|[ ]\|[ ])" + _WITH_DIGIT
_RANDOM_BESIDE = (
    r"""(?:\\?["'`*]{0,2}[ ]?[:=]\**|[ ]is)?[ ]?(?:\\?["'`])?+(?<!\w)"""
    r"(?=[\w+/-]{0,40}?\d[a-z]{1,20}+\d)([\w+/=-]{20,}+)"
)
# For lower-case text; the one group that takes part is the secret. Searched apart, since that is faster.
_INTRODUCED = [
    re.compile(pattern)
    for pattern in (
        *(f"{name}(?:{_ASSIGNED}|{_IN_ELEMENT_OR_CELL})" for name in CREDENTIAL_NAMES),
        *(name + _RANDOM_BESIDE for name in ("key(?:_base)?", "token", "auth")),
        r"_(?:pass|pwd)(?==)" + _ASSIGNED,
        r"--(?:password|token|secret|api-?key)[ ]" + _WITH_DIGIT,
        r"""curl[ ](?:[^\n]{0,200}?[ ])?(?:-u|--user)[ ]["']?[^\s:]{1,100}+:(?![\[{<$])([^\s"']{4,}+)""",
        r"bearer[ ]([\w.~+/=-]{12,}+)",
        r"""://(?!\[masked|git@)([^\s/"]{1,256})@""",
        r"://mcp\.[^\s/]{1,100}+(?:/[\w-]{1,23}+(?=/)){0,6}+/(?=[\w=-]{0,40}?\d)([\w=-]{24,}+)",  # a secret address
        r"""=(?:(?<=[?&]key=)|(?<=[?&]sig=)|(?<=signature=))(?!\[)([^\s&"']{8,}+)""",
    )
]
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[\w\s+/=\\:,]|-(?!-))++)")
# The value of an XML element may stand on a later line than its name.
_SAFE_BREAK = re.compile(r"\n(?<![> \t\n]\n)(?<![>\s]\r\n)")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/]++=+")
_WORD = re.compile(r"[A-Za-z][a-z]{0,14}[.,;:)!?]*")
_PHRASE = re.compile(r"(?:[A-Z]{1,10}|[A-Z]?[a-z]{0,14}(?:[-'/][a-z]{1,14}){0,2})[.,;:)!?*]*|[ -/:-~]*+[^ -~]\D*")


def mask(text: str) -> str:
    """The text with each secret replaced, line for line. Different secrets get different masks."""
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(lambda key: _KEY_LINE.sub(lambda line: mask_of(line[0]), key[0]), text)
    # Most text has no key, which its long words alone show in half the time.
    if _ISSUED.search(" ".join([word for word in text.split() if len(word) >= _SHORTEST_ISSUED])):
        text = _ISSUED.sub(lambda found: mask_of(found[0]), text)
    return mask_personal_data(_with_masks(text, _introduced_secrets(text)))


def mask_personal_data(text: str) -> str:
    """The last step of `mask`, which the hook of version 0.1.0 does not take."""
    return _with_masks(text, personal_data(text))


def safe_break(text: str, start: int) -> int:
    """The next start of a line at which the text can be cut and masked in parts, unless it holds a private key."""
    return found.end() if (found := _SAFE_BREAK.search(text, start)) else len(text)


def _with_masks(text: str, spans: Iterator[tuple[int, int]]) -> str:
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if end > position:
            kept += text[position:start], mask_of(text[start:end])
            position = end
    return "".join([*kept, text[position:]])


def _introduced_secrets(text: str) -> Iterator[tuple[int, int]]:
    # U+0130 is the one letter whose lower case is longer, which would shift the positions.
    lowered = text.replace("\u0130", "I").lower()
    for found in (found for pattern in _INTRODUCED for found in pattern.finditer(lowered)):
        start, end = found.span(found.lastindex or 0)
        lead = lowered[found.start() : start]
        is_password = lead.startswith("pass")
        assigned = lead[-1] != " " or "=" in lead or (is_password and " is" not in lead)
        if assigned or not (_WORD if is_password else _PHRASE).fullmatch(text, start, end):  # "the token is valid"
            yield start, end


def mask_of(secret: str) -> str:
    return f"[masked:{fingerprint(secret) & 0xFFFF:04x}]"
