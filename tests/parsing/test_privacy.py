import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.model.content import CONTENT_LEVELS
from cacheblame.parsing.masking import mask, safe_break
from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_detector.diff.compare import setting_changes
from tests.support.wire import ANTHROPIC, CHAT, GEMINI, REQUESTS, RESPONSES, read

SECRET = "Zq81xWv7Lm40PtRs92KbYh35NcDf66Gj"
CREDENTIALS = [
    *(
        f"Use {prefix}{SECRET} here"
        for prefix in ("sk-ant-api03-", "sk-proj-", "sk_live_", "ghp_", "AIza", "xoxb-", "cb_", "tvly-", "ntn_")
    ),
    f'{{"note": "line\\nsk-{SECRET}"}}',
    f"eyJhbGciOiJIUzI1NiJ9.e30.{SECRET}",
    f"Authorization: Basic {SECRET}",
    f"curl -H 'X-Other: Bearer {SECRET}'",
    f"İİİ AWS_SECRET_ACCESS_KEY={SECRET}",
    f'"password": "two words {SECRET}"',
    f'{{\\"api_key\\": \\"{SECRET}\\"}}',
    f"The password is {SECRET}.",
    f"**API key:** {SECRET}",
    f"export MAPS_KEY={SECRET}",
    f"Sign in with the API key {SECRET}.",
    f"DB_PASS={SECRET}",
    f"<api_key>{SECRET}</api_key>",
    f"<password>\r\n  {SECRET}\r\n</password>",
    f"<password>\n\t\t{SECRET}\n\t</password>",
    f"<password>\n            {SECRET}\n        </password>",
    f"| Password | {SECRET} |",
    f"mysql --password {SECRET}",
    f"curl -s -u ann:{SECRET} https://a.test",
    f"https://mcp.a.test/api/mcp/s/{SECRET}/sse",
    f"redis://ann:p@{SECRET}@db.test",
    f"postgres://ann:{SECRET}@db.test/orders",
    f"https://a.test/maps?zoom=1&key={SECRET}&b=2",
    f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n{SECRET}==\n-----END RSA PRIVATE KEY-----\nThanks",
]


@pytest.mark.parametrize("text", CREDENTIALS)
def test_a_credential_is_masked_line_for_line_and_another_gets_another_mask(text):
    masked = mask(text)
    assert SECRET[:8] not in masked and SECRET[-8:] not in masked
    assert masked.count("\n") == text.count("\n")
    assert masked != mask(text.replace(SECRET, SECRET[::-1]))
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Run the task-management-checklist-for-admins at https://a.test/a@b?page=2",
        "max_tokens: 100000. The token is valid. The password is required. Keep it secret: always.",
        'api_key=$API_KEY, token: <yours>, "password": {"type": "string"}',
        "The token is case-sensitive. The secret is NEVER shown. **Authorization:** Managers/admins. Token is über.",
        "token: 每个请求都需要它。 Clone ssh://git@a.test/repo. <token>the next word</token> | Password | required |",
        "sort_key=created_at_descending_order, key: customer_id_2024_q3_report, use --token TOKEN, --password <yours>",
        'Install tiktoken>=0.12.0, and pass api_key=os.environ["KEY"]. first_pass: skim',
        "Request 3f2b8c1e-0a4d-4c9b-9f1e-7d2a6b5c4e3f at 2027-01-02T10:00:00Z",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@given(st.lists(st.sampled_from(["\n", " ", "=", ":", '"', "token", "sk-", "://", "@", "bearer ", SECRET, "İ"])))
def test_masking_never_moves_a_line(parts):
    assert mask("".join(parts)).count("\n") == parts.count("\n")


@given(
    st.lists(st.sampled_from([*CREDENTIALS[:-1], "\n", "\r\n", "\t", " ", "<token>", "token:", SECRET, "a@b.test"])),
    st.integers(0, 200),
)
def test_masking_in_parts_gives_the_same_text(parts, start):
    text = "".join(parts)
    cut = safe_break(text, start)
    assert mask(text[:cut]) + mask(text[cut:]) == mask(text)


@pytest.mark.parametrize(
    "unit", ["eyJ-", "token:", "://a", "PRIVATE KEY-----", "sk-", "password ", "SG.a", "bearer ", "curl ", "key-1a"]
)
def test_masking_finishes_on_long_repetitive_text(unit):
    assert mask(unit * 50_000 + "\n;end").endswith("\n;end")


SERVER = {"url": f"https://ann:{SECRET}@mcp.test/sse?k={SECRET}", "name": "orders"}
HEADERS = {"headers": {"X-Team": SECRET}}
LEAKY = {
    ANTHROPIC: {
        "mcp_servers": [SERVER | {"authorization_token": SECRET}],
        "api_key": SECRET,
        "gateway": {"client_secret": SECRET},
        "tools": [{"name": "a", "input_schema": {"properties": {"api_key": {"type": "string", "default": SECRET}}}}],
        "metadata": {"user_id": SECRET},
    },
    RESPONSES: {
        "tools": [
            {"type": "mcp", "server_url": SERVER["url"], "authorization": SECRET, "env": {"PAT": SECRET}} | HEADERS,
            {"type": "shell", "environment": {"network_policy": {"domain_secrets": [{"name": "A", "value": SECRET}]}}},
        ],
        "input": [{"role": "user", "content": "Hi"}, {"type": "additional_tools", "tools": [SERVER | HEADERS]}],
    },
    GEMINI: {"tools": [{"mcpServers": [{"streamableHttpTransport": SERVER | HEADERS}], "search": {"apiKey": SECRET}}]},
}


@pytest.mark.parametrize("url", LEAKY)
def test_no_credential_leaves_even_with_all_text(url):
    headers = dict.fromkeys(("authorization", "x-api-key", "x-goog-api-key", "cookie", "x-custom"), SECRET)
    signed = url.replace("://", f"://ann:{SECRET}@") + f"?key={SECRET}"
    fields = {"request_headers": headers, "response_headers": headers, "dimensions": {"cached_mc": {"token": SECRET}}}
    sent = EnvelopeEncoder("all").pack(read(signed, REQUESTS[url] | LEAKY[url], **fields)).decode()
    assert SECRET not in sent
    assert "mcp.test/sse" in sent


def test_a_rotated_server_credential_is_not_a_changed_tool():
    rotated = msgspec.json.decode(msgspec.json.encode(LEAKY[RESPONSES]).replace(SECRET.encode(), b"other"))
    assert read(RESPONSES, rotated).tools == read(RESPONSES, LEAKY[RESPONSES]).tools


@pytest.mark.parametrize(
    ("content", "visible"),
    [("none", set()), ("prompts", {"brief", "Finds"}), ("all", {"brief", "Finds", "Where", "Monday", "blue", "ann-7"})],
)
def test_each_content_setting_keeps_only_its_own_text(content, visible):
    snapshot = read(RESPONSES, {"arm": "blue", "prompt_cache_key": "ann-7"}, content=content)
    kept = EnvelopeEncoder("all").pack(snapshot).decode() + str(snapshot.texts())
    assert set(re.findall("brief|Finds|Where|Monday|blue|ann-7", kept)) == visible


@pytest.mark.parametrize("url", REQUESTS)
def test_all_but_the_text_is_the_same_at_every_content_setting(url):
    snapshots = [read(url, LEAKY.get(url), content=content) for content in CONTENT_LEVELS]
    assert setting_changes(snapshots[0], snapshots[2]) == setting_changes(snapshots[1], snapshots[2]) == []
    bare = [msgspec.structs.replace(snapshot, digest_texts={}, settings={}) for snapshot in snapshots]
    assert bare[0] == bare[1] == bare[2]


def test_stored_prompt_variables_count_as_message_text():
    snapshot = read(RESPONSES, {"prompt": {"id": "pmpt_1", "variables": {"customer": "Annabel"}}}, content="all")
    assert [b"Annabel" in EnvelopeEncoder(content).pack(snapshot) for content in CONTENT_LEVELS] == [False, False, True]


@pytest.mark.parametrize(
    "personal",
    [
        "ana@example.com",
        "o'brien+tag@mail.example.co.uk",
        "zoë@bücher.example",
        "4242 4242 4242 4242",
        "5555-5555-5555-4444",
        "378282246310005",
        "3782 822463 10005",
        "2223003122003222",
    ],
)
@pytest.mark.parametrize("around", ["{}", "Customer: {}.", "('{}', 123)", '"a\\n {}"'])
def test_addresses_and_card_numbers_are_masked(personal, around):
    assert re.sub(r"\[masked:\w{4}\]", "{}", mask(around.format(personal))) == around


@pytest.mark.parametrize(
    "harmless",
    [
        "git@github.com:a/b.git",
        "react@18.2.0",
        "icon@2x.png",
        "\\n@app.route",
        "@ana.b",
        "4242 4242 4242 4241",
        "1799053200000000002",
        "0.4242424242424242",
        "20270104090000008",
    ],
)
def test_what_only_looks_like_an_address_or_card_number_is_kept(harmless):
    assert mask(harmless) == harmless


def test_no_free_text_is_kept_in_the_settings_at_none_and_a_change_still_shows():
    def located(city, content):
        request = {"web_search_options": {"user_location": {"city": city}}, "reasoning_effort": "low"}
        return read(CHAT, request, content=content, dimensions={"customer": city, "cached_mc": f"Keep {city}"})

    lyon = located("lyon", "none")
    assert b"lyon" not in EnvelopeEncoder("none").pack(lyon)
    assert lyon.settings["effort"] == "low"
    assert len(setting_changes(lyon, located("nice", "none"))) == 3
    assert setting_changes(lyon, located("lyon", "prompts")) == []
