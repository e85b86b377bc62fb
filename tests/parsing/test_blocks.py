import pytest

from cacheblame.model.chunks import pack_chunks
from cacheblame.model.prompt import EMPTY
from cacheblame.parsing.blocks import is_saved
from tests.support.wire import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    MARK,
    REQUESTS,
    RESPONSES,
    SCHEMA,
    read,
    user,
)

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 5_000}}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1; cch=00ce4;"}


def result(content, **fields):
    return user({"type": "tool_result", "tool_use_id": "c1", "content": content} | fields)


@pytest.mark.parametrize("url", REQUESTS)
def test_every_format_gives_the_same_kinds_roles_and_texts(url):
    snapshot = read(url)
    (tool,), (rules,) = snapshot.tools.all_blocks(), snapshot.system.all_blocks()
    question, call, answer = snapshot.messages.all_blocks()
    assert [(block.kind, block.role, block.name) for block in (tool, rules, question, call, answer)] == [
        ("tool", "", "find_order"),
        ("text", "", ""),
        ("text", "user", ""),
        ("tool_use", "assistant", "find_order"),
        ("tool_result", "user", "find_order"),
    ]
    assert call.call == answer.call != 0
    assert (tool.text_length, answer.text_length, snapshot.max_tokens, snapshot.markers) == (15, 18, 100, ())
    texts = snapshot.texts()
    assert texts[tool.fingerprint].startswith('Finds an order.\n{\n  "name": "find_order",')
    assert (texts[rules.fingerprint], rules.chunks) == ("Be brief.", pack_chunks("Be brief."))
    assert texts[answer.fingerprint] == "Shipped on Monday."
    assert len(list(snapshot.messages.ancestry())) == 3


@pytest.mark.parametrize(
    ("url", "paths"),
    [
        (ANTHROPIC, "tools[0] system messages[0].content messages[1].content[0] messages[2].content[0]"),
        (CHAT, "tools[0] messages[0].content messages[1].content messages[2].tool_calls[0] messages[3]"),
        (RESPONSES, "tools[0] instructions input[0].content[0] input[1] input[2]"),
        (
            CONVERSE,
            "toolConfig.tools[0] system[0] messages[0].content[0] messages[1].content[0] messages[2].content[0]",
        ),
        (
            GEMINI,
            "tools[0].functionDeclarations[0] systemInstruction.parts[0] "
            "contents[0].parts[0] contents[1].parts[0] contents[2].parts[0]",
        ),
        (INTERACTIONS, "tools[0] system_instruction input[0].content[0] input[1] input[2]"),
    ],
)
def test_paths_index_the_request_as_sent(url, paths):
    assert [block.path for node in read(url).sections.values() for block in node.all_blocks()] == paths.split()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"system": "Hi"}, {"system": [{"text": "Hi", "type": "text", "citations": None} | MARK]}),
        ({"system": "Hi"}, {"system": [BILLING, {"type": "text", "text": "Hi"}]}),
        ({"messages": [{"content": "Hi", "role": "user"}]}, user({"type": "text", "text": "Hi"} | MARK)),
        (result("Done"), result([{"type": "text", "text": "Done"} | MARK], is_error=False)),
        (user(IMAGE), user({"source": dict(reversed(IMAGE["source"].items())), "type": "image"} | MARK)),
        (
            {"tools": [{"name": "a", "input_schema": SCHEMA}]},
            {"tools": [{"name": "b", "defer_loading": True}, {"input_schema": SCHEMA, "type": "custom", "name": "a"}]},
        ),
    ],
)
def test_what_the_provider_does_not_see_leaves_fingerprints_alone(one, other):
    assert [node.prefix for node in read(ANTHROPIC, one).sections.values()] == [
        node.prefix for node in read(ANTHROPIC, other).sections.values()
    ]


def call(arguments):
    return user({"type": "tool_use", "id": "c1", "name": "a", "input": arguments})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"system": "Hi"}, {"system": "Hi "}),
        ({"system": "Hi"}, {"system": [{"type": "text", "text": "Hi"}, BILLING]}),
        ({"system": "Hi"}, {"system": [{"type": "text", "text": BILLING["text"] + "\nHi"}]}),
        (call({"a": 1, "b": 2}), call({"b": 2, "a": 1})),
        (call({"cache_control": 1}), call({})),
        (result("Done"), result("Done", is_error=True)),
        (result("Done"), result([{"type": "text", "text": "Done"}, IMAGE])),
        ({"tools": [{"input_schema": SCHEMA}]}, {"tools": [{"input_schema": dict(reversed(SCHEMA.items()))}]}),
        ({"messages": [{"role": "user", "content": "Hi"}]}, {"messages": [{"role": "assistant", "content": "Hi"}]}),
    ],
)
def test_what_the_provider_sees_changes_them(one, other):
    assert [node.prefix for node in read(ANTHROPIC, one).sections.values()] != [
        node.prefix for node in read(ANTHROPIC, other).sections.values()
    ]


def test_the_billing_block_is_prompt_text_to_another_vendors_model():
    assert read(ANTHROPIC, {"model": "qwen3-coder", "system": [BILLING]}).system.count == 1


def test_arguments_sent_as_text_keep_their_spacing():
    spaced, tight = (
        read(RESPONSES, {"input": [{"type": "function_call", "call_id": "c1", "name": "a", "arguments": arguments}]})
        for arguments in ('{"a": 1}', '{"a":1}')
    )
    assert spaced.messages.prefix != tight.messages.prefix
    assert list(tight.messages.texts.values()) == ['{"a":1}']


@pytest.mark.parametrize(
    ("content", "text_length", "media"),
    [
        ("", 0, 0),
        (" \n", 0, 0),
        ([], 0, 0),
        (None, 0, 0),
        ([IMAGE], 0, 1),
        ([{"type": "text", "text": "日本語"}, IMAGE], 3, 1),
    ],
)
def test_a_result_is_measured_in_characters_without_its_images(content, text_length, media):
    (block,) = read(ANTHROPIC, result(content)).messages.blocks
    assert (block.text_length, block.media) == (text_length, media)


def test_a_saved_result_is_known_by_its_note_and_not_by_a_mention_of_one():
    note = "<persisted-output>\nFull output: /tmp/a.txt\n</persisted-output>"
    assert read(ANTHROPIC, result(note)).messages.blocks[0].saved
    assert not is_saved(f"grep found this: {note}")


@pytest.mark.parametrize(
    ("url", "request_"),
    [
        (ANTHROPIC, result([IMAGE])),
        (ANTHROPIC, user({"type": "web_fetch_tool_result", "content": {"content": IMAGE}})),
        (CHAT, user({"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 5_000}})),
        (RESPONSES, {"input": [{"type": "image_generation_call", "result": "QUJD" * 5_000}]}),
        (CONVERSE, user({"document": {"name": "a", "source": {"bytes": "QUJD" * 5_000}}})),
        (GEMINI, {"contents": {"parts": [{"inline_data": {"mime_type": "image/png", "data": "QUJD" * 5_000}}]}}),
    ],
)
def test_a_media_payload_is_neither_text_nor_size(url, request_):
    snapshot = read(url, request_)
    (block,) = snapshot.messages.blocks
    assert (block.media, block.size < 500) == (1, True)
    assert "QUJD" not in str(snapshot.texts())


def test_only_the_leading_system_messages_are_the_system_prompt():
    roles = ["system", "developer", "user", "system"]
    snapshot = read(CHAT, {"messages": [{"role": role, "content": role} for role in roles]})
    assert snapshot.system.count == 2
    assert [block.role for block in snapshot.messages.all_blocks()] == ["user", "system"]


def test_tools_that_open_the_input_are_tools_and_later_ones_are_history():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"name": "a"}, {"name": "b"}]}
    items = [tools, {"role": "user", "content": "Hi"}, {"type": "reasoning", "encrypted_content": "x" * 80}, tools]
    snapshot = read(RESPONSES, {"tools": None, "instructions": None, "input": items})
    assert [block.path for block in snapshot.tools.all_blocks()] == ["input[0].tools[0]", "input[0].tools[1]"]
    assert snapshot.system == EMPTY
    assert [(block.kind, block.role) for block in snapshot.messages.all_blocks()] == [
        ("text", "user"),
        ("thinking", "assistant"),
        ("additional_tools", "system"),
    ]


def test_a_reused_call_id_names_the_latest_call():
    messages = []
    for name in ("first", "second"):
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "call_0", "function": {"name": name}}, {"id": name}]},
            {"role": "tool", "tool_call_id": name, "content": "Done"},
            {"role": "tool", "tool_call_id": "call_0", "content": "Done"},
        ]
    blocks = read(CHAT, {"messages": messages}).messages.all_blocks()
    assert [block.name for block in blocks if block.kind == "tool_result"] == ["", "first", "", "second"]


def test_half_an_emoji_and_a_nul_are_survived():
    snapshot = read(ANTHROPIC, {"system": "cut \ud83d", "tools": [{"name": "a\0b"}]} | result("cut \udc00\0"))
    assert snapshot.tools.blocks[0].name == "a\ufffdb"
    assert {"cut \ufffd", "cut \ufffd\0"} < set(snapshot.texts().values())
