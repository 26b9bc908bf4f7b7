"""Controllers: thin, named assemblies of trust rules, planners and guards."""

from trustmpc.controllers.controller import Controller
from trustmpc.controllers.disentangled import Disentangled
from trustmpc.controllers.guard import Guard
from trustmpc.controllers.lecture import LQR, MPC, Confident, SelfTuning
from trustmpc.controllers.planned import PlannedController
from trustmpc.controllers.rivals import GAPS, OffsetFree, Threshold

__all__ = [
    "GAPS",
    "LQR",
    "MPC",
    "Confident",
    "Controller",
    "Disentangled",
    "Guard",
    "OffsetFree",
    "PlannedController",
    "SelfTuning",
    "Threshold",
]
