import asyncio
import json

import litellm
import shop


async def answer(messages, turn):
    while True:
        response = await litellm.acompletion(
            model=f"anthropic/{shop.CLAUDE}",
            messages=[{"role": "system", "content": shop.system_prompt()}, *messages],
            tools=shop.chat_tools(turn),
            cache_control_injection_points=[{"location": "message", "index": -1}],
        )
        messages.append(reply := response.choices[0].message.model_dump())
        if not reply["tool_calls"]:
            return
        for call in reply["tool_calls"]:
            result = shop.find_order(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def main():
    messages = []
    for turn, question in enumerate(shop.QUESTIONS):
        messages.append({"role": "user", "content": question})
        await answer(messages, turn)


asyncio.run(main())
