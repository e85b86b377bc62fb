import asyncio

import shop
from agents import Agent, Runner, function_tool


async def main():
    history = []
    for turn, question in enumerate(shop.QUESTIONS):
        agent = Agent(
            name="support", instructions=shop.system_prompt(), tools=list(map(function_tool, shop.tools(turn)))
        )
        result = await Runner.run(agent, [*history, {"role": "user", "content": question}])
        history = result.to_input_list()


asyncio.run(main())
