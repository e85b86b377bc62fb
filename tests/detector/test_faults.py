"""Each way of breaking a cache gets its cause, its place and one incident."""

import pytest

from tests.support.scenes import MARKER, Scene, as_chat, image, text, unmark

FAULTS = []


def fault(cause, shows=""):
    """A script gives the ids that must be flagged. `shows` must be in the first one's location, summary or diff."""

    def register(script):
        FAULTS.append(pytest.param(script, cause, shows, id=script.__name__))
        return script

    return register


@fault("system_changed", "+Branch: fix-login")
def system_edited(scene, agent):
    agent.run()
    agent.system += "\nBranch: fix-login"
    return [agent.step()]


@fault("system_changed", "it holds a clock")
def clock_in_system(scene, agent):
    def stamp(request):
        request["system"][0]["text"] = f"It is 09:{len(scene.exchanges):02}:07.\n{agent.system}"

    return agent.run(4, stamp)[1:]


@fault("system_changed", "it holds a date")
def date_rolls_over(scene, agent):
    body = agent.system
    agent.system = f"{body}\nToday is 2027-03-09."
    agent.run()
    agent.system = f"{body}\nToday is 2027-03-10."
    return [agent.step()]


@fault("system_changed", "·¶")
def trailing_space_in_system(scene, agent):
    agent.run()
    agent.system = agent.system.replace("\n", " \n", 1)
    return [agent.step()]


@fault("system_changed", "it holds an id")
def session_id_heads_every_conversation(scene, agent):
    ids = []
    for _ in range(4):
        other = scene.agent(like=agent)
        other.system = f"You serve the session {scene.random.getrandbits(64):x}b1 today.\n{agent.system}"
        ids.append(other.run(1)[0])
    return ids[1:]


@fault("tools_changed", "tools[0] tool_0: description")
def user_name_in_a_tool_of_every_conversation(scene, agent):
    ids = []
    for number in range(4):
        other = scene.agent(like=agent)
        other.tools[0]["description"] += f"\nActs for account {number}."
        ids.append(other.send())
    return ids[2:]  # two versions of a line this deep could be a deployment


@fault("tools_changed", "reordered")
def tools_shuffled(scene, agent):
    return agent.run(4, lambda request: scene.random.shuffle(request["tools"]))[1:]


@fault("tools_changed", "tools[8] late_0: added")
def tools_load_late(scene, agent):
    agent.run()
    ids = []
    for number in range(3):
        agent.tools.append(scene.tool(f"late_{number}"))
        ids.append(agent.step())
    return ids


@fault("tools_changed", "tools[3] tool_3: removed")
def tool_removed(scene, agent):
    agent.run()
    del agent.tools[3]
    return [agent.step()]


@fault("tools_changed", "the same content in another order")
def schema_keys_reordered_in_one_tool_after_another(scene, agent):
    agent.run()
    ids = []
    for tool in agent.tools[2:5]:
        tool["input_schema"]["properties"] = dict(reversed(tool["input_schema"]["properties"].items()))
        ids.append(agent.step())
    return ids


@fault("tools_changed", "tools[1] tool_1: schema")
def schema_edited(scene, agent):
    agent.run()
    agent.tools[1]["input_schema"]["required"] = ["query"]
    return [agent.step()]


@fault("model_changed", "claude-opus-4-1")
def model_switched(scene, agent):
    agent.run()
    agent.settings["model"] = "claude-opus-4-1"
    return [agent.step()]


@fault("scope_changed", "workspace")
def workspace_rotated(scene, agent):
    agent.run()
    agent.tags["environment"] = "other"
    return [agent.step()]


@fault("settings_changed", "effort")
def side_requests_at_low_effort(scene, agent):
    def aside(request):
        request["output_config"] = {"effort": "low"}
        request["messages"] += [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Sum up."}]

    agent.run()
    ids = []
    for _ in range(3):
        ids.append(agent.send(aside))
        agent.step()
    return ids


@fault("settings_changed", "output_format")
def output_schema_added(scene, agent):
    agent.run()
    agent.settings["output_config"] = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    return [agent.step()]


@fault("messages_changed", "messages[2].content[0] tool_result")
def result_trimmed_while_a_harmless_beta_appears(scene, agent):
    agent.run()
    agent.messages[2]["content"][0]["content"] = "[trimmed]"
    return [agent.step(request_headers={"anthropic-beta": "something-2027-01-01"})]


@fault("messages_changed", "tool_result")
def every_result_is_cleared_once_used(scene, agent):
    agent.run(1)
    ids = []
    for _ in range(4):
        agent.messages[-1]["content"][0]["content"] = "[cleared]"
        ids.append(agent.step())
    return ids


@fault("messages_changed", "tool_use")
def tool_input_re_encoded(scene, agent):
    agent.run()
    for message in agent.messages[1::2]:
        message["content"][-1]["input"] = dict(sorted(message["content"][-1]["input"].items()))
    return [agent.step()]


@fault("messages_changed", "tool_use")
def tool_call_ids_renumbered(scene, agent):
    agent.run()
    for number, (call, result) in enumerate(zip(agent.messages[1::2], agent.messages[2::2], strict=True)):
        call["content"][-1]["id"] = result["content"][0]["tool_use_id"] = f"call_{number}"
    return [agent.step()]


@fault("messages_changed", "reordered")
def parallel_results_reordered(scene, agent):
    agent.run(1)
    agent.call(scene.prose(9_000), scene.prose(9_000))
    agent.run(1)
    agent.messages[4]["content"].reverse()
    return [agent.step()]


@fault("messages_changed", "image")
def old_images_dropped(scene, agent):
    agent.messages[0]["content"].append(image(1))
    agent.run()
    agent.messages[0]["content"].pop()
    return [agent.step()]


@fault("messages_changed", "first image")
def first_image_arrives(scene, agent):
    agent.run()
    agent.chat(100)
    agent.messages[-1]["content"].append(image(1))
    return [agent.send()]


@fault("messages_changed", "Earlier turns were dropped")
def sliding_window(scene, agent):
    agent.run(4)
    ids = []
    for _ in range(3):
        del agent.messages[1:3]
        ids.append(agent.step())
    return ids


@fault("messages_changed", "Earlier turns were dropped")
def sliding_window_over_a_chat_with_short_answers(scene, agent):
    for _ in range(5):
        agent.chat(answer="OK.")
        agent.send()
    ids = []
    for _ in range(3):
        del agent.messages[:2]
        agent.chat(answer="OK.")
        ids.append(agent.send())
    return ids


@fault("messages_changed", "Remember")
def reminder_moves_to_the_newest_message(scene, agent):
    def remind(request):
        unmark(request, "messages")
        request["messages"][-1]["content"].append(text("Remember the rules.") | {"cache_control": MARKER})

    agent.messages[0]["content"] = [text(scene.prose(14_000))]
    return agent.run(4, remind)[1:]


@fault("messages_changed", "it holds a clock")
def clock_in_the_first_message(scene, agent):
    def stamp(request):
        request["messages"][0]["content"].insert(0, text(f"Now: 10:{len(scene.exchanges):02}"))

    return agent.run(4, stamp)[2:]


@fault("marker_missing")
def markers_vanish(scene, agent):
    agent.run()
    agent.marker = None
    return [agent.step() for _ in range(3)]


@fault("marker_missing")
def one_shot_requests_are_never_marked(scene, agent):
    others = [scene.agent(like=agent) for _ in range(4)]
    for other in others:
        other.marker = None
    return [other.send() for other in others][1:]


@fault("marker_misplaced", "system[0]")
def the_marker_leaves_the_messages(scene, agent):
    agent.run()
    return [agent.step(lambda request: unmark(request, "messages")) for _ in range(3)]


@fault("marker_misplaced", "system[0]")
def the_only_marker_is_on_the_question(scene, agent):
    return [scene.agent(like=agent).send(lambda request: unmark(request, "system")) for _ in range(4)][1:]


@fault("marker_misplaced", "messages[0].content[0]")
def questions_about_one_document_mark_only_the_question(scene, agent):
    document, ids = text(scene.prose(40_000)), []
    for _ in range(4):
        content = [document, text(scene.prose(100)) | {"cache_control": MARKER}]
        ids.append(scene.post(agent.settings | {"messages": [{"role": "user", "content": content}]}))
    return ids[1:]


@fault("lookback_exceeded")
def many_turns_at_once(scene, agent):
    agent.run()
    for _ in range(11):
        agent.chat(100)
    return [agent.send()]


@fault("below_minimum", "4,096")
def short_prefix_on_haiku(scene, agent):
    agent.tools, agent.system, ids = [], scene.prose(11_000), []
    for _ in range(3):
        other = scene.agent(like=agent)
        other.settings["model"] = "claude-haiku-4-5"
        ids.append(other.send(lambda request: unmark(request, "messages")))
    return ids[1:]


@fault("concurrent")
def parallel_cold_start(scene, agent):
    return [scene.agent(like=agent).send(after=0.05) for _ in range(4)][1:]


@fault("expired", "idle for 7 minutes")
def idle_while_the_system_prompt_also_changes(scene, agent):
    agent.run()
    agent.system += "\nOne more rule."
    return [agent.step(after=420)]


@fault("expired", "lifetime of 1 hour")
def idle_past_the_hour(scene, agent):
    agent.marker = MARKER | {"ttl": "1h"}
    agent.run(after=1_500)
    return [agent.step(after=4_000)]


@fault("compacted")
def history_summarised(scene, agent):
    agent.run(6)
    agent.messages = [{"role": "user", "content": [text(scene.prose(2_000))]}, *agent.messages[-2:]]
    return [agent.step()]


@fault("unexplained", "max_tokens changed from 4096 to 100")
def evicted_as_max_tokens_changes(scene, agent):
    agent.run()
    scene.evict()
    agent.settings["max_tokens"] = 100
    return [agent.step()]


@fault("provider_miss")
def evicted_while_text_after_the_marker_changes(scene, agent):
    def stamp(request):
        request["messages"][-1]["content"].append(text(f"Step {len(scene.exchanges)}"))

    agent.run(3, stamp)
    scene.evict()
    return [agent.step(stamp)]


@fault("system_changed", "One more rule")
def system_edited_after_an_abandoned_stream(scene, agent):
    agent.run()
    agent.step(response=None)
    agent.system += "\nOne more rule."
    return [agent.step()]


@fault("system_changed", "Request 1")
def counter_heads_an_implicit_cache(scene, agent):
    def stamp(request):
        request["system"][0]["text"] = f"Request {len(scene.exchanges)}\n{agent.system}"
        request["tools"] = []
        as_chat(request)

    return agent.run(3, stamp, chat=True)[1:]


@fault("messages_changed", "-At 2: ")
def clock_on_the_newest_question_only(scene, agent):
    def stamp(request):
        block = request["messages"][-1]["content"][0]
        block["text"] = f"At {len(scene.exchanges)}: {block['text']}"

    agent.run(1)
    sent = []
    for _ in range(3):
        agent.chat()
        sent.append(agent.send(stamp))
    return sent[1:]


@fault("messages_changed", "under another call id")
def call_ids_made_up_for_each_request(scene, agent):
    def renumber(request):
        for turn, results in zip(request["messages"][1::2], request["messages"][2::2], strict=True):
            del turn["content"][0]
            turn["content"][0]["id"] = results["content"][0]["tool_use_id"] = f"id_{scene.random.random()}"

    return agent.run(3, renumber)[2:]


@fault("messages_changed", "messages[1].content[0]")
def every_answer_is_rendered_anew(scene, agent):
    agent.send()
    for _ in range(2):
        agent.chat()
        agent.send()
    for message in agent.messages[1::2]:
        message["content"][0]["text"] += " "
    agent.chat()
    return [agent.send()]


@fault("messages_changed", "turns were dropped")
def window_over_one_word_answers(scene, agent):
    for _ in range(200):
        agent.chat(30, answer="OK")
    agent.send()
    del agent.messages[1:5]
    agent.chat(30, answer="OK")
    return [agent.send()]


@fault("compacted")
def compaction_where_all_calls_have_one_id(scene, agent):
    agent.counts_calls = True
    agent.run(6)
    agent.messages[:-2] = [{"role": "user", "content": [text(scene.prose(1_000))]}]
    return [agent.step()]


@fault("system_changed", "system[1]: added")
def system_blocks_pile_up(scene, agent):
    def remember(request):
        request["system"] += [text(f"Memory {number}") for number in range(len(scene.exchanges) - 1)]

    return agent.run(3, remember)[2:]


@fault("system_changed", "客户1")
def name_heads_a_prompt_of_short_lines(scene, agent):
    lines = "\n".join(f"第{number}条：请用中文简短地回答问题。" for number in range(500))  # noqa: RUF001
    others = [scene.agent(like=agent) for _ in range(3)]
    for number, other in enumerate(others):
        other.system = f"客户{number}\n{lines}"
    return [other.send() for other in others][1:]


@fault("tools_changed", "reordered")
def each_process_lists_its_tools_in_another_order(scene, agent):
    agent.send()
    other = scene.agent(like=agent)
    other.tools.reverse()
    return [other.send()]


@fault("system_changed", "One more rule")
def system_edited_while_pings_kept_the_cache_alive(scene, agent):
    agent.run(2)
    ping = agent.fork()
    ping.messages.append({"role": "user", "content": [text("ping")]})
    ping.send(after=200)
    agent.system += "\nOne more rule."
    return [agent.step(after=200)]


@fault("concurrent")
def branches_race_to_write_the_turn_that_they_share(scene, agent):
    agent.run(1)
    agent.call()
    sent = []
    for number in range(3):
        branch = agent.fork()
        branch.messages.append({"role": "user", "content": [text(f"Question {number}")]})
        mark = lambda request: request["messages"][-2]["content"][-1].update(cache_control=MARKER)  # noqa: E731
        sent.append(branch.send(mark, after=0.1 if number else 20))
    return sent[1:]


@fault("provider_miss")
def evicted_while_another_request_is_still_answering(scene, agent):
    agent.run(2, duration_ms=15_000)
    scene.evict()
    return [agent.send(after=10)]


@fault("provider_miss")
def openai_never_hits(scene, agent):
    agent.send(as_chat, chat=True)
    scene.evict()
    return [agent.step(as_chat, chat=True)]


@pytest.mark.parametrize("tags", [{}, {"conversation": "one"}], ids=["untagged", "tagged"])
@pytest.mark.parametrize(("script", "cause", "shows"), FAULTS)
def test_a_fault_is_named_placed_and_grouped_alike_at_every_content_setting(script, cause, shows, tags):
    scene = Scene(seed=len(tags))
    faulty = script(scene, scene.agent(**tags))
    report = scene.report()
    assert [(finding.request_id, finding.cause) for finding in report.findings] == [(id, cause) for id in faulty]
    first = report.findings[0]
    assert shows in f"{first.location}\n{first.summary}\n{first.diff}"
    assert [incident.findings for incident in report.incidents] == [len(faulty)]
    assert verdicts(scene.report("prompts" if tags else "none")) == verdicts(report)


@pytest.mark.parametrize(("head", "causes"), [("It is 09:0{}:00.", ["system_changed"]), ("You are critic {}.", [])])
def test_a_clock_is_predicted_to_break_even_a_short_prompt(head, causes):
    scene = Scene()
    for number in range(2):
        agent = scene.agent()
        agent.tools, agent.system = [], head.format(number)
        agent.send()
    assert [finding.cause for finding in scene.report(predict=True).findings] == causes


def verdicts(report):
    return [(f.request_id, f.baseline_id, f.cause, f.location, f.incident_id, f.lost_tokens) for f in report.findings]
