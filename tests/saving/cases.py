"""Plants and runs that put every kind of state into a controller."""

import numpy as np

import trustmpc as tm
from tests.builders import BUILDERS, HORIZON, advance, random_plant, random_series
from trustmpc.saving.recipe import Writer

PLANTS = {
    "free": random_plant(1),
    "limited": random_plant(
        1,
        radius=1.02,
        u_min=[-0.9, -1.2],
        u_max=[1.0, 0.8],
        x_max=np.outer([1.0, 2.0, 3.0], [1.0, 1.5, 1.0]),
    ),
    "more channels than states": random_plant(
        3, n=2, m=1, k=4, radius=0.9, drift=0.2, reference=[0.3, -0.1], steady_input=True
    ),
}


def pipeline(system, **options):
    options = {"unmixer": tm.forecasting.GaussTD(), "lags": 3, "window": 24} | options
    return tm.forecasting.Pipeline(tm.Disentangled(system, HORIZON), refit_every=7, **options)


SAVEABLE = BUILDERS | {"Pipeline": pipeline}


def own_objects(controller):
    """Return the keywords that `load` needs for a controller."""
    writer = Writer([])
    writer.add(controller)
    return writer.given


def rough_run(controller, x, start, stop):
    """Step through outages, overrides and changes of reference. Return a row for each step, and x.

    What happens at a step depends only on its number, so a run can be cut anywhere.
    """
    system, rows = controller.system, []
    actual, forecast = random_series(2, system, steps=200)
    for t in range(start, stop):
        seen = np.where((t % 11 == 7) & (np.arange(system.n) == 0), np.nan, x)
        window = None if t % 13 == 12 else forecast[t : t + (2 if t % 9 == 4 else HORIZON)]
        reference = np.full((3, system.n), [[0.1], [0.2], [0.3]]) if t % 5 == 3 else None
        stuck = np.full(system.m, 0.1)
        u = controller.step(
            seen, window, reference=reference, applied=stuck if t % 17 == 14 else None
        )
        rows.append([*u, *shown(controller)])
        x = advance(system, x, stuck if t % 17 == 13 else u, actual[t])
    return np.array(rows), x


def shown(controller):
    """Return all that a user can read from a controller, as numbers."""
    guard = [controller.guarantee == "guaranteed", controller.credit, controller.worst_ratio]
    expected = controller.corrected_forecast[0]
    return [controller.status, *controller.trust, *expected, *(value or 0.0 for value in guard)]
