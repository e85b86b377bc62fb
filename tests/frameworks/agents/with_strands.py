import shop
from strands import Agent, tool
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel


def main():
    model = AnthropicModel(model_id=shop.CLAUDE, max_tokens=1024, cache_config=CacheConfig(strategy="auto"))
    messages = []
    for turn, question in enumerate(shop.QUESTIONS):
        agent = Agent(model, messages, tools=list(map(tool, shop.tools(turn))), system_prompt=shop.system_prompt())
        agent(question)
        messages = agent.messages


main()
