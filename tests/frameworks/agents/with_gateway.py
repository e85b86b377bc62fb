"""A client of LiteLLM's gateway, which is not itself watched."""

import json

import openai
import shop

client, messages = openai.OpenAI(), []
for turn, question in enumerate(shop.QUESTIONS):
    messages.append({"role": "user", "content": question})
    while messages[-1]["role"] != "assistant":
        system = {"role": "system", "content": shop.system_prompt()}
        response = client.chat.completions.create(
            model="support-model", messages=[system, *messages], tools=shop.chat_tools(turn), user="customer-7"
        )
        messages.append((reply := response.choices[0].message).model_dump(exclude_none=True))
        for call in reply.tool_calls or ():
            result = shop.find_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
