import shop
from crewai import Agent, Crew, Task
from crewai.tools import tool


def main():
    for turn, question in enumerate(shop.QUESTIONS):
        tools = list(map(tool, shop.tools(turn)))
        agent = Agent(
            role="Support",
            goal="Find orders",
            backstory=shop.system_prompt(),
            tools=tools,
            llm=f"anthropic/{shop.CLAUDE}",
        )
        Crew(agents=[agent], tasks=[Task(description=question, expected_output="One line", agent=agent)]).kickoff()


main()
