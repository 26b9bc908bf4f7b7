"""Format 2, of trustmpc 0.2. Its layout is the present one, but some of its fields are not."""

from typing import Any

from trustmpc.saving.migration import format_2_battery, format_2_plant
from trustmpc.saving.migration.learners import Fields


def state(old: Fields, built: Any) -> Fields:
    """Return what a file kept, by its present names, for the controller that has been `built`."""
    convert = format_2_battery.state if hasattr(built, "site") else format_2_plant.state
    return convert(old)
