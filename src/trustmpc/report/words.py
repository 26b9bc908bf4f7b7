"""A study's answer in sentences, for the terminal and the page alike."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from trustmpc.controllers import Adaptive
from trustmpc.evaluation.study import Study
from trustmpc.io import names
from trustmpc.report.formats import CHANCE, UNSEEN, compared, number, percent, ratio, steps, title
from trustmpc.report.page import Card
from trustmpc.report.tables import ranges, reading
from trustmpc.stepping import Status
from trustmpc.system import OutputSystem

# A saving below CHANCE still counts if it is this much of all that was left to save.
CLEAR_SHARE = 0.15
# A guard that takes more than this share of the cost is worth loosening.
DEAR_GUARD = 0.05
_POWERS: dict[object, str] = {names.unit(unit): unit for unit in ("W", "kW", "MW", "GW")}


def headline(study: Study) -> str:
    """Answer the main question. Broken limits and a passed bound come before any saving."""
    subject, score = title(study.subject), study.scores[study.subject]
    if math.isinf(score.cost):
        return f"{subject} diverged."
    faults = []
    if score.violations:
        share = score.violations / study.history.measured.sum()
        where = f"{percent(share)} of the steps" if share >= UNSEEN else steps(score.violations)
        faults.append(f"broke the {reading(study.history.system)} limits in {where}")
    if study.guard and study.guard.bound_passed:
        faults.append("passed the bound of its guard")
    cost = _against_baseline(study, study.subject)
    if faults:
        return f"{subject} {' and '.join(faults)}. It {cost}."
    if score.saving >= UNSEEN and score.share_of_possible <= 1 + UNSEEN:
        cost += f", which is {percent(score.share_of_possible)} of the possible saving"
    return f"{subject} {cost}."


def context(study: Study, channels: Sequence[str]) -> str:
    """Say what the result is and what it takes, how the others did, and what the optimum is."""
    apart = (study.subject, study.baseline, study.without_forecast, study.without_guard)
    others = [name for name in study.runs if name not in apart]
    sentences = [f"{title(name)} {_against_baseline(study, name)}." for name in others[:6]]
    if study.has_forecast and {"lqr", "mpc"} <= study.runs.keys():
        tuned = " Self-tuning learns how far to believe it." * ("self-tuning" in study.runs)
        sentences.insert(0, f"LQR ignores the forecast, and MPC believes it.{tuned}")
    kind = "not money" if study.history.price is None else "plus the money spent"
    sentences.append(f"Cost means the plant's quadratic cost, {kind}.")
    if unscored := int(np.sum(~study.history.measured)):
        sentences.append(f"It leaves out {steps(unscored)} whose actuals were interpolated.")
    if math.isnan(study.optimal_cost):
        why = "within these limits" if study.run.has_optimum else "on a nonlinear plant"
        sentences.append(f"No optimum is known {why}, so no ratio to it is given.")
    elif abs(study.optimal_cost) <= study.negligible_cost:
        sentences.append("Perfect foresight would cost nothing, so no ratio to it is given.")
    else:
        sentences.append(f"Perfect foresight would cost {number(study.optimal_cost)}.")
    return " ".join([*sentences, *_store(study, channels)])


def cards(study: Study) -> list[Card]:
    """Return what there is to say of the limits, the model, money, the forecast and the guard."""
    return [
        found for find in (_limits, _model, _money, _forecast, _guard) if (found := find(study))
    ]


def assumptions(study: Study) -> Iterator[str]:
    """State what the figures rest on."""
    system, forecast = study.history.system, study.history.forecast
    yield (
        "Cost is the plant's quadratic cost on its states and inputs, summed over the steps, plus "
        "a cost on the last state. The letters k, M, G and T stand for thousands, millions, "
        "billions and trillions."
    )
    if study.history.price is not None:
        yield "Price times input is added to it. Prices are known a horizon ahead."
    if study.run.has_optimum:
        follows = "differs from" if study.history.true_plant else "follows exactly"
        noisy = "with simulated noise" if len(study.history.noise) else "without error"
        yield (
            f"The plant {follows} the controllers' model, and is measured {noisy}. "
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
    if len(study.history.source_names or ()) > 1:
        yield (
            "Adaptive weighs the sources itself. The other controllers get their plain mean, which "
            "is what this page calls the forecast."
        )
    yield "Each controller starts untrained, and learns only from what has already happened."
    if not study.history.measured.all():
        yield (
            "A step whose actual was interpolated is run, but is neither learned from nor scored. "
            "Only the guard's bound and worst ratio count it."
        )
    if system.has_state_limits:
        yield f"Breaking the {reading(system)} limits is counted, but adds nothing to the cost."
    if study.guard and study.shows_the_bound and not study.guard.includes_terminal_cost:
        yield "Qf is not P, so the guard's bound and worst ratio leave out the last state's cost."


def _against_baseline(study: Study, name: str) -> str:
    score = study.scores[name]
    if math.isinf(score.cost):
        return "diverged"
    if study.baseline in (None, name):
        return f"costs {number(score.cost)}"
    usual = _baseline(study)
    if math.isinf(study.scores[study.baseline or name].cost):
        return f"costs {number(score.cost)}, while {usual} diverged"
    if math.isnan(score.saving):
        ours, theirs = (
            "nothing" if abs(cost) <= study.negligible_cost else number(cost)
            for cost in (score.cost, study.scores[study.baseline or name].cost)
        )
        other = f"like {usual}" if ours == theirs else f"while {usual} costs {theirs}"
        return f"costs {ours}, {other}"
    return f"costs {compared(score.saving, usual)}"


def _baseline(study: Study) -> str:
    return title(study.baseline or "its baseline")


def _store(study: Study, channels: Sequence[str]) -> Iterator[str]:
    """Give the size of store that the result implies, if the plant is a store for each channel."""
    system, one = study.history.system, np.eye(study.history.system.n)
    ideal = all(np.array_equal(matrix, one) for matrix in (system.A, system.B, -system.E))
    if not ideal or math.isinf(study.run.cost):
        return
    c, store = max(enumerate(ranges(study.run, "states")), key=lambda pair: pair[1].largest_ramp)
    capacity, time = store.highest - store.lowest, "steps"
    if system.dt:
        capacity, time = capacity * system.dt / 3600, "hours"
    power, energy = f"in the unit of {channels[c]}", f"in that unit times {time}"
    if unit := _POWERS.get(names.unit(channels[c])):
        power, energy = unit, f"{unit}h" if system.dt else f"{unit} times steps"
    yield (
        f"The result needs {'a store' if system.n == 1 else 'stores, the largest'} with a power of "
        f"{number(store.largest_ramp, 3)} {power}, and a capacity of "
        f"{number(capacity, 3)} {energy}."
    )


def _forecast(study: Study) -> Card | None:
    subject, worth = title(study.subject), study.forecast_worth
    if not study.has_forecast:
        if not isinstance(study.run.controller, Adaptive):
            return None
        text = (
            f"{subject} predicted from past actuals alone. A forecast must beat this to be of use."
        )
        return Card("Forecast", "None was given", text)
    if worth is None or study.without_forecast is None:
        return None
    costs = f"{number(study.run.cost)} with it and {number(worth.cost_without)} without"
    text = f"{subject} costs {costs}."
    if worth.saving >= (UNSEEN if worth.share_of_possible >= CLEAR_SHARE else CHANCE):
        verdict = f"Saves a further {percent(worth.saving)}"
        if worth.share_of_possible <= 1 + UNSEEN:
            text += f" It closes {percent(worth.share_of_possible)} of the gap to the optimum."
    elif worth.saving <= -CHANCE:
        verdict = f"Raises the cost by {percent(-worth.saving)}"
    else:
        verdict = "Adds next to nothing"
    if (unaided := study.scores[study.without_forecast].saving) >= UNSEEN:
        text += f" Past actuals alone save {percent(unaided)} over {_baseline(study)}."
    if missing := int((~np.isfinite(study.history.next_forecast)).any(axis=1).sum()):
        text += f" Values were missing for {steps(missing)}."
    if rejected := int(study.run.steps_with(Status.FORECAST_REJECTED).sum()):
        text += f" Wild values were set aside in {steps(rejected)}."
    return Card("Forecast", verdict, text)


def _guard(study: Study) -> Card | None:
    guard, subject = study.guard, title(study.subject)
    if guard is None:
        text = f"Nothing bounds what bad advice can cost {subject}."
        return Card("Guard", "Off", text) if isinstance(study.run.controller, Adaptive) else None
    usual = _baseline(study) if study.guards_the_baseline else "its baseline"
    bound = f"{1 + guard.slack:g} times that of {usual}"
    bound += f", plus {number(guard.allowance)}" if guard.allowance else ""
    verdict = guard.guarantee.capitalize()
    if not study.run.has_optimum or study.history.true_plant:
        verdict += " on the linear model only" if guard.guarantee == "guaranteed" else ""
        text = f"It aims to keep the cost so far within {bound}, which is not proved on this plant."
    elif guard.guarantee == "guaranteed":
        text = f"At every step the cost so far is at most {bound}."
        if isinstance(study.history.system, OutputSystem):
            text += " The bound is on the estimated state. The true cost keeps it on average."
        if study.history.price is not None:
            text += " The slack applies to the absolute value of the baseline's money."
    else:
        text = f"It aims to keep the cost so far within {bound}. Limits or faults void the proof."
    if guard.bound_passed:
        verdict = "Bound passed"
    if not math.isnan(guard.worst_ratio):
        worst = "infinite" if math.isinf(guard.worst_ratio) else ratio(guard.worst_ratio)
        other = _baseline(study) if study.shows_the_bound else usual
        text += f" The worst ratio to {other} was {worst}."
    if guard.last_active_step is None:
        return Card("Guard", verdict, f"{text} It never stepped in.")
    text += f" It acted in {steps(guard.active_steps)}, up to step {guard.last_active_step:,}"
    if math.isfinite(guard.cost):
        text += f", and {'cost' if guard.cost > 0 else 'saved'} {number(abs(guard.cost), 3)}"
        if study.run.cost > study.negligible_cost:
            share = abs(guard.cost) / study.run.cost
            text += f" ({percent(share) if share >= UNSEEN else 'under 0.1%'} of the cost)"
            if guard.cost > DEAR_GUARD * study.run.cost:
                text += ". An allowance lets it follow advice sooner"
    return Card("Guard", verdict, f"{text}.")


def _money(study: Study) -> Card | None:
    if math.isnan(ours := study.run.money) or study.baseline in (None, study.subject):
        return None
    usual, theirs = _baseline(study), study.scores[study.baseline or ""].money
    verdict = f"Spends {compared(1 - ours / theirs, usual) if theirs > 0 else number(ours)}"
    text = f"{title(study.subject)} spends {number(ours)}, and {usual} {number(theirs)}."
    return Card("Money", verdict, text)


def _model(study: Study) -> Card | None:
    if not (suspect := int(study.run.steps_with(Status.MODEL_SUSPECT).sum())):
        return None
    text = (
        "The disturbances fell when the guard withdrew the advice, so it followed only a share of "
        "that. Check the model's gains and delays against the plant."
    )
    return Card("Model", f"Suspect in {steps(suspect)}", text)


def _limits(study: Study) -> Card | None:
    system, run, subject = study.history.plant, study.run, title(study.subject)
    if not system.has_limits:
        return None
    sentences = []
    if run.violations and math.isfinite(run.cost):
        name = study.history.system.state_names[i := int(run.discomfort.argmax())]
        sentences.append(f"The most was {number(run.outside_limits[:, i].max(), 3)}, for {name}.")
    if system.has_input_limits:
        bound = int(run.steps_with(Status.INPUT_LIMIT).sum())
        held = f"held an input at its limit in {steps(bound)}"
        sentences.append(f"{subject} {held if bound else 'never reached an input limit'}.")
    if system.has_state_limits and study.baseline not in (None, study.subject):
        broken = study.scores[study.baseline or ""].violations
        how = f"broken in {steps(broken)}" if broken else "always kept"
        sentences.append(f"Under {_baseline(study)} the {reading(system)} limits were {how}.")
    if any(score.violations and score.ratio < 1 for score in study.scores.values()):
        sentences.append("A run that breaks them can cost less than the optimum.")
    if failed := int(run.steps_with(Status.SOLVER_FALLBACK).sum()):
        sentences.append(f"The solver fell back on a clipped plan in {steps(failed)}.")
    verdict = f"Broken in {steps(run.violations)}" if run.violations else "Always kept"
    return Card("Limits", verdict, " ".join(sentences))
