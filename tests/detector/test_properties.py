"""Random edits to a conversation, billed by the simulated provider."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scenes import Scene, as_chat, text


def edit_block(agent, random):
    block = random.choice(random.choice(agent.messages[:-2])["content"])
    field = {"text": "text", "tool_result": "content"}.get(block["type"])
    if field:
        block[field] = random.choice([block[field] + " ", block[field][:50], "New. " + block[field]])
    else:
        block["input"]["limit"] += 1
    return "messages_changed"


def drop_turn(agent, random):
    at = random.randrange(1, len(agent.messages) - 3, 2)
    del agent.messages[at : at + 2]
    return "messages_changed"


def insert_turn(agent, random):
    at = random.randrange(1, len(agent.messages) - 3, 2)
    agent.messages[at:at] = [{"role": role, "content": [text("An aside.")]} for role in ("assistant", "user")]
    return "messages_changed"


def edit_system(agent, random):
    at = random.randrange(len(agent.system))
    agent.system = agent.system[:at] + "#" + agent.system[at + random.randrange(500) :]
    return "system_changed"


def move_tool(agent, random):
    agent.tools.insert(0, agent.tools.pop(random.randrange(1, len(agent.tools))))
    return "tools_changed"


@settings(max_examples=60)
@given(
    edit=st.sampled_from([edit_block, drop_turn, insert_turn, edit_system, move_tool]),
    seed=st.integers(0, 10_000),
    chat=st.booleans(),
    content=st.sampled_from(["none", "prompts", "all"]),
)
def test_one_edit_gives_at_most_one_finding_with_its_cause_and_a_diff(edit, seed, chat, content):
    scene = Scene(seed)
    options = {"edit": as_chat if chat else None, "chat": chat}
    agent = scene.agent()
    bystander = scene.agent(like=agent)
    bystander.send(**options)
    previous = agent.run(5, **options)[-1]
    cause = edit(agent, scene.random)
    bystander.step(**options)
    edited = agent.step(**options)
    agent.step(**options)
    calls = {snapshot.id: snapshot.usage for snapshot in scene.snapshots(content)}
    findings = scene.report(content).findings
    if min(calls[previous].prompt_tokens, calls[edited].prompt_tokens) - calls[edited].cache_read_tokens > 2_100:
        assert [(finding.request_id, finding.baseline_id, finding.cause) for finding in findings] == [
            (edited, previous, cause)
        ]
        assert findings[0].diff_parts
    else:
        assert {finding.request_id for finding in findings} <= {edited}
