"""The sentences about a forecast that commands and pages have in common."""

from collections.abc import Mapping

from cacheblame_detector.formatting import counted, dollars, percent, spell_duration
from cacheblame_detector.savings.results import (
    MIN_REQUESTS,
    Expiry,
    Followed,
    KeepAlive,
    Recommendation,
    Savings,
    WorkloadSavings,
)

NEGLIGIBLE_SHARE = 0.005


def has_too_few_requests(savings: Savings) -> bool:
    """If so, the best cost equals the bill only for want of evidence, and is shown as unknown."""
    return all(each.replayed_requests < MIN_REQUESTS for each in savings.workloads)


def avoidable(savings: Savings) -> str:
    share, cost, best = percent(savings.avoidable_share, 0), savings.input_cost_usd, savings.best_input_cost_usd
    if has_too_few_requests(savings):
        return "there are too few requests to tell what is avoidable"
    if not savings.recommendations:
        return "nothing is known to be avoidable"
    if cost is None or best is None:
        return f"about {share} is avoidable, at typical rates"
    if cost == best:
        return "only traffic of unknown price can be improved"
    monthly = f", or {dollars(savings.monthly_saving_usd)} a month" if savings.monthly_saving_usd else ""
    return f"{share} is avoidable ({dollars(cost - best)}{monthly})"


def coverage(savings: Savings) -> str:
    """What the figures rest on."""
    text = counted(savings.requests, "request")
    text += f" over {spell_duration(seconds)}" if (seconds := (savings.days or 0) * 86_400) >= 1 else ""
    if savings.replayed_share < 1:
        text += f", scaled up from a replay of {percent(savings.replayed_share)} of them"
    if savings.unpriced_requests:
        text += f"; the dollars leave out {savings.unpriced_requests:,} whose price or cache use is unknown"
    return text


def nothing_to_change(savings: Savings) -> str:
    if len(notes := {each.note for each in savings.workloads}) == 1:
        return notes.pop()
    return "No change was found that saves more than 2% of a workload's input cost."


def saving(recommendation: Recommendation) -> str:
    """What follows the word "saves"."""
    each = recommendation
    own = _amount(each.saving_usd, each.monthly_saving_usd, each.days)
    if each.saving_share < NEGLIGIBLE_SHARE and each.is_needed:
        unlocked = _amount(each.unlocks_usd, each.unlocks_monthly_usd, each.days)
        return f"nothing by itself, but lets the next change save{f' {unlocked}' if unlocked else ''}"
    share = f"{percent(each.saving_share, 0)} of the workload's input cost"
    return f"{own}, which is {share}" if own else f"about {share}, with {each.saving_tokens:,} more tokens read"


def cautions(recommendation: Recommendation, ranks: Mapping[str, int]) -> str:
    """`ranks` number the recommendations that are shown, by id."""
    needed = " and ".join(str(ranks[id]) for id in recommendation.needs if id in ranks)
    sentences = [f"Do {needed} first."] * bool(needed)
    sentences += ["This changes what the model reads, so check its answers."] * recommendation.alters_prompt
    return " ".join(sentences)


def sender(each: Recommendation | Followed) -> str:
    return ", ".join(filter(None, (each.source, each.model, each.environment)))


def workload_name(workload: WorkloadSavings) -> str:
    names = (_first_of(workload.sources), _first_of(workload.models), workload.environment)
    return ", ".join(filter(None, names)) or "untagged"


def replay_error(workload: WorkloadSavings) -> str:
    return "" if workload.replay_error is None else f"{round(workload.replay_error, 3) + 0.0:+.1%}"


def measured(followed: Followed) -> str:
    since = f"release {followed.release}" if followed.release else (followed.since or "")[:10] or "then"
    measure, forecast = (
        f"{percent(share, 0)}{'' if usd is None else f' ({dollars(usd)})'}"
        for share, usd in (
            (followed.measured_share, followed.measured_usd),
            (followed.forecast_share, followed.forecast_usd),
        )
    )
    return (
        f"{'; '.join(followed.titles)} ({sender(followed)}). Since {since}, "
        f"{counted(followed.requests, 'request')} saved {measure}, against a forecast of {forecast}."
    )


def keep_alive(calls: KeepAlive) -> str:
    amount = percent(calls.saving_share, 0) if calls.saving_usd is None else dollars(calls.saving_usd)
    return (
        f"A lifetime of {spell_duration(calls.lifetime_seconds)}, renewed by an extra call every "
        f"{spell_duration(calls.every_seconds)}, at most "
        f"{counted(calls.most_calls, 'time')} after a request, would save {amount} more. "
        "The best cost leaves that out, since it is new traffic."
    )


def expiry_advice(expiry: Expiry | None) -> str | None:
    if expiry is None:
        return None
    if expiry.saving_share is None:
        return "Nothing would prevent these expiries: no longer cache lifetime is on offer."
    usd = expiry.saving_usd
    amount = f"about {percent(abs(expiry.saving_share), 0)}" if usd is None else dollars(abs(usd))
    if (expiry.saving_share if usd is None else usd) > 0:
        return f"With these gaps, the longer cache lifetime would have saved {amount}, after its dearer writes."
    return f"Leave it: with these gaps, the longer cache lifetime would have cost {amount} more than it saved."


def _amount(usd: float | None, monthly_usd: float | None, days: float | None) -> str:
    if monthly_usd is not None and days:
        return f"{dollars(monthly_usd)} a month ({dollars(usd)} in {spell_duration(days * 86_400)})"
    return "" if usd is None else dollars(usd)


def _first_of(names: tuple[str, ...]) -> str:
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
