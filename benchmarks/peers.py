"""Plain MPC as users write it with other tools.

Each builder takes a plant and a horizon, and returns `step(x, forecast)`. It keeps the plant's
input limits, if there are any. State limits, references and drift are left out. All that can be
computed ahead is, and each solver keeps its workspace and its warm start.
"""

import importlib.util
import warnings

import daqp
import numpy as np
from scipy import linalg, sparse

# OSQP's default of 1e-3 gives inputs that are wrong in the third digit.
OSQP_SETTINGS = {"eps_abs": 1e-5, "eps_rel": 1e-5, "polishing": False, "verbose": False}


def numpy_gains(system, horizon):
    """Precomputed gains. It ignores limits."""
    readout, gains = np.linalg.solve(system.M, system.B.T), []
    for _ in range(horizon):
        gains.append(readout @ system.P @ system.E)
        readout = readout @ system.F.T
    K, G = -system.K, -np.hstack(gains)
    offset = -G @ np.tile(system.nominal, horizon)
    if offset.any():
        return lambda x, forecast: K.dot(x) + G.dot(forecast.ravel()) + offset
    return lambda x, forecast: K.dot(x) + G.dot(forecast.ravel())


def daqp_in_inputs(system, horizon):
    """DAQP with the inputs as unknowns, so that limits are simple bounds. For stable plants."""
    hessian, slope, _, _ = _condense(system, horizon, np.zeros_like(system.K))
    low, high = _bounds(system, horizon)
    model, m = daqp.Model(), system.m
    model.setup(hessian, np.zeros(len(low)), np.zeros((0, len(low))), high, low)
    gradient = _affine(system, slope)

    def step(x, forecast):
        model.update(f=gradient(x, forecast))
        return model.solve()[0][:m]

    return step


def daqp_around_lqr(system, horizon):
    """DAQP on the departure from the plan without limits, so that only the bounds change."""
    hessian, slope, moved, given = _condense(system, horizon, system.K)
    free_plan = _affine(system, given - moved @ np.linalg.solve(hessian, slope))
    low, high = _bounds(system, horizon)
    model, m = daqp.Model(), system.m
    model.setup(np.kron(np.eye(horizon), system.M), np.zeros(len(low)), moved, high, low)

    def step(x, forecast):
        free = free_plan(x, forecast)
        model.update(bupper=high - free, blower=low - free)
        return free[:m] + model.solve()[0][:m]

    return step


def osqp_condensed(system, horizon):
    """OSQP with the inputs as unknowns. For stable plants."""
    hessian, slope, _, _ = _condense(system, horizon, np.zeros_like(system.K))
    model = _osqp(hessian, sparse.eye(len(hessian)), *_bounds(system, horizon))
    gradient = _affine(system, slope)

    def step(x, forecast):
        model.update(q=gradient(x, forecast))
        return model.solve(raise_error=False).x[: system.m]

    return step


def osqp_sparse(system, horizon):
    """OSQP with inputs and states as unknowns, as in its own MPC example."""
    n, each = system.n, sparse.eye(horizon)
    cost = sparse.block_diag([system.R] * horizon + [system.Q] * (horizon - 1) + [system.P])
    states = sparse.eye(horizon * n) - sparse.kron(sparse.eye(horizon, k=-1), system.A)
    rules = sparse.bmat(
        [[-sparse.kron(each, system.B), states], [sparse.eye(horizon * system.m), None]]
    )
    low, high = (np.pad(bound, (horizon * n, 0)) for bound in _bounds(system, horizon))
    # With this many equations it converges sooner without over-relaxation.
    model = _osqp(cost, rules, low, high, alpha=1.0)

    def step(x, forecast):
        disturbances = (forecast - system.nominal) @ system.E.T
        disturbances[0] += system.A @ x
        low[: disturbances.size] = high[: disturbances.size] = disturbances.ravel()
        model.update(l=low, u=high)
        return model.solve(raise_error=False).x[: system.m]

    return step


def cvxpy_parametrised(system, horizon):
    """CVXPY, compiled once with parameters and solved by warm-started OSQP."""
    import cvxpy as cp

    start, disturbances = cp.Parameter(system.n), cp.Parameter((horizon, system.n))
    x, u = cp.Variable((horizon + 1, system.n)), cp.Variable((horizon, system.m))
    weighed = [(x[:-1], system.Q), (u, system.R), (x[-1], system.P)]
    cost = sum(cp.sum_squares(v @ linalg.sqrtm(weight).real) for v, weight in weighed)
    rules = [x[0] == start, x[1:] == x[:-1] @ system.A.T + u @ system.B.T + disturbances]
    if system.has_input_limits:
        low, high = (bound.reshape(horizon, -1) for bound in _bounds(system, horizon))
        rules += [u >= low, u <= high]
    problem = cp.Problem(cp.Minimize(cost), rules)

    def step(state, forecast):
        start.value, disturbances.value = state, (forecast - system.nominal) @ system.E.T
        problem.solve(cp.OSQP, warm_start=True, **OSQP_SETTINGS)
        return u.value[0]

    return step


def do_mpc_ipopt(system, horizon):
    """do-mpc with its default solver, IPOPT, and the forecast as a time-varying parameter."""
    warnings.filterwarnings("ignore", module="casadi|do_mpc")
    import casadi
    import do_mpc

    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", system.n), model.set_variable("_u", "u", system.m)
    w = model.set_variable("_tvp", "w", system.n)
    A, B, Q, R, P = (casadi.DM(getattr(system, name)) for name in "ABQRP")
    model.set_rhs("x", A @ x + B @ u + w)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=horizon, t_step=1.0, store_full_solution=False)
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(mterm=x.T @ P @ x, lterm=x.T @ Q @ x + u.T @ R @ u)
    mpc.set_rterm(u=0.0)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = system.u_min, system.u_max
    disturbances = mpc.get_tvp_template()
    mpc.set_tvp_fun(lambda time: disturbances)
    mpc.setup()
    mpc.set_initial_guess()

    def step(state, forecast):
        w = (forecast - system.nominal) @ system.E.T
        disturbances.master = casadi.DM(np.append(w, state * 0))
        return mpc.make_step(state[:, None]).ravel()

    return step


def solvers():
    """Return the builders of each installed tool that keeps limits. Time all, and take the best."""
    found = {
        "DAQP": [daqp_in_inputs, daqp_around_lqr],
        "OSQP": [osqp_condensed, osqp_sparse],
        "CVXPY": [cvxpy_parametrised],
        "do-mpc": [do_mpc_ipopt],
    }
    for name in list(found):
        if not importlib.util.find_spec(name.lower().replace("-", "_")):
            print(f"{name} is not installed, so it is left out.")
            del found[name]
    return found


def _condense(system, horizon, K):
    """Write the plan in c, where u = c - K x, and in p = (x, forecast - nominal).

    Returns H and G, of the cost c'H c / 2 + c'G p, and the two parts of u = moved c + given p.
    """
    n, m, k = system.n, system.m, system.k
    size = horizon * m
    x = np.eye(n, size + n + horizon * k, size)
    inputs, cost = [], np.zeros((size, x.shape[1]))
    for lead in range(horizon):
        u = np.eye(m, x.shape[1], lead * m) - K @ x
        x = system.A @ x + system.B @ u + system.E @ np.eye(k, x.shape[1], size + n + lead * k)
        weight = system.P if lead == horizon - 1 else system.Q
        both = np.vstack([u, x])
        cost += both[:, :size].T @ linalg.block_diag(system.R, weight) @ both
        inputs.append(u)
    halves = [*np.hsplit(cost, [size]), *np.hsplit(np.vstack(inputs), [size])]
    return [np.ascontiguousarray(half) for half in halves]


def _affine(system, matrix):
    """Return the function that multiplies (x, forecast - nominal) by a matrix."""
    of_state, of_forecast = (np.ascontiguousarray(M) for M in np.hsplit(matrix, [system.n]))
    # Subnormal entries would slow the product and change nothing.
    of_forecast[np.abs(of_forecast) < 1e-100] = 0.0

    def product(x, forecast):
        return of_state.dot(x) + of_forecast.dot(forecast.ravel())

    if system.nominal.any():
        return lambda x, forecast: product(x, forecast - system.nominal)
    return product


def _bounds(system, horizon):
    return np.tile(system.u_min, horizon), np.tile(system.u_max, horizon)


def _osqp(cost, rules, low, high, **settings):
    import osqp

    model, cost, rules = osqp.OSQP(), sparse.csc_matrix(cost), sparse.csc_matrix(rules)
    cost.eliminate_zeros()
    model.setup(cost, np.zeros(cost.shape[0]), rules, low, high, **OSQP_SETTINGS, **settings)
    return model
