"""Tools, settings and markers are traced to their definition, to the place that sets them, or to the call."""

import pytest

from tests.support.planted import CALL_SITE, CALLER, blamed, first_suspect, plant, rows_of, tool

STOCK, REFUND = tool("check_stock"), tool("issue_refund")
ADDED = [{"tools": [STOCK]}] * 2 + [{"tools": [STOCK, REFUND]}]
DESCRIBED = [{"tools": [tool("check_stock", f"Counts parts. Last synced at 10:0{turn}.")]} for turn in range(3)]
EFFORT = [{"output_config": {"effort": effort}} for effort in ("high", "high", "low")]
DECOYS = {
    "README.md": 'Tools: `issue_refund`, "name": "issue_refund". Last synced at {time}. Set effort: "low".\n',
    "tests/test_tools.py": 'TOOL = {"name": "issue_refund", "description": f"Last synced at {x}."}\neffort = "low"\n',
    "shop/handlers.py": 'def issue_refund(order):\n    log.info("issue_refund")\n\ndef check_stock(part): ...\n',
    "reports/weekly.py": 'class Task:\n    effort: int = 3\n    model = "Order"\ntools = list(set(spanners))\n',
}

CASES = {
    "a tool that comes and goes": (ADDED, {"shop/tools.py": """
        REFUND = {
            «"name": "issue_refund",
            "description": "Looks something up.",
        }
    """}),
    "a decorated tool": (ADDED, {"shop/tools.py": '''
        @tool
        «def issue_refund(order: str):
            """Looks something up."""
    '''}),
    "a TypeScript tool": (ADDED, {"src/tools.ts": """
        export const tools = {
          «issue_refund: tool({
            description: "Looks something up.",
          }),
        };
    """}),
    "a tool named after a tenant": ([{"tools": [tool(f"search_{name}")]} for name in ("acme", "acme", "zeta")], {
        "shop/tools.py": '«TOOL = {"name": f"search_{tenant}", "description": "Looks something up."}\n',
    }),
    "a description that changes": (DESCRIBED, {"shop/tools.py": """
        STOCK = {
            "name": "check_stock",
            «"description": f"Counts parts. Last synced at {last_sync()}.",
        }
    """}),
    "a description from elsewhere": (DESCRIBED, {"shop/tools.py": """
        STOCK = {
            «"name": "check_stock",
            "description": catalogue.describe(),
        }
    """}),
    "the order of tools": ([{"tools": tools} for tools in ([STOCK, REFUND], [STOCK, REFUND], [REFUND, STOCK])], {
        "shop/prompts.py": "def tools_for(names):\n    «return [TOOLS[name] for name in set(names)]\n",
    }),
    "a setting that is chosen": (EFFORT, {"shop/prompts.py": """
        def options(question):
            «effort = "low" if len(question) < 40 else "high"
            return {"output_config": {"effort": effort}}
    """}),
    "a setting of a side request": (EFFORT, {
        "shop/prompts.py": 'DEFAULTS = {"effort": "high"}\n',
        "shop/titles.py": 'def title(parent):\n    return send(\n        «output_config={"effort": "low"},\n    )\n',
    }),
    "the model": ([{"model": model} for model in ("claude-sonnet-4-6",) * 2 + ("claude-sonnet-4-5-20250929",)], {
        "shop/routing.py": '«FALLBACK_MODEL = "claude-sonnet-4-5"\n',
    }),
    "the history's window": (
        [{}] * 5 + [{"messages": rows_of([{}] * 6)[-1]["request"]["messages"][2:]}],
        {"shop/prompts.py": "def recent(history):\n    «return history[-9:]\n"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_first_suspect_is_the_planted_line_and_commit(name, repository):
    changes, files = CASES[name]
    expected = plant(repository, files, DECOYS)
    for fields in ({"call_site": CALL_SITE}, {"tags": {"source": "shop.agent.answer"}}, {}):
        incident = blamed(repository, rows_of(changes, **fields))
        assert first_suspect(incident) == expected, (fields, incident["suspects"])


def test_a_missing_marker_is_blamed_on_the_call_even_after_it_has_moved(repository):
    expected = plant(repository, {"shop/agent.py": CALLER.replace("return client", "«return client")}, DECOYS)
    for fields in ({"call_site": CALL_SITE, "tags": {"release": expected[2]}}, {}):
        assert first_suspect(blamed(repository, rows_of([{}] * 3, marked=False, **fields))) == expected


def test_another_applications_calls_are_blamed_on_nothing_here(repository):
    repository.commit(DECOYS)
    incident = blamed(repository, rows_of(EFFORT, call_site=CALL_SITE))
    assert (incident["suspects"], "--repo" in incident["note"]) == ([], True)
