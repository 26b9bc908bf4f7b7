"""From a log of outputs and inputs to a plant."""

from trustmpc.identification.fit import Fit, identify

__all__ = ["Fit", "identify"]
