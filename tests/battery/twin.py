"""A battery and its bill in plain Python and as a linear program, written from docs/battery.md."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from trustmpc.battery import Battery


def step(site, stored, levels, net_kw, buy, sell):
    """Return the next stored energy, the grid power and the bill."""
    charge_to, hold_above, fill_to, sell_to = levels
    eta, dt, low, high = site.efficiency**0.5, site.dt / 3600, site.minimum, site.capacity
    s = stored if stored < low else low + (stored - low) * (1 - site.self_discharge) ** dt
    n = net_kw * dt
    covering, filling = max(s - n / eta, min(s, hold_above)), min(s - n * eta, max(s, fill_to))
    wanted = min(max(covering if n > 0 else filling, charge_to), sell_to)
    drawn = (wanted - s) / eta if wanted > s else (wanted - s) * eta
    most_export = np.inf if site.export_limit is None else site.export_limit * dt
    most_import = np.inf if site.import_limit is None else site.import_limit * dt
    out = site.power if site.discharge_power is None else site.discharge_power
    drawn = np.clip(drawn, -most_export - n, most_import - n)
    drawn = np.clip(drawn, -out * dt, site.power * dt)
    drawn = np.clip(drawn, -max(s - low, 0) * eta, (high - s) / eta)
    grid = n + drawn
    if n < 0:
        allowed = 0 if site.curtail and sell < 0 else most_export
        grid += np.clip(-grid - allowed, 0, -n)
    bill = buy * max(grid, 0) - sell * max(-grid, 0) + site.wear * max(-drawn, 0)
    return s + (drawn * eta if drawn > 0 else drawn / eta), grid / dt, bill


def least_bill(site, net_kw, buy, sell, stored):
    """Solve for charge, discharge, import, export, curtailment and energy, with HiGHS."""
    steps, eta, dt = len(net_kw), site.efficiency**0.5, site.dt / 3600
    eye, kept = sparse.eye(steps), (1 - site.self_discharge) ** dt
    balance = [-eye, eye, eye, -eye, -eye, None]
    energy = [-eta * eye, eye / eta, None, None, None, eye - kept * sparse.eye(steps, k=-1)]
    start = np.zeros(steps)
    start[0] = kept * (stored - site.minimum)
    out = site.power if site.discharge_power is None else site.discharge_power
    surplus = np.maximum(-net_kw, 0) * dt
    limits = [np.inf if x is None else x * dt for x in (site.import_limit, site.export_limit)]
    spilled = surplus * (site.curtail or site.export_limit is not None)
    upper = [site.power * dt, out * dt, *limits, spilled, site.usable]
    costs = [0, site.wear, buy, -sell, 0, 0]
    upper, costs = (
        np.concatenate([np.broadcast_to(x, steps) for x in xs]) for xs in (upper, costs)
    )
    matrix, right = sparse.bmat([balance, energy]), np.r_[net_kw * dt, start]
    result = linprog(costs, A_eq=matrix, b_eq=right, bounds=np.c_[np.zeros(len(upper)), upper])
    assert result.status == 0
    return result.fun


def random_site(rng, **fixed):
    def sometimes(value, otherwise):
        return value if rng.random() < 0.4 else otherwise

    capacity = 10 ** rng.uniform(0, 1.5)
    arguments = {
        "power": capacity * 10 ** rng.uniform(-1, 0.3),
        "efficiency": sometimes(1.0, rng.uniform(0.5, 1)),
        "dt": rng.choice([1800, 3600, 4 * 3600]),
        "minimum": sometimes(rng.uniform(0, 0.6) * capacity, 0),
        "discharge_power": sometimes(capacity * rng.uniform(0, 1), None),
        "wear": sometimes(rng.uniform(0, 0.2), 0),
        "self_discharge": sometimes(rng.uniform(0, 0.05), 0),
        "import_limit": sometimes(rng.uniform(0, 8), None),
        "export_limit": sometimes(rng.uniform(0, 4), None),
        "curtail": sometimes(True, False),
    }
    return Battery(capacity, **arguments | fixed)


def random_feeds(rng, steps):
    """Return net loads and prices that may be negative, wild, or higher for selling."""
    net = rng.normal(rng.uniform(-1, 2), rng.uniform(0.1, 3), steps)
    buy = rng.normal(rng.uniform(0, 0.4), rng.choice([0, 0.05, 0.3]), steps)
    sell = buy - rng.normal(rng.uniform(-0.05, 0.3), rng.choice([0, 0.1]), steps)
    buy[rng.integers(steps)] *= rng.choice([1, 1, 1000, -30])
    return net, buy, sell
