"""Several sources of one step's forecast, on their way to the rules that weigh them."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import copy, fill, is_finite
from trustmpc.correction import Sources
from trustmpc.errors import TrustMPCError


class SourcePanel(Part):
    """Holds the sources side by side. Every law is given their plain mean as its forecast."""

    stacked: Matrix
    """Laws read it as `now.sources`."""
    mean: Matrix

    def __init__(self, layout: Sources, horizon: int) -> None:
        self.layout = layout
        self.stacked = np.full((horizon, layout.width), np.nan)
        self.mean = np.zeros((horizon, layout.channels))

    @kernel
    def take(self, stacked: Matrix) -> int:
        """Hold the next step's sources, and return how many rows of `mean` are valid."""
        rows, channels = min(len(stacked), len(self.mean)), self.mean.shape[1]
        copy(flat(stacked[:rows]), flat(self.stacked))
        fill(flat(self.stacked[rows:]), np.nan)
        for lead in range(rows):
            for c in range(channels):
                total, count = 0.0, 0.0
                for s in range(stacked.shape[1] // channels):
                    value = stacked[lead, s * channels + c]
                    total += value if is_finite(value) else 0.0
                    count += is_finite(value)
                self.mean[lead, c] = total / count
        return rows


def panel_for(layouts: list[Sources], horizon: int) -> SourcePanel | None:
    """Return the panel for the rules of one controller, or None if none names its sources."""
    named = {layout.names: layout for layout in layouts if layout.names}
    if len(named) > 1:
        raise TrustMPCError(
            f"the controllers inside have different sources, {sorted(named)}; give all the same"
        )
    return SourcePanel(named.popitem()[1], horizon) if named else None
