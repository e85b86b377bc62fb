"""One question to an agent named `support`, in the session `ticket-7`, in the framework that is named."""

import asyncio
import sys

import shop


def langchain():
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    agent = create_agent(f"anthropic:{shop.CLAUDE}", name="support", checkpointer=InMemorySaver())
    asyncio.run(agent.ainvoke({"messages": ["Hi"]}, {"configurable": {"thread_id": "ticket-7"}}))


def openai_agents():
    from agents import Agent, Runner, SQLiteSession

    Runner.run_sync(Agent(name="support"), "Hi", session=SQLiteSession("ticket-7"))


def strands():
    from strands import Agent
    from strands.models.anthropic import AnthropicModel
    from strands.session import FileSessionManager

    sessions = FileSessionManager("ticket-7", storage_dir=sys.argv[2])
    Agent(AnthropicModel(model_id=shop.CLAUDE, max_tokens=99), name="support", session_manager=sessions)("Hi")


def crewai():
    from crewai import Agent, Crew, Task

    agent = Agent(role="support", goal="Help", backstory="Helps", llm=f"anthropic/{shop.CLAUDE}")
    Crew(agents=[agent], tasks=[Task(description="Hi", expected_output="One line", agent=agent)]).kickoff()


def adk():
    from google.adk.agents import Agent
    from google.adk.runners import InMemoryRunner

    runner = InMemoryRunner(Agent(name="support", model="gemini-2.5-flash"))
    asyncio.run(runner.run_debug("Hi", session_id="ticket-7"))


globals()[sys.argv[1].replace("-", "_")]()
