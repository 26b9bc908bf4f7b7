"""Results in words, as JSON, as figures and as one HTML page."""

from trustmpc.report.report import Report

__all__ = ["Report"]
