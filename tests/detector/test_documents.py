"""A large document that repeats while something small ahead of it changes."""

import pytest
from msgspec.structs import replace

from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.support.scenes import MARKER, Scene, as_chat, text


def pdf(title):
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x" * 20_000}
    return {"type": "document", "source": source, "title": title, "cache_control": MARKER}


def one_shot(scene, *blocks, system="Answer from the document.", tools=(), **settings):
    content = [*blocks, text(scene.prose(200))]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 100, "system": system, "tools": list(tools)}
    return scene.post(request | settings | {"messages": [{"role": "user", "content": content}]})


def places(scene, content="none"):
    return [(finding.request_id, finding.cause, finding.place) for finding in scene.report(content).findings]


def test_a_document_that_moves_into_each_new_question():
    scene = Scene()
    agent, document = scene.agent(), scene.prose(60_000)

    def attach(request):
        block = request["messages"][-1]["content"][0]
        block["text"] = f"<context>\n{document}\n</context>\n{block['text']}"
        as_chat(request)

    ids = []
    for _ in range(4):
        ids.append(agent.send(attach, chat=True))
        agent.chat(100)
    assert places(scene) == [(id, "messages_changed", "moved") for id in ids[1:]]
    assert all(finding.lost_tokens > 12_000 for finding in scene.report().findings)


@pytest.mark.parametrize("continued", [False, True], ids=["one-shot", "conversation"])
def test_a_file_under_a_new_name_each_time_has_the_field_named(continued):
    scene = Scene()
    agent, ids = scene.agent(), []
    agent.tools, agent.system = [], "Be brief."
    for number in range(3):
        if continued:
            agent.messages[0]["content"] = [pdf(f"upload-{number}"), text("What is this?")]
            ids.append(agent.send())
            agent.chat(100)
        else:
            ids.append(one_shot(scene, pdf(f"upload-{number}")))

    def findings(content):
        """The simulated provider bills any file as one page, so twelve more are added."""
        usages = ((each, each.usage) for each in scene.snapshots(content))
        longer = [
            replace(each, usage=replace(u, cache_write_tokens=u.cache_write_tokens + 18_000)) for each, u in usages
        ]
        return analyze(longer, Detector()).findings

    assert [(each.request_id, each.location) for each in findings("none")] == [
        (id, "messages[0].content[0] document: title") for id in ids[1:]
    ]
    assert "+title: upload-1" in findings("all")[0].diff


@pytest.mark.parametrize("cause", ["tools_changed", "system_changed", "messages_changed"])
def test_something_small_that_differs_ahead_of_a_shared_document(cause):
    scene = Scene()
    document, ids = text(scene.prose(40_000)) | {"cache_control": MARKER}, []
    for number in range(3):
        options = {
            "tools_changed": {"tools": [scene.tool(f"extract_{number}")]},
            "system_changed": {"system": scene.prose(600)},
        }.get(cause, {})
        ahead = [text(f"Request {number}")] * (cause == "messages_changed")
        ids.append(one_shot(scene, *ahead, document, **options))
    assert places(scene) == [(id, cause, "ahead of a document") for id in ids[1:]]


@pytest.mark.parametrize("cause", ["tools_changed", "settings_changed"])
@pytest.mark.parametrize("in_system", [False, True], ids=["message", "system prompt"])
def test_a_new_tool_or_schema_for_each_question_about_a_document(cause, in_system):
    scene = Scene()
    document, ids = text(scene.prose(40_000)) | {"cache_control": MARKER}, []
    for number in range(4):
        schema = {"format": {"type": "json_schema", "schema": {"title": f"Answer{number}"}}}
        options = (
            {"tools": [scene.tool(f"extract_{number}")]} if cause == "tools_changed" else {"output_config": schema}
        )
        ids.append(one_shot(scene, system=[document], **options) if in_system else one_shot(scene, document, **options))
    # Two agents may share a system prompt, so there it takes a third version.
    assert places(scene) == [(id, cause, "ahead of a document") for id in ids[1 + in_system :]]


def test_an_image_whose_address_is_signed_anew_each_time_has_the_field_named():
    def sign(request):
        source = {"type": "url", "url": f"https://files.example/cat.png?signature=secret{len(scene.exchanges)}"}
        request["messages"][0]["content"].insert(0, {"type": "image", "source": source})

    scene = Scene()
    scene.agent().run(3, sign)
    findings = scene.report().findings
    assert {finding.location for finding in findings} == {"messages[0].content[0] image: url"}
    assert not any("secret" in finding.diff for finding in findings)


def test_a_transcript_that_grows_inside_one_marked_block():
    scene = Scene()
    transcript, ids = scene.prose(30_000), []
    for _ in range(3):
        transcript += scene.prose(3_000)
        ids.append(one_shot(scene, text(transcript) | {"cache_control": MARKER}))
    assert places(scene) == [(id, "marker_misplaced", "one block") for id in ids[1:]]


def test_agents_with_long_prompts_of_their_own_may_read_the_same_document():
    scene = Scene()
    document = text(scene.prose(40_000)) | {"cache_control": MARKER}
    for _ in range(3):
        one_shot(scene, document, system=scene.prose(8_000))
    assert places(scene) == []


def test_different_files_of_the_same_name_are_no_repeat():
    scene = Scene()
    for number in range(3):
        file = pdf("report")
        file["source"]["data"] += f"{number:04}"
        one_shot(scene, file)
    assert places(scene) == []


def test_a_second_turn_finds_its_renamed_file_among_other_untagged_traffic():
    scene = Scene()
    agent = scene.agent()
    agent.tools, agent.system, document = [], "", scene.prose(40_000)
    for number in range(2):
        agent.messages[0]["content"] = [text(f"upload-{number}"), text(document)]
        last = agent.send(lambda request: request.pop("system"))
        agent.chat(100)
        for _ in range(5):
            scene.agent().send(after=1)
    assert places(scene) == [(last, "messages_changed", "text")]
