import shop
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware


def main():
    messages = []
    for turn, question in enumerate(shop.QUESTIONS):
        agent = create_agent(
            f"anthropic:{shop.CLAUDE}",
            tools=shop.tools(turn),
            system_prompt=shop.system_prompt(),
            middleware=[AnthropicPromptCachingMiddleware()],
        )
        messages = agent.invoke({"messages": [*messages, {"role": "user", "content": question}]})["messages"]


main()
