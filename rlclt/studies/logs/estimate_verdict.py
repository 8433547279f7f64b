"""The verdict of `estimate`, with its conclusion first, and its notices."""

import math
from collections import Counter

from rlclt.base import text
from rlclt.base.status import Status
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.samples import Tail
from rlclt.logs.states import Basis
from rlclt.logs.values import LogValues, Options
from rlclt.reports.document import Verdict
from rlclt.studies.logs.comparing import Standings
from rlclt.studies.logs.results import Contrast, Headline

# A bound on what time limits cut off is mentioned if it is this much of the interval.
_NOTICEABLE = 0.1


def name_of_value(headline: Headline, options: Options) -> str:
    if headline is Headline.AVERAGE:
        return "average reward"
    if headline is Headline.WITHIN_LIMIT:
        if options.time_limit:
            return f"discounted return within the shortest time limit of {options.time_limit:,}"
        return "discounted return within the time limit"
    return "discounted start value" + (
        f" over {options.horizon:,} step{'s' * (options.horizon != 1)}" if options.horizon else ""
    )


def verdict_of(standings: Standings, named: bool) -> Verdict:
    """`named` is whether the user gave a single log a name."""
    logs = standings.logs
    first, found = next(iter(logs.items()))
    several = len(logs) > 1
    if several:
        said, answered = (
            _compared(standings),
            not any(c.difference.reason for c in standings.contrasts),
        )
    else:
        said = _alone(standings, first if named else "The policy that wrote this log", first)
        answered = not standings.value(first).reason
        answered |= found.start.reason == Reason.NO_STARTS and bool(found.states.given.any())
    said += _needed(standings)
    for name, each in logs.items():
        if each.drift:
            warning = (
                f"The behaviour drifts along {f'the log of {name}' if several else 'this log'}: "
                f"from its first half to its second, {each.drift}. So it is no one policy's log, "
                "and these intervals do not hold: record the final policy with `rlclt record`."
            )
            return Verdict(Status.DRIFTING, " ".join([warning, *said[:1]]))
    for name, each in logs.items():
        if each.heavy_tailed and not answered:
            warning = (
                f"The rewards{f' of {name}' if several else ''} have a heavy tail (Pareto k̂ = "
                f"{each.pareto_k:.2f}): a few of them decide the mean, and no interval from their "
                "spread holds. If they are bounded, give --reward-range; otherwise cap them."
            )
            return Verdict(Status.HEAVY_TAILED, " ".join([warning, *said[:1]]))
    return Verdict(Status.ESTIMATED if answered else Status.TOO_SHORT, " ".join(said))


def _what(standings: Standings) -> str:
    options = next(iter(standings.logs.values())).options
    name = name_of_value(standings.headline, options)
    return name if standings.headline is Headline.AVERAGE else f"{name} (γ = {options.gamma:g})"


def _alone(standings: Standings, subject: str, name: str) -> list[str]:
    found, value, what = standings.logs[name], standings.value(name), _what(standings)
    count = found.start_sample.moments.count
    if standings.headline is Headline.AVERAGE:
        said = [f"{subject} has an {what} of {value.text()} a step, over {len(found.log):,} steps."]
    elif value.reason == Reason.NO_STARTS:
        said = [
            "The log does not show where episodes start, as in a shuffled buffer, so it gives no "
            f"start value. It gives an interval for {found.states.given.sum():,} states."
        ]
    elif value.reason == Reason.REPEATED_SEEDS:
        said = [
            f"The log's episodes repeat {count:,} seed{'s' * (count != 1)}, too few for a {what}. "
            "Record at least ten, with a new seed for each episode."
        ]
    elif value.reason == Reason.FEW_EPISODES:
        said = [
            f"The log has {count:,} usable episode{'s' * (count != 1)}, too few for a {what} that "
            "assumes nothing. Record at least ten."
        ]
    else:
        unit = "seeds" if found.repeats_seeds else "episodes"
        said = [f"{subject} has a {what} of {value.text()}, from {count:,} {unit}."]
    if found.start_sample.support and standings.headline is Headline.START and not value.reason:
        said.append("That interval is guaranteed for rewards within the given range.")
    if value.reason == Reason.NO_VARIATION:
        said.append(
            "Nothing varied, so the log cannot say how large a rarer outcome might be; "
            "--reward-range gives an interval all the same."
        )
    said += _time_limits(standings, found)
    if standings.headline is not Headline.AVERAGE and not found.mean_return.reason:
        said.append(f"Its mean episode return, undiscounted, is {found.mean_return.text()}.")
    refuted = found.check is not None and found.check.refuted
    if found.start.reason == Reason.FEW_EPISODES and not (found.markov_start.reason or refuted):
        said.append(
            f"If {_assumption(found)}, the discounted value of its first state"
            f"{'s' * (count > 1)} is {found.markov_start.text()}."
        )
    return said + _model_fault(found)


def _assumption(found: LogValues) -> str:
    return "the observations are Markov" if found.options.tabular else "the features fit the values"


def _time_limits(standings: Standings, found: LogValues) -> list[str]:
    sample, within = found.start_sample, found.discounted_return
    if standings.headline is Headline.WITHIN_LIMIT:
        return ["Without discounting, nothing bounds what would have followed the limit."]
    if standings.headline is Headline.AVERAGE or found.start.reason or sample.tail is Tail.NONE:
        return []
    if sample.tail is Tail.MODEL:
        how = (
            f"a model fills that in, which assumes that {_assumption(found)} past the limit too. "
            f"Without the model it is {found.bounded_start.text()}"
        )
    elif sample.slack > _NOTICEABLE * found.start.reach:
        how = "the interval holds the least and the most that its rewards could add"
    else:
        return []
    if within.value == found.start.value:
        return [f"The log does not show how some episodes end, and {how}."]
    return [
        f"The start value includes what would have followed the time limit, and {how}.",
        f"Within the limit, the discounted return is {within.text()}.",
    ]


def _model_fault(found: LogValues) -> list[str]:
    check = found.check
    if check is None or not check.refuted:
        return []
    size = f" by up to {text.short(abs(check.largest_gap))}" * math.isfinite(check.largest_gap)
    values = "come from those returns" if found.basis is Basis.RETURNS else "are withheld"
    if found.options.tabular:
        return [
            "The observations are not Markov: they hide something that matters, and their model "
            f"misses the log's returns{size}. So the states' values {values}."
        ]
    return [
        f"Φθ*, the values that these features settle on, miss the log's returns{size}. So the "
        f"states' values {values}; richer features may fit."
    ]


def _compared(standings: Standings) -> list[str]:
    what, best, contrasts = _what(standings), standings.best, standings.contrasts
    if len(contrasts) == 1:
        said = [_pair(standings, contrasts[0], what)]
    elif best:
        lead = min(
            (c for c in contrasts if c.better == best), key=lambda c: abs(c.difference.value)
        )
        said = [
            f"By {what}, {best} is the best of the {len(standings.logs)} policies, at "
            f"{standings.value(best).text()}.",
            f"It leads {_from_the_top(standings, lead)}.",
        ]
    else:
        rivals = standings.rivals
        said = [f"By {what}, the logs do not show which of {_and(rivals)} is best."]
        if beaten := [name for name in standings.logs if name not in rivals]:
            said.append(f"They rule out {_and(beaten)}.")
    if paired := max(contrast.paired for contrast in contrasts):
        said.append(f"{'Up to ' * (len(contrasts) > 1)}{paired:,} episodes are paired by seed.")
    only, difference = contrasts[0], standings.difference
    if len(contrasts) == 1 and not best and difference and standings.headline is Headline.START:
        within = difference.discounted_return
        if within and (ahead := standings.better(only.first, only.second, within)):
            said.append(
                "What would have followed the time limit leaves it open. Within the limit, "
                f"{ahead} earns more, by {_size_of(within).text()}."
            )
    return said


def _pair(standings: Standings, contrast: Contrast, what: str) -> str:
    first, second = contrast.first, contrast.second
    if contrast.better:
        winner, loser = (first, second) if contrast.better == first else (second, first)
        size = _size_of(contrast.difference)
        values = " against ".join(_rounded(standings.value(n), size) for n in (winner, loser))
        return (
            f"By {what}, {winner} is better than {loser}: {values}, a gain of {size.text()}"
            f"{_as_percent(standings.percent(size.value, of=loser))}."
        )
    return (
        f"By {what}, the logs do not show which is better, {first} or {second}: {first} less "
        f"{second} is {contrast.difference.text()}."
    )


def _from_the_top(standings: Standings, contrast: Contrast) -> str:
    loser = contrast.second if contrast.better == contrast.first else contrast.first
    size = _size_of(contrast.difference)
    return f"{loser} by {size.text()}{_as_percent(standings.percent(size.value, of=loser))}"


def _size_of(difference: Estimate) -> Estimate:
    if difference.value > 0:
        return difference
    return Estimate(-difference.value, -difference.high, -difference.low)


def _rounded(value: Estimate, like: Estimate) -> str:
    return text.to_error(value.value, like.reach)


def _as_percent(percent: float) -> str:
    return f", or {text.short(percent)}%" if math.isfinite(percent) else ""


def _and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def _needed(standings: Standings) -> list[str]:
    needed, precision, several = standings.needed, standings.precision, len(standings.logs) > 1
    values = [c.difference for c in standings.contrasts] or map(standings.value, standings.logs)
    if any(value.reason for value in values) or (precision is None and not several):
        return []
    if precision is None and (standings.best or any(e.drift for e in standings.logs.values())):
        return []
    unit = "steps" if standings.headline is Headline.AVERAGE else "episodes"
    goal = "settle it" if precision is None else f"reach ±{precision:g}"
    if needed is None:
        cause = ""
        if any(each.start_sample.tail is Tail.BOUND for each in standings.logs.values()):
            cause = " while time limits hide this much: raise the limit, or give --horizon"
        return [f"No likely number of {unit} would {goal}{cause}."]
    if not needed:
        return [f"That is within the ±{precision:g} that was asked for."]
    more = f"About {float(f'{needed:.2g}'):,.0f} more {unit}{' of each' * several} would {goal}"
    return [more + (", if the difference is as it looks." if precision is None else ".")]


def notices_of(standings: Standings) -> list[str]:
    """With several logs, each notice comes once and names those that it is about."""
    if len(standings.logs) == 1:
        return _notices(next(iter(standings.logs.values())), with_states=True)
    about: dict[str, list[str]] = {}
    for place, (name, found) in enumerate(standings.logs.items()):
        own = _notices(found, place == 0) + _time_limits(standings, found)[:1] + _model_fault(found)
        for notice in own:
            about.setdefault(notice, []).append(name)
    return [f"For {_and(names)}: {notice}" for notice, names in about.items()]


def _notices(found: LogValues, with_states: bool) -> list[str]:
    log, options = found.log, found.options
    notices = [*([log.columns.sentence()] if log.columns else []), *log.notices]
    if found.drift:
        notices.append(f"The behaviour drifts: {found.drift}.")
    if found.repeats_seeds:
        notices.append(
            "Episodes that share a seed have like returns, so each seed counts once, and the "
            "states get no interval. If the seeds did not fix the episodes, drop that column."
        )
    if options.time_limit:
        notices.append(
            "The time limits differ, so the discounted return and the mean return count only the "
            f"first {options.time_limit:,} steps of each episode."
        )
    if not with_states:
        return notices
    if log.continuous and options.tabular:
        notices.append(
            "The observations are continuous. For values at some of them, give features."
        )
    elif log.has_states and found.model is None and options.horizon is None:
        notices.append(
            "The log has no Markov model, since most states are seldom seen or, at γ = 1, some "
            "never lead to a termination. The states' values come from returns alone."
        )
    if not log.continuous and found.shows_some_states:
        notices.append(f"Of the {len(log.labels):,} states, only those visited often are reported.")
    if found.check is not None and math.isnan(found.check.p_value):
        notices.append("The log has too few consecutive steps to check its model against returns.")
    if reasons := Counter(reason for reason in found.states.reason.tolist() if reason):
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        total = len(found.observations)
        notices.append(f"{reasons.total():,} of {total:,} states get no interval: {listed}.")
    return notices
