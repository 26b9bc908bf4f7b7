"""A pole on a cart: the usual nonlinear test of a controller with a crude model."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import positive, whole_number
from trustmpc.errors import PlantError
from trustmpc.scenarios.scenario import Scenario, forecast_errors
from trustmpc.system import LinearSystem
from trustmpc.system.linearise import linearise

GRAVITY = 9.8


@dataclass(frozen=True)
class CartPole:
    """The dynamics function of a cart-pole, in Euler steps of `dt` seconds.

    The state is (position, velocity, angle from upright, angular velocity) in metres, radians and
    seconds. The input is the force on the cart in newtons, limited to `max_force` unless that is
    None. `length` runs from the pivot to the pole's centre of mass.

    Examples
    --------
    >>> import trustmpc as tm
    >>> plant = CartPole()
    >>> crude = plant.with_masses_times(2).linearised()
    >>> run = tm.simulate(tm.LQR(crude), plant, x0=[0, 0, 0.1, 0], steps=500)
    >>> plant.fell(run.states)
    False
    """

    cart_mass: float = 1.0
    pole_mass: float = 0.1
    length: float = 2.0
    max_force: float | None = 10.0
    dt: float = 0.02

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or name != "max_force":
                positive(name, value, PlantError)

    def __call__(self, x: Vector, u: Vector) -> Vector:
        position, velocity, angle, spin = map(float, x)
        limit = self.max_force or math.inf
        force = min(max(float(u[0]), -limit), limit)
        mass, moment = self.cart_mass + self.pole_mass, self.pole_mass * self.length
        sin, cos = math.sin(angle), math.cos(angle)
        thrust = (force + moment * spin**2 * sin) / mass
        turning = (GRAVITY * sin - cos * thrust) / (4 / 3 * self.length - moment * cos**2 / mass)
        acceleration = thrust - moment * turning * cos / mass
        return np.array(
            [
                position + self.dt * velocity,
                velocity + self.dt * acceleration,
                angle + self.dt * spin,
                spin + self.dt * turning,
            ]
        )

    def with_masses_times(self, factor: float) -> Self:
        """Return a cart-pole whose two masses are wrong by this factor."""
        return replace(self, cart_mass=factor * self.cart_mass, pole_mass=factor * self.pole_mass)

    def linearised(self, **options: Any) -> LinearSystem:
        """Return the model at upright, with Q = 1 and R = 1e-4 unless `options` say otherwise."""
        usual = {"Q": 1.0, "R": 1e-4, "dt": self.dt}
        if self.max_force:
            usual |= {"u_min": -self.max_force, "u_max": self.max_force}
        return linearise(self, x=np.zeros(4), u=np.zeros(1), **(usual | options))

    @staticmethod
    def fell(states: Matrix) -> bool:
        """Tell whether the pole ever reached the horizontal, in states of shape (T+1, 4)."""
        return not (np.abs(states[:, 2]) < math.pi / 2).all()


def pushed_cartpole(
    *, steps: int = 200, push: float = 60.0, noise: float = 0.0, seed: int = 0
) -> tuple[CartPole, Scenario]:
    """Return a heavy cart-pole, and a steady force on its cart with a forecast, for `simulate`.

    The one channel is that force, `push`, in newtons, and each forecast is off by `noise` times a
    draw from N(0, 1). After Li, Yang, Qu, Shi, Yu, Wierman and Low, SIGMETRICS 2022. Theirs may
    differ.

    Examples
    --------
    >>> import trustmpc as tm
    >>> plant, scenario = pushed_cartpole()
    >>> data = {"actual": scenario.actual, "forecast": scenario.forecast}
    >>> run = tm.simulate(tm.SelfTuning(scenario.system, horizon=200), plant, **data)
    >>> run.trust[-1].round(1)
    array([1.])
    """
    plant = CartPole(cart_mass=10.0, pole_mass=1.0, length=10.0, max_force=None)
    system = plant.linearised(R=1e-3)
    actual = np.full((whole_number("steps", steps), 1), float(push))
    errors = forecast_errors(np.random.default_rng(seed), actual.shape, noise)
    return plant, Scenario("cart-pole", system.replace(E=system.B), actual, actual + errors)
