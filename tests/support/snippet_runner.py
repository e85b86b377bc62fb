"""Holds conversations in which each model call is made by a snippet. It runs in any framework's environment.

A job is a dict: `name`, `stack`, `api`, `model`, `call` (the snippet that calls), and optionally a `fault` and the
`repair` (a snippet) for it. The jobs of one run have the same stack, API and model. As a script, it takes the stub's
URL and a file with a list of jobs.
"""

import asyncio
import json
import sys
from pathlib import Path

KEY = "dummy"
RULES = "".join(f"Rule {number}: answer the question that was asked, and no other.\n" for number in range(200))
SCHEMA = {"type": "object", "properties": {}}


def find_order() -> str:
    """Finds an order."""


def find_part() -> str:
    """Finds a part."""


def client_for(api, url):
    if api == "anthropic":
        import anthropic

        return anthropic.Anthropic(base_url=url, api_key=KEY)
    if api.startswith("openai"):
        import openai

        return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
    import boto3

    credentials = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", **credentials)


def tool_for(api, name):
    if api == "bedrock-converse":
        return {"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}}
    if api == "openai-chat":
        return {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    if api == "openai-responses":
        return {"type": "function", "name": name, "parameters": SCHEMA}
    return {"name": name, "input_schema": SCHEMA}


def set_up(job, url):
    """The names that the job's snippets expect."""
    stack, api, model = job["stack"], job["api"], job["model"]
    functions = [find_order, find_part]
    if stack.startswith("langchain"):
        names = {"model": _langchain_model(api, model, url), "tools": functions}
        if stack == "langchain-agent":
            from langchain.agents import create_agent

            names["create_agent"] = create_agent
        return names
    if stack == "pydantic-ai":
        return {"model": _pydantic_model(api, model, url), "tools": functions}
    if stack == "strands":
        from strands import tool

        return {"make_model": lambda: _strands_model(api, model, url), "tools": list(map(tool, functions))}
    if stack == "litellm":
        import litellm

        litellm.api_key, litellm.api_base = KEY, url if api == "anthropic" else f"{url}/v1"
        tools = [tool_for("openai-chat", each.__name__) for each in functions]
        return {"litellm": litellm, "model": f"{api.partition('-')[0]}/{model}", "tools": tools}
    client = client_for("bedrock" if stack == "boto3" else api, url)
    return {"client": client, "model": model, "tools": [tool_for(api, each.__name__) for each in functions]}


def _langchain_model(api, model, url):
    if api == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=model, base_url=url, api_key=KEY, max_tokens=100)
    if api == "bedrock-converse":
        from langchain_aws import ChatBedrockConverse

        return ChatBedrockConverse(model=model, client=client_for(api, url), bedrock_client=client_for(api, url))
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key=KEY, use_responses_api=api == "openai-responses")


def _pydantic_model(api, model, url):
    if api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(model, provider=AnthropicProvider(base_url=url, api_key=KEY))
    if api == "bedrock-converse":
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        return BedrockConverseModel(model, provider=BedrockProvider(bedrock_client=client_for(api, url)))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "openai-chat" else OpenAIResponsesModel
    return kind(model, provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))


def _strands_model(api, model, url):
    if api == "anthropic":
        from strands.models.anthropic import AnthropicModel

        return AnthropicModel(client_args={"base_url": url, "api_key": KEY}, model_id=model, max_tokens=100)
    import boto3
    from strands.models import BedrockModel

    session = boto3.Session(aws_access_key_id=KEY, aws_secret_access_key=KEY, region_name="us-east-1")
    return BedrockModel(model_id=model, boto_session=session, endpoint_url=url)


def _make_agent(stack, names):
    if stack == "pydantic-ai":
        from pydantic_ai import Agent

        names["agent"] = Agent(names["model"], instructions=names["system"], tools=names["tools"])
    elif stack == "strands":
        from strands import Agent

        options = {"system_prompt": names["system"], "tools": names["tools"], "messages": [*names["history"]]}
        # Each call has an event loop of its own, in which the connections of an earlier one fail.
        names["agent"] = Agent(names["make_model"](), callback_handler=None, **options)


def converse(job, shared):
    names = shared | {"json": json, "max_tokens": 100, "messages": [], "history": []}
    stack, fault, repair, tools = job["stack"], job.get("fault"), job.get("repair"), names["tools"]

    def say(role, text):
        is_converse = (stack, job["api"]) == ("sdk", "bedrock-converse")
        names["messages"] = [*names["messages"], {"role": role, "content": [{"text": text}] if is_converse else text}]

    for turn in range(3):
        names["varying"], names["question"] = f"It is 10:0{turn}.", f"Question {turn} of {job['name']}?"
        names["document"] = f"The manual of {job['name']}.\n{RULES}"
        clock = names["varying"] if fault == "clock" and not repair else ""
        names["system"] = f"{clock}\nYou are {job['name']}.\n{RULES}"
        names["tools"] = tools[::-1] if fault == "order" and turn % 2 else tools
        if repair:
            exec(repair, names)
        if not (repair and fault == "clock"):
            say("user", names["question"])
        _make_agent(stack, names)
        exec(job["call"], names)
        if stack == "boto3":
            names["response"]["body"].read()
        say("assistant", f"Answer {turn} to {job['name']}.")
        if stack in ("pydantic-ai", "strands") and "document" not in job["call"]:  # those questions stand alone
            names["history"] = names["agent"].messages if stack == "strands" else names["response"].all_messages()


def run(jobs, url):
    loop = asyncio.new_event_loop()  # which `run_sync` keeps using
    asyncio.set_event_loop(loop)
    try:
        shared = set_up(jobs[0], url)
        for job in jobs:
            converse(job, shared)
    finally:
        asyncio.set_event_loop(None)
        loop.close()


if __name__ == "__main__":
    run(json.loads(Path(sys.argv[2]).read_text()), sys.argv[1])
