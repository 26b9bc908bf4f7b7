"""A study's answer in sentences, for the terminal and the page alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trustmpc.evaluation.study import NO_FORECAST, NO_GUARD, Study
from trustmpc.report.formats import number, percent, ratio, steps, title
from trustmpc.stepping import Status

# Two learners that differ by less than this share of the cost may differ by chance.
CHANCE = 0.01
# A smaller saving still counts if it is this much of all that was left to save.
CLEAR_SHARE = 0.15
# A guard that takes more than this share of the cost is worth loosening.
DEAR_GUARD = 0.05
# Below this a saving is written as 0.0%.
UNSEEN = 0.0005


@dataclass(frozen=True)
class Finding:
    """A topic, its verdict in a few words, and the evidence."""

    topic: str
    verdict: str
    text: str


def headline(study: Study) -> str:
    """Answer the main question in one sentence."""
    lead, score = title(study.lead), study.scores[study.lead]
    if study.baseline in (None, study.lead) or math.isinf(score.cost):
        return f"{lead} {'diverged' if math.isinf(score.cost) else f'costs {number(score.cost)}'}."
    sentence = f"{lead} {_against_baseline(study, study.lead)}"
    if score.saving >= UNSEEN and score.share_of_possible <= 1 + UNSEEN:
        sentence += f", which is {percent(score.share_of_possible)} of the possible saving"
    return f"{sentence}."


def context(study: Study) -> str:
    """Say how the other controllers did, and what the optimum is worth as a yardstick."""
    apart = (study.lead, study.baseline, NO_FORECAST, NO_GUARD)
    others = [name for name in study.runs if name not in apart]
    sentences = [f"{title(name)} {_against_baseline(study, name)}." for name in others[:6]]
    if math.isnan(study.optimal_cost):
        why = "within these limits" if study.run.has_optimum else "on a nonlinear plant"
        sentences.append(f"No optimum is known {why}, so no ratio to it is given.")
    elif study.optimal_cost <= study.negligible_cost:
        sentences.append("Perfect foresight would cost nothing, so no ratio to it is given.")
    else:
        sentences.append(f"Perfect foresight would cost {number(study.optimal_cost)}.")
    return " ".join(sentences)


def findings(study: Study) -> list[Finding]:
    """Return what there is to say of the forecast, the guard and the limits."""
    return [found for find in (_forecast, _guard, _limits) if (found := find(study))]


def assumptions(study: Study) -> Iterator[str]:
    """State what the figures rest on."""
    system, forecast = study.history.system, study.history.forecast
    yield (
        "Cost is the plant's quadratic cost on its states and inputs, summed over the steps, plus "
        "a cost on the last state. It is not money. The letters k, M, G and T stand for "
        "thousands, millions, billions and trillions."
    )
    if study.run.has_optimum:
        yield (
            "The plant follows its linear model exactly and its state is measured without error. "
            "The optimum knows every actual in advance and has the same limits. The possible "
            "saving is the baseline's cost less the optimum's."
        )
    else:
        yield "The plant is a nonlinear simulation. Each controller knows only its linear model."
    if forecast is not None and study.has_forecast:
        yield (
            f"Each forecast value is taken as known {steps(study.horizon)} ahead. If it was "
            "published or revised later than that, these results flatter it."
            if forecast.ndim == 2
            else f"Each step uses only forecasts issued by then, {steps(study.horizon)} ahead."
        )
    yield "Each controller starts untrained, and learns only from what has already happened."
    if system.has_state_limits:
        yield "Breaking a state limit is counted, but adds nothing to the cost."
    if study.guard and not study.guard.includes_terminal_cost:
        yield "Qf is not P, so the guard's bound and worst ratio leave out the last state's cost."


def _against_baseline(study: Study, name: str) -> str:
    score = study.scores[name]
    if math.isinf(score.cost):
        return "diverged"
    if study.baseline is None:
        return f"costs {number(score.cost)}"
    usual = _baseline(study)
    if math.isinf(study.scores[study.baseline].cost):
        return f"costs {number(score.cost)}, while {usual} diverged"
    if math.isnan(score.saving):
        if score.cost <= study.negligible_cost:
            return f"costs nothing, like {usual}"
        return f"costs {number(score.cost)}, while {usual} costs nothing"
    if abs(score.saving) < UNSEEN:
        return f"costs the same as {usual}"
    if score.saving < -1:
        return f"costs {number(1 - score.saving, 3)} times as much as {usual}"
    return (
        f"costs {percent(abs(score.saving))} {'less' if score.saving > 0 else 'more'} than {usual}"
    )


def _baseline(study: Study) -> str:
    if study.baseline is None:
        return "its baseline"
    return "your baseline" if study.baseline == "baseline" else title(study.baseline)


def _forecast(study: Study) -> Finding | None:
    lead, worth = title(study.lead), study.forecast_worth
    if not study.has_forecast:
        if study.lead != "adaptive":
            return None
        text = f"{lead} predicted from past actuals alone. A forecast must beat this to be of use."
        return Finding("Forecast", "None was given", text)
    if worth is None:
        return None
    text = (
        f"{lead} costs {number(study.run.cost)} with it and {number(worth.cost_without)} without."
    )
    if worth.saving >= (UNSEEN if worth.share_of_possible >= CLEAR_SHARE else CHANCE):
        verdict = f"Saves a further {percent(worth.saving)}"
        if worth.share_of_possible <= 1 + UNSEEN:
            text += f" It closes {percent(worth.share_of_possible)} of the gap to the optimum."
    elif worth.saving <= -CHANCE:
        verdict = f"Raises the cost by {percent(-worth.saving)}"
    else:
        verdict = "Adds next to nothing"
    if (unaided := study.scores[NO_FORECAST].saving) >= UNSEEN:
        text += f" Past actuals alone save {percent(unaided)} over {_baseline(study)}."
    if missing := int((~np.isfinite(study.history.next_forecast)).any(axis=1).sum()):
        text += f" Values were missing for {steps(missing)}."
    if rejected := int(study.run.steps_with(Status.FORECAST_REJECTED).sum()):
        text += f" Wild values were set aside in {steps(rejected)}."
    return Finding("Forecast", verdict, text)


def _guard(study: Study) -> Finding | None:
    guard, lead = study.guard, title(study.lead)
    if guard is None:
        text = f"Nothing bounds what bad advice can cost {lead}."
        return Finding("Guard", "Off", text) if study.lead == "adaptive" else None
    # In the line-up the guard's baseline is the study's. Users' own runs may pair them otherwise.
    trusted = _baseline(study) if NO_GUARD in study.runs else "its baseline"
    bound = f"{1 + guard.slack:g} times that of {trusted}"
    bound += f", plus {number(guard.allowance)}" if guard.allowance else ""
    verdict = guard.guarantee.capitalize()
    if not study.run.has_optimum:
        verdict += " on the linear model only" if guard.guarantee == "guaranteed" else ""
        text = f"It aims to keep the cost so far within {bound}, which is not proved on this plant."
    elif guard.guarantee == "guaranteed":
        text = f"At every step the cost so far is at most {bound}."
    else:
        text = f"It aims to keep the cost so far within {bound}. Limits or faults void the proof."
    if not math.isnan(guard.worst_ratio):
        worst = "infinite" if math.isinf(guard.worst_ratio) else ratio(guard.worst_ratio)
        text += f" The worst ratio to {_baseline(study)} was {worst}."
    if guard.last_active_step is None:
        return Finding("Guard", verdict, f"{text} It never stepped in.")
    text += f" It acted in {steps(guard.active_steps)}, last in step {guard.last_active_step:,}"
    if math.isfinite(guard.cost):
        text += f", and {'cost' if guard.cost > 0 else 'saved'} {number(abs(guard.cost), 3)}"
        if study.run.cost > study.negligible_cost:
            share = abs(guard.cost) / study.run.cost
            text += f" ({percent(share) if share >= UNSEEN else 'under 0.1%'} of the cost)"
            if guard.cost > DEAR_GUARD * study.run.cost:
                text += ". An allowance lets it follow advice sooner"
    return Finding("Guard", verdict, f"{text}.")


def _limits(study: Study) -> Finding | None:
    system, run, lead = study.history.system, study.run, title(study.lead)
    if not system.has_limits:
        return None
    sentences = []
    if system.has_input_limits:
        bound = int(run.steps_with(Status.INPUT_LIMIT).sum())
        held = f"held an input at its limit in {steps(bound)}"
        sentences.append(f"{lead} {held if bound else 'never reached an input limit'}.")
    if system.has_state_limits and study.baseline not in (None, study.lead):
        broken = study.scores[study.baseline or ""].violations
        how = f"broken in {steps(broken)}" if broken else "always kept"
        sentences.append(f"Under {_baseline(study)} the state limits were {how}.")
    if any(score.violations and score.ratio < 1 for score in study.scores.values()):
        sentences.append("A run that breaks them can cost less than the optimum.")
    if failed := int(run.steps_with(Status.SOLVER_FALLBACK).sum()):
        sentences.append(f"The solver fell back on a clipped plan in {steps(failed)}.")
    verdict = f"Broken in {steps(run.violations)}" if run.violations else "Always kept"
    return Finding("Limits", verdict, " ".join(sentences))
