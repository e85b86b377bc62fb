import shop
from pydantic_ai import Agent


def main():
    history = []
    for turn, question in enumerate(shop.QUESTIONS):
        agent = Agent(
            f"anthropic:{shop.CLAUDE}",
            instructions=shop.system_prompt(),
            tools=shop.tools(turn),
            model_settings={"anthropic_cache": True},
        )
        history = agent.run_sync(question, message_history=history).all_messages()


main()
