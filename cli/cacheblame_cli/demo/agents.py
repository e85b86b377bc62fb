"""The simulated shop's agents: each function plays one conversation, and gives the calls that it made."""

from datetime import UTC, datetime
from random import Random
from typing import Literal, NamedTuple

from cacheblame.budget.saving import saved_note
from cacheblame_cli.demo import shop
from cacheblame_cli.demo.conversation import OpenAIChat, SimulatedCall, SimulatedChat
from cacheblame_cli.demo.releases import ShopRelease, release_at
from cacheblame_cli.demo.rendering import Json

Scenario = Literal["late_tool", "long_log", "parallel_logs", "no_match", "saved_output", "trimmed_result", "marathon"]

_FIVE_MINUTES = {"cache_control": {"type": "ephemeral"}}
_ONE_HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_READING_TOOLS = ("read_file", "search_code", "list_files", "git_history")
_CODING_TOOLS = (
    *_READING_TOOLS,
    "edit_file",
    "run_tests",
    "read_logs",
    "feature_flag",
    "delegate",
    "open_pull_request",
)
_BRANDS = ("outdoor", "outdoor", "kitchen", "garden", "kids")
_SUPPORT_TOOLS = ("find_order", "track_parcel", "search_help", "create_return", "refund", "hand_over")


class ConversationStart(NamedTuple):
    random: Random
    time_seconds: float
    environment: str
    demo_end_seconds: float

    @property
    def release(self) -> ShopRelease:
        return self.release_at(self.time_seconds)

    def release_at(self, time_seconds: float) -> ShopRelease:
        return release_at(self.demo_end_seconds - time_seconds, self.environment)

    def tags(self, source: str, prefix: str) -> dict[str, str]:
        name = f"{prefix}-{self.random.getrandbits(32):08x}"
        return {"environment": self.environment, "release": self.release.name, "source": source, "conversation": name}


def coding_session(start: ConversationStart, scenario: Scenario | None = None) -> list[SimulatedCall]:
    """An engineer works with the assistant. After each tool call a side request writes a note for the status line."""
    random, release = start.random, start.release
    system = [_text(shop.prompt("handbook")), _text(shop.prompt("assistant", note_rule=release.note_rule)) | _ONE_HOUR]
    settings = _settings("claude-opus-4-5", system, _CODING_TOOLS) | _ONE_HOUR | {"output_config": {"effort": "high"}}
    session = SimulatedChat(random, start.time_seconds, start.tags("code-assistant", "session"), settings)
    session.user_says(
        f"{random.choice(shop.TASKS).format(random.choice(shop.SERVICES))}\n\n{session.sample_text(10_000, 14_000)}"
    )
    subagents: list[SimulatedCall] = []
    steps = random.randint(18, 19)
    for step in range(1, steps + 1):
        # A release reaches a running session unless it would change that session's system prompt.
        if (latest := start.release_at(session.now_seconds)).note_rule == release.note_rule:
            release, session.tags = latest, session.tags | {"release": latest.name}
        if scenario and step == 11:
            _run_scenario(scenario, session)
        elif step % 3 == 0 or step == steps:
            session.model_says(
                f"Step {step} is done: I changed services/{random.choice(shop.SERVICES)}, and its tests pass."
            )
            session.wait(2_400, 3_400)
            session.user_says(f"Good. Now do the same for the {random.choice(shop.SERVICES)} service.")
            continue
        elif step == 5 and random.random() < 0.4:
            session.call_tool("delegate", session.sample_text(800, 1_500))
            subagents += _subagent(session)
            continue
        else:
            session.call_tool(
                random.choice((*_READING_TOOLS, "run_tests", "read_logs")), session.sample_text(1_000, 4_500)
            )
        effort = {"output_config": {"effort": release.note_effort}}
        session.side_request("progress-note", "Write a progress note.", "Reading the failing code.", effort)
        session.wait(400, 1_200)
    return session.calls + subagents


def _run_scenario(scenario: Scenario, session: SimulatedChat) -> None:
    match scenario:
        case "late_tool":
            tools = session.settings["tools"] + shop.anthropic_tools("query_warehouse")
            session.settings = session.settings | {"tools": tools}
            session.call_tool("query_warehouse", session.sample_text(2_000, 6_000))
        case "long_log":
            session.call_tool("read_logs", session.sample_text(52_000, 90_000))
        case "parallel_logs":
            session.call_tool("read_logs", *(session.sample_text(41_000, 48_000) for _ in range(5)))
        case "no_match":
            session.call_tool("search_code", "")
        case "saved_output":
            session.call_tool(
                "run_tests", saved_note(session.sample_text(60_000, 140_000), "/srv/assistant/results/tests.txt")
            )
        case "trimmed_result":
            [result] = session.messages[2]["content"]
            session.messages[2] = {"role": "user", "content": [result | {"content": result["content"][:200]}]}
            session.call_tool("read_file", session.sample_text(2_000, 6_000))
        case "marathon":
            for _ in range(17):
                session.call_tool("read_file", session.sample_text(39_000, 41_000))
                session.wait(20, 200)
            session.messages = []
            session.user_says(f"The conversation so far, in short:\n{session.sample_text(5_000, 6_000)}")
            session.call_tool("read_file", session.sample_text(2_000, 6_000))
            session.calls[-1] = session.calls[-1]._replace(compacted=True)


def _subagent(parent: SimulatedChat) -> list[SimulatedCall]:
    """An explorer, or a test runner that is sent the whole handbook although it does not need it."""
    random = parent.random
    tools: tuple[str, ...]
    if random.random() < 0.5:
        source, model, rules, tools = "explorer", "claude-haiku-5-5", shop.prompt("explorer"), _READING_TOOLS
    else:
        rules = shop.prompt("handbook") + shop.prompt("test_runner")
        source, model, tools = "test-runner", "claude-sonnet-4-6", ("run_tests", "read_file")
    tags = parent.tags | {"source": source, "agent": f"{source}-{random.getrandbits(16):04x}"}
    agent = SimulatedChat(random, parent.now_seconds, tags, _settings(model, [_text(rules)], tools) | _FIVE_MINUTES)
    agent.user_says(f"Look into the {random.choice(shop.SERVICES)} service.\n{agent.sample_text(200, 400)}")
    for _ in range(random.randint(3, 5)):
        agent.call_tool(random.choice(tools), agent.sample_text(800, 3_000))
    agent.model_says(agent.sample_text(400, 800))
    parent.now_seconds = agent.now_seconds
    return agent.calls


def support_chat(start: ConversationStart, slow_customer: bool = False) -> list[SimulatedCall]:
    """A slow customer answers after the five-minute cache has lapsed."""
    random = start.random
    chat = SimulatedChat(random, start.time_seconds, start.tags("support-chat", "ticket"), {})
    chat.tags["brand"] = _BRANDS[int(start.time_seconds // 60) % len(_BRANDS)]  # a custom tag, to split the cost by

    def prepare() -> None:
        clock = f"The time is {datetime.fromtimestamp(chat.now_seconds, UTC):%Y-%m-%d %H:%M:%S} UTC.\n"
        system = [_text(shop.prompt("support", clock=clock if start.release.clock else "")) | _FIVE_MINUTES]
        chat.settings = _settings("claude-sonnet-4-6", system, _SUPPORT_TOOLS) | _FIVE_MINUTES

    for turn, tool in enumerate(("find_order", "track_parcel", "search_help")):
        chat.user_says(f"{random.choice(shop.QUESTIONS)} The order is {random.randrange(10**7, 10**8)}.")
        prepare()
        chat.call_tool(tool, chat.sample_text(600, 2_400))
        prepare()
        chat.model_says(f"Thank you. I have found it, under reference {random.randrange(10**5, 10**6)}.")
        chat.wait(*((400, 1_500) if slow_customer and turn == 1 else (20, 200)))
    return chat.calls


def pull_request_review(start: ConversationStart) -> list[SimulatedCall]:
    random = start.random
    settings = {"model": "gpt-5.4", "reasoning_effort": "medium", "tools": shop.openai_tools(*_READING_TOOLS)}
    review = OpenAIChat(random, start.time_seconds, start.tags("pr-review", "pull"), settings)
    review.messages.append({"role": "developer", "content": shop.prompt("reviewer") + shop.prompt("handbook")})
    review.user_says(
        f"Review this change to the {random.choice(shop.SERVICES)} service.\n{review.sample_text(2_000, 6_000)}"
    )
    for _ in range(random.randint(6, 9)):
        review.call_tool(random.choice(_READING_TOOLS), review.sample_text(800, 3_500))
    review.model_says("One comment: the retry in the consumer has no upper bound.")
    return review.calls


def _settings(model: str, system: list[Json], tools: tuple[str, ...]) -> Json:
    return {"model": model, "max_tokens": 16_000, "system": system, "tools": shop.anthropic_tools(*tools)}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
