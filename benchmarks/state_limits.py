"""The worst step of MPC with state limits, beside sparse PIQP on the same problem.

The disturbance grows until the limits cannot be met. PIQP keeps its workspace, as a user's would.
Each step counts at the least of its times, and a tool's figure is its slowest step.
"""

import tracemalloc
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import trustmpc as tm
from benchmarks.limits import replay
from benchmarks.timing import table

# States, inputs and horizon.
SIZES = [(1, 1, 24), (1, 1, 288), (1, 1, 2880), (4, 2, 24), (4, 2, 288), (4, 2, 2880)]
SIZES += [(20, 4, 24), (20, 4, 288), (20, 4, 2880)]
# The price of passing a state limit for PIQP. A higher one costs it more iterations.
PRICE = 1e4


def plant(n, m, rng):
    A, B = rng.normal(size=(n, n)), rng.normal(size=(n, m))
    A, B = (1, 1) if n == 1 else (0.95 * A / np.abs(np.linalg.eigvals(A)).max(), B)
    return tm.LinearSystem(A, B, Q=0.1, R=1, u_min=-1, u_max=1, x_min=-1, x_max=1)


def with_piqp(system, horizon):
    """Return a step function. A stage holds the input, the next state and its violation."""
    import piqp

    n, m, stages, one = system.n, system.m, sparse.eye(horizon), np.eye(system.n)
    cost = sparse.kron(stages, sparse.block_diag([system.R, system.Q, 0 * one]), format="lil")
    cost[-2 * n : -n, -2 * n : -n] = system.P
    dynamics = sparse.kron(stages, np.hstack([-system.B, one, 0 * one]))
    dynamics += sparse.kron(
        sparse.eye(horizon, k=-1), np.hstack([0 * system.B, -system.A, 0 * one])
    )
    limits = sparse.kron(stages, np.block([[0 * system.B, one, -one], [0 * system.B, -one, -one]]))
    cost, dynamics, limits = (sparse.csc_matrix(part) for part in (cost, dynamics, limits))
    for part in (cost, dynamics, limits):
        part.eliminate_zeros()
    slope = np.tile(np.r_[np.zeros(m + n), PRICE * np.sqrt(system.P.diagonal())], horizon)
    low = np.tile(np.r_[system.u_min, np.full(n, -np.inf), np.zeros(n)], horizon)
    high = np.tile(np.r_[system.u_max, np.full(2 * n, np.inf)], horizon)
    solver, ones = piqp.SparseSolver(), np.ones(2 * n * horizon)
    solver.setup(cost, slope, dynamics, np.zeros(n * horizon), limits, None, ones, low, high)

    def step(x, forecast):
        w = forecast.ravel().copy()
        w[:n] += system.A @ x
        solver.update(b=w)
        solver.solve()
        return solver.result.x[:m].copy()

    return step


def measure(n, m, horizon, seed=0):
    rng = np.random.default_rng(seed)
    system, long = plant(n, m, rng), n * horizon > 2000
    steps, rounds = (3, 1) if long else (30, 3)
    times = np.arange(steps + horizon)
    actual = np.sin(np.outer(times, rng.uniform(0.05, 0.5, n)) + rng.uniform(0, 7, n))
    actual += 0.3 * rng.normal(size=actual.shape)
    sizes = np.linspace(0.5, 2, steps)
    calls = [(rng.uniform(-1, 1, n), s * actual[t : t + horizon]) for t, s in enumerate(sizes)]

    tm.MPC(system, horizon)  # Loading compiled code is no part of a plan's memory.
    tracemalloc.start()
    controller = tm.MPC(system, horizon)
    controller.step(*calls[-1])
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tm.Status.LIMIT_UNMET in controller.status

    runs = [
        [replay(step, calls) for _ in range(rounds)]
        for step in (controller.step, with_piqp(system, horizon))
    ]
    ours, theirs = (np.min([times for times, _ in run], axis=0).max() / 1e3 for run in runs)
    return {
        **{"n": n, "m": m, "horizon": horizon, "trustmpc": ours, "PIQP": theirs},
        **{"times ours": theirs / ours, "our MB": memory / 1e6},
        "median difference in input": np.median(np.abs(runs[0][0][1] - runs[1][0][1])),
    }


def main():
    if not find_spec("piqp"):
        print("Skipped: PIQP is absent; install it with `uv sync --group peers`.")
        return
    with threadpool_limits(1):
        table("The worst step with state limits, milliseconds", [measure(*size) for size in SIZES])


if __name__ == "__main__":
    main()
