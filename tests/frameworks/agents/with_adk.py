import asyncio

import shop
from google.adk.agents import Agent
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types


async def main():
    sessions = InMemorySessionService()
    session = await sessions.create_session(app_name="shop", user_id="customer")
    for turn, question in enumerate(shop.QUESTIONS):
        agent = Agent(
            name="support", model="gemini-2.5-flash", instruction=shop.system_prompt(), tools=shop.tools(turn)
        )
        runner = Runner(agent=agent, app_name="shop", session_service=sessions)
        message = types.Content(role="user", parts=[types.Part(text=question)])
        async for _ in runner.run_async(user_id="customer", session_id=session.id, new_message=message):
            pass


asyncio.run(main())
