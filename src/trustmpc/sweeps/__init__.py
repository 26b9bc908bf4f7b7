"""Many backtests at once, on all cores or on many machines."""

from trustmpc.sweeps.site import Site
from trustmpc.sweeps.sweep import sweep

__all__ = ["Site", "sweep"]
