"""Forecasts made from the disturbances alone: separate their sources, and forecast each one."""

from trustmpc.forecasting.pipeline import Pipeline
from trustmpc.forecasting.unmixing import GaussTD, LinearICA, Unmixer

__all__ = ["GaussTD", "LinearICA", "Pipeline", "Unmixer"]
