"""Controllers: thin, named assemblies of trust rules, planners and guards."""

from trustmpc.controllers.adaptive import Adaptive
from trustmpc.controllers.classic import LQR, PI, FixedGain
from trustmpc.controllers.combiners import Mix, Projection, Switching
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.guard import Guard
from trustmpc.controllers.mpc import (
    GAPS,
    MPC,
    Confident,
    Disentangled,
    OffsetFree,
    SelfTuning,
    Threshold,
)
from trustmpc.controllers.nesting import Custom
from trustmpc.controllers.planned import PlannedController
from trustmpc.controllers.policy import Policy, last_error
from trustmpc.controllers.shield import Shield
from trustmpc.controllers.tube import TubeMPC

__all__ = [
    "GAPS",
    "LQR",
    "MPC",
    "PI",
    "Adaptive",
    "Confident",
    "Controller",
    "Custom",
    "Disentangled",
    "FixedGain",
    "Guard",
    "Mix",
    "OffsetFree",
    "PlannedController",
    "Policy",
    "Projection",
    "SelfTuning",
    "Shield",
    "Switching",
    "Threshold",
    "TubeMPC",
    "last_error",
]
