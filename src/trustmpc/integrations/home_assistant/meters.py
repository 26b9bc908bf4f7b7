"""A site's load and solar power, from the meters of the Energy dashboard."""

from typing import Any

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.integrations.home_assistant.client import Client, RefusedError
from trustmpc.integrations.home_assistant.config import energy_sources
from trustmpc.integrations.home_assistant.history import metered_powers

# For each flow, its type of source in the dashboard, and the keys that may name its meters.
FLOWS = {
    "import": ("grid", ["from"]),
    "export": ("grid", ["to"]),
    "solar": ("solar", ["from"]),
    "charged": ("battery", ["to", "from_grid", "from_solar"]),
    "discharged": ("battery", ["from", "to_home", "to_grid"]),
}


def dashboard_meters(client: Client) -> dict[str, list[str]]:
    """Return the meters of each flow."""
    found, listed = {}, energy_sources(client, *(kind for kind, _ in FLOWS.values()))
    for flow, (kind, keys) in FLOWS.items():
        sources = [source for source in listed if source["type"] == kind]
        # Before 2026, a grid connection listed its meters.
        sources += [each for source in sources for each in source.get(f"flow_{keys[0]}", ())]
        named = (source.get(f"stat_energy_{key}") for source in sources for key in keys)
        found[flow] = [meter for meter in named if meter]
    return found


def checked_meters(client: Client, given: dict[str, Any]) -> dict[str, list[str]]:
    """Return the dashboard's meters, overruled by those that a config names."""
    meters = dashboard_meters(client)
    meters |= {flow: names if isinstance(names, list) else [names] for flow, names in given.items()}
    for flow in ("import", "charged", "discharged"):
        if not meters[flow]:
            raise DataError(
                f"no meter is known for {flow!r}; add the grid and the battery to the Energy "
                f'dashboard, or {flow} = "sensor.x" under [battery.meters]'
            )
    return meters


def read_flows(
    client: Client, meters: dict[str, list[str]], edges: pd.DatetimeIndex
) -> pd.DataFrame:
    """Return each step's `load`, `solar`, `grid` and `battery` in kW. The last is its charging."""
    flow = metered_powers(client, meters, edges)
    grid, battery = flow["import"] - flow["export"], flow["charged"] - flow["discharged"]
    # Many solar inverters are unavailable at night. Load less solar power is right regardless.
    solar = np.nan_to_num(flow["solar"])
    load = grid - battery + solar
    return pd.DataFrame(
        {"load": load, "solar": solar, "grid": grid, "battery": battery}, edges[:-1]
    )


def solar_forecast(client: Client) -> pd.Series | None:
    """Return the dashboard's forecasts added up, as mean kW by the hour."""
    try:
        forecasts = client.ask("energy/solar_forecast").values()
    except RefusedError:
        return None
    pairs = [pair for each in forecasts for pair in each["wh_hours"].items()]
    if not pairs:
        return None
    starts = pd.to_datetime([time for time, _ in pairs], utc=True, format="ISO8601")
    hours = pd.Series([energy for _, energy in pairs], starts, dtype=float).resample("h").sum()
    # Forecasts leave out the night, which the sum has made zero between days. So are both ends.
    night = pd.Timedelta(hours=8)
    whole = pd.date_range(hours.index[0] - night, hours.index[-1] + night, freq="h")
    return hours.reindex(whole, fill_value=0.0) / 1000
