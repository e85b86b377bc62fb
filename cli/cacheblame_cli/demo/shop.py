"""What the agents of a simulated online shop are told, and what their tools return."""

import tomllib
from functools import cache
from importlib.resources import files
from itertools import cycle, product
from random import Random

from cacheblame_cli.demo.rendering import Json

SERVICES = (
    "accounts", "addresses", "basket", "catalogue", "checkout", "coupons", "currency", "emails", "feeds", "fraud",
    "gift-cards", "images", "inventory", "invoices", "ledger", "loyalty", "orders", "payments", "picking", "pricing",
    "recommendations", "refunds", "returns", "reviews", "search", "shipping", "sizing", "storefront", "subscriptions",
    "suppliers", "tax", "tracking", "translations", "warranty", "webhooks", "wishlists",
)  # fmt: skip
_COUNTRIES = (
    "Australia", "Austria", "Belgium", "Bulgaria", "Canada", "Chile", "Croatia", "Cyprus", "Czechia", "Denmark",
    "Estonia", "Finland", "France", "Germany", "Greece", "Hungary", "Iceland", "Ireland", "Italy", "Japan", "Latvia",
    "Lithuania", "Luxembourg", "Malta", "Mexico", "Netherlands", "Norway", "Poland", "Portugal", "Romania",
    "Singapore", "Slovakia", "Slovenia", "Spain", "Sweden", "Switzerland",
)  # fmt: skip
TASKS = (
    "Find out why the {} service times out under load, and fix it.",
    "Add cursor paging to the list endpoint of the {} service.",
    "A test of the {} service fails about once in ten runs. Make it reliable.",
    "Move the {} service to the new queue client.",
    "The {} service handles a repeated message twice. Make its consumer idempotent.",
)
QUESTIONS = (
    "Where is my order? It should have come yesterday.",
    "The boots are too small. Can I swap them?",
    "A tent pole broke on the second night.",
    "I was charged twice for one order.",
)


def prompt(name: str, **values: str) -> str:
    text: str = _texts("prompts")[name]
    return text.format(services=_service_list(), shipping=_shipping_list(), prices=_price_list(), **values)


def anthropic_tools(*names: str) -> list[Json]:
    return [{"name": name, "description": _description(name), "input_schema": _schema(name)} for name in names]


def openai_tools(*names: str) -> list[Json]:
    functions = [{"name": name, "description": _description(name), "parameters": _schema(name)} for name in names]
    return [{"type": "function", "function": function} for function in functions]


def arguments(tool: str, subject: str) -> Json:
    return {_schema(tool)["required"][0]: subject}


def tool_output(random: Random, length: int) -> str:
    """The demo keeps no message text, as is the default, so one kind of output serves for every tool."""
    log = _log()
    start = random.randrange(len(log) - length)
    return log[start : start + length]


def _description(tool: str) -> str:
    tables = "\n".join(f"- {name}_events: one row for each change in the {name} service, by id." for name in SERVICES)
    description: str = _texts("tools")[tool]["description"]
    return description.format(tables=tables)


def _schema(tool: str) -> Json:
    described = _texts("tools")[tool]["arguments"]
    properties = {name: {"type": "string", "description": text} for name, text in described.items()}
    return {"type": "object", "properties": properties, "required": [next(iter(described))]}


@cache
def _texts(name: str) -> Json:
    return tomllib.loads((files(__package__) / "texts" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _service_list() -> str:
    stores = cycle(["PostgreSQL", "PostgreSQL and Redis", "PostgreSQL", "object storage", "a search index"])
    return "\n".join(
        f"- {name}: in services/{name}, keeps its data in {next(stores)} and publishes {name}.changed. It must answer "
        f"within {100 + 50 * (number % 7)} ms at the 99th percentile. Test it with `make test-{name}`, and read "
        f"runbooks/{name}.md before you change how it starts or stops."
        for number, name in enumerate(SERVICES)
    )


@cache
def _shipping_list() -> str:
    return "\n".join(
        f"- {country}: standard delivery takes {2 + number % 4} to {5 + number % 4} working days and costs "
        f"{4 + number % 6}.90 euros, or nothing for orders over {60 + 20 * (number % 3)} euros. Express delivery "
        f"takes {2 + number % 2} working days and costs {14 + number % 9}.90 euros."
        for number, country in enumerate(_COUNTRIES)
    )


@cache
def _price_list() -> str:
    goods = ("tents", "boots", "stoves", "rucksacks", "jackets", "sleeping bags", "ropes", "lamps")
    return "\n".join(
        f"- {item.capitalize()} delivered to our warehouse in {country}: {20 + number * 7 % 90} euros each, or "
        f"{17 + number * 7 % 90} from {50 * (1 + number % 4)} pieces, payable within {30 + 15 * (number % 3)} days."
        for number, (country, item) in enumerate(product(_COUNTRIES, goods))
    )


@cache
def _log() -> str:
    random = Random(0)
    return "".join(
        f"INFO {random.choice(SERVICES)} trace={random.getrandbits(48):012x} answered in {random.randrange(900)} ms\n"
        for _ in range(8_000)
    )
