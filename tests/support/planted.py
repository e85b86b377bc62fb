"""Repositories with a planted fault among decoys, and captures of the requests that their code would send."""

import json
import textwrap
from datetime import timedelta

from cacheblame_cli.demo.cache import PromptCache
from tests.support.agent_logs import START
from tests.support.captures import run, save

PLANT = "«"  # marks the line to blame in a file's text
INTRO = "You are the support assistant of a bicycle shop."
CLOSING = "Answer in the language of the customer."
RULES = "".join(f"Policy {number}: refunds of class {number} need a receipt.\n" for number in range(260))
CALLER = """
    import anthropic
    from shop import prompts

    client = anthropic.Anthropic()


    def answer(messages, tools):
        return client.messages.create(
            model="claude-sonnet-4-6",
            max_tokens=500,
            system=prompts.build(),
            tools=tools,
            messages=messages,
        )
"""
CALL_SITE = {"frames": [{"path": "shop/agent.py", "line": 8, "function": "answer"}], "libraries": ["anthropic"]}


def prompt_with(line):
    return f"{INTRO}\n{line}\n{CLOSING}\n{RULES}"


def tool(name, description="Looks something up."):
    return {"name": name, "description": description, "input_schema": {"type": "object", "properties": {}}}


def rows_of(changes, *, marked=True, **fields):
    """One conversation. Each of `changes` overrides fields of one request; `fields` go in every row."""
    cache, rows, history = PromptCache(), [], []
    for turn, change in enumerate(changes):
        history = [*history, {"role": "user", "content": f"Question {turn}?"}]
        request = {"model": "claude-sonnet-4-6", "max_tokens": 500, "system": prompt_with("Be brief.")}
        request |= {"messages": history, **({"cache_control": {"type": "ephemeral"}} if marked else {})}
        request |= {name: value for name, value in change.items() if name not in ("tags", "call_site")}
        response = {"id": f"msg_{turn}", "type": "message", "model": request["model"]}
        rows.append(
            {
                "url": "https://api.anthropic.com/v1/messages",
                "time": (START + timedelta(seconds=10 * turn)).isoformat(),
                "request": request,
                "response": response | {"usage": cache.usage(request, 10 * turn)},
                **fields,
                **{name: change[name] for name in ("tags", "call_site") if name in change},
            }
        )
        history = [*history, {"role": "assistant", "content": f"Answer {turn}, at some length. " * 200}]
    return rows


def decoys(line, template):
    """Files that quote a prompt's `line`, or the source line `template`, and build no prompt."""
    return {
        "README.md": f"# Shop\n\nThe prompt reads:\n\n    {INTRO}\n    {template}\n    {CLOSING}\n",
        "DESIGN.md": f"{INTRO}\n{template}\n{CLOSING}\n",
        "docs/prompting.md": f"{INTRO}\n{template}\n{line}\n{CLOSING}\n",
        "tests/test_prompt.py": f'EXPECTED = """{INTRO}\n{template}\n{CLOSING}"""\n',
        "tests/cassettes/answer.yaml": f"body: {json.dumps(prompt_with(line))}\n",
        "vendor/agentkit/prompt.py": f'DEFAULT = f"""{INTRO}\n{template}\n{CLOSING}"""\n',
        "shop/audit.py": f'def note(now):\n    # {line!r}\n    log.info(f"{line[:12]}{{now}}")\n',
    }


def plant(repository, files, decoy_files=()):
    """Commits the files without the marked line, then with it, then the decoys and an edit that shifts it.

    Gives the marked line's path, number and commit.
    """
    files = {"shop/agent.py": CALLER, **files}
    files = {path: textwrap.dedent(text).lstrip("\n") for path, text in files.items()}
    (path,) = [path for path, text in files.items() if PLANT in text]
    lines = files[path].split("\n")
    (index,) = [index for index, line in enumerate(lines) if PLANT in line]
    repository.commit(files | {path: "\n".join(lines[:index] + lines[index + 1 :])}, "Start the shop")
    commit = repository.commit({path: files[path].replace(PLANT, "")}, "Plant the fault", author="Planter")
    (repository.root / path).write_text("\n" + files[path].replace(PLANT, ""), encoding="utf-8")
    repository.commit(dict(decoy_files), "Add tests and documents")
    return path, index + 2, commit


def blamed(repository, rows, *options):
    """What `blame --json` says of the costliest incident."""
    capture = save(repository.root.parent / "capture.jsonl", rows)
    result = run("blame", capture, "--repo", repository.root, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["incidents"][0]


def first_suspect(incident):
    assert incident["suspects"], incident["note"]
    return tuple(incident["suspects"][0][name] for name in ("path", "line", "commit"))
