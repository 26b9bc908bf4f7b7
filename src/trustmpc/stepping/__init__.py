"""What happens in one step, whichever law chooses the input."""

from trustmpc.stepping.estimator import Estimator
from trustmpc.stepping.forecast import Forecast
from trustmpc.stepping.law import Law, StepContext, Transition, layers
from trustmpc.stepping.limits import InputLimits
from trustmpc.stepping.loop import Loop
from trustmpc.stepping.regulator import Regulator
from trustmpc.stepping.status import Status

__all__ = [
    "Estimator",
    "Forecast",
    "InputLimits",
    "Law",
    "Loop",
    "Regulator",
    "Status",
    "StepContext",
    "Transition",
    "layers",
]
