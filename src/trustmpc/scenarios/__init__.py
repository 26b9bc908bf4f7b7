"""Seeded plants and data for trying and comparing controllers."""

from trustmpc.scenarios.cartpole import CartPole, pushed_cartpole
from trustmpc.scenarios.published import (
    drone,
    ev_charging,
    improving_forecast,
    tracking,
    tracking_path,
    voltage,
)
from trustmpc.scenarios.scenario import Scenario
from trustmpc.scenarios.synthetic import mixed_channels, storage, white_noise

__all__ = [
    "CartPole",
    "Scenario",
    "drone",
    "ev_charging",
    "improving_forecast",
    "mixed_channels",
    "pushed_cartpole",
    "storage",
    "tracking",
    "tracking_path",
    "voltage",
    "white_noise",
]
