"""Prints a forecast for people: the three bills, where the tokens went, and what to do first."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.blame.output import print_suspect
from cacheblame_cli.terminal import plain_table, print_facts, printable
from cacheblame_detector.formatting import counted, dollars, percent
from cacheblame_detector.savings import wording
from cacheblame_detector.savings.results import TOKEN_FLOW_LABELS, Recommendation, Savings, WorkloadSavings

_RECOMMENDATIONS_SHOWN = 8
_AFTER_ANALYSIS = 3
_WORKLOADS_LISTED = 10


def print_savings(console: Console, savings: Savings, *, everything: bool) -> None:
    if not savings.requests:
        console.print("There are no requests to replay yet.")
        return
    best = "unknown:" if wording.has_too_few_requests(savings) else f"{dollars(savings.best_input_cost_usd)}, so"
    bills = [
        ("Requests", wording.coverage(savings)),
        ("Uncached", f"{dollars(savings.uncached_input_cost_usd)} for input, with caching off"),
        ("As it is", dollars(savings.input_cost_usd)),
        ("At best", f"{best} {wording.avoidable(savings)}"),
    ]
    print_facts(console, bills)
    _print_token_flow(console, savings)
    if savings.recommendations:
        console.print("\nWhat to change, in this order", style="bold")
        _print_recommendations(console, savings.recommendations, None if everything else _RECOMMENDATIONS_SHOWN)
    else:
        console.print(f"\n{wording.nothing_to_change(savings)}", style="green")
    for followed in savings.followed:
        console.print(f"\nFollowed: {printable(wording.measured(followed))}", style="green", soft_wrap=True)
    _print_workloads(console, savings.workloads[: None if everything else _WORKLOADS_LISTED], with_plans=everything)
    if not everything and len(savings.workloads) > _WORKLOADS_LISTED:
        console.print(f"... and {counted(len(savings.workloads) - _WORKLOADS_LISTED, 'more workload')}", style="dim")


def print_top_recommendations(console: Console, savings: Savings, briefs: CapturedBriefs) -> None:
    """Ends the report of `analyze`."""
    if savings.recommendations:
        console.print(f"\nOf the input bill, {wording.avoidable(savings)}:", style="bold")
        _print_recommendations(console, savings.recommendations, _AFTER_ANALYSIS, brief=True, briefs=briefs)


def _print_token_flow(console: Console, savings: Savings) -> None:
    amounts = {label: getattr(savings.tokens, name) for name, label in TOKEN_FLOW_LABELS.items()}
    table = plain_table("Where the input tokens went", ">Tokens", ">Share")
    for label, tokens in amounts.items():
        if tokens:
            table.add_row(label, f"{tokens:,}", percent(tokens / sum(amounts.values())))
    console.print()
    console.print(table)


def _print_recommendations(
    console: Console,
    recommendations: Sequence[Recommendation],
    most: int | None,
    brief: bool = False,
    briefs: CapturedBriefs | None = None,
) -> None:
    ranks = {each.id: rank for rank, each in enumerate(recommendations, 1)}
    for each in recommendations[:most]:
        heading = Text.assemble(
            (f"{ranks[each.id]}. {printable(each.title)}", "bold"), "  ", printable(wording.sender(each))
        )
        console.print("" if brief else "\n", heading, sep="", soft_wrap=True)
        facts = [("Saves", wording.saving(each)), ("Change", each.fix), ("Note", wording.cautions(each, ranks))]
        if not brief:
            facts += [("Evidence", " ".join(each.evidence)), ("Ends", ", ".join(each.incident_ids[:5]))]
            facts.append(("Example", each.request_id))  # tells apart workloads of one source and model
        print_facts(console, facts, indent=3)
        if briefs and not each.incident_ids:  # an incident has shown its line already
            print_suspect(console, briefs.suspect(each.id), indent=3)
    if more := len(recommendations[most or len(recommendations) :]):
        console.print(f"... and {counted(more, 'more')[:-1]}: `cacheblame savings --all` prints them", style="dim")


def _print_workloads(console: Console, workloads: Sequence[WorkloadSavings], with_plans: bool) -> None:
    table = plain_table("Workload", ">Requests", ">As it is", ">At best", ">Replay error")
    for each in workloads:
        error = wording.replay_error(each)
        costs = dollars(each.input_cost_usd), dollars(each.best_input_cost_usd)
        table.add_row(printable(wording.workload_name(each)), f"{each.requests:,}", *costs, error)
    console.print()
    console.print(table)
    for each in workloads:
        if with_plans:
            _print_plans(console, each)
        if each.keep_alive:
            name = printable(wording.workload_name(each))
            console.print(f"\n{name}: {wording.keep_alive(each.keep_alive)}", soft_wrap=True)


def _print_plans(console: Console, workload: WorkloadSavings) -> None:
    console.print(f"\n{printable(wording.workload_name(workload))}", style="bold")
    console.print(workload.note)
    table = plain_table(">Input cost", ">Share", "Plan")
    for plan in workload.plans:
        description = printable(plan.description) + " (recommended)" * plan.recommended
        table.add_row(dollars(plan.input_cost_usd), percent(plan.share, 0), description)
    if table.row_count > 1:
        console.print(table)
