"""Format 2, of trustmpc 0.2. Its layout is the present one, but some of its fields are not."""

from typing import Any

import numpy as np

from trustmpc.saving.migration.renaming import Dropped, Fields, Names, renamed_anywhere

GONE = Dropped("the rule that needed it has gone")

PLANT: Names = {
    "overrides/": Dropped("the usual size of the input is learned again within a few steps"),
    **dict.fromkeys(
        ["monitor/norm", "monitor/cuts", "evidence/predicts", "recovery/advantage"], GONE
    ),
}
BATTERY: Names = {
    "battery/levels": "battery/action",
    "books/levels": "books/actions",
    "guard/mismatch": Dropped("the battery is now learned, and readings are compared with that"),
}
# Actions had no cap and no rate. The actuals, readings, bills and imports of steps were not kept.
NEW_COLUMNS = {
    "battery/action": [np.inf] * 2,
    "books/actions": [np.inf] * 2,
    "books/feeds": [np.nan] * 4,
    "books/risks": [0.0] * 2,
}


def state(old: Fields, built: Any) -> Fields:
    """Return what a file kept, by its present names, for the controller that has been `built`."""
    if not hasattr(built, "site"):
        return renamed_anywhere(old, PLANT)
    values = renamed_anywhere(old, BATTERY)
    for name, value in list(values.items()):
        for ending, more in NEW_COLUMNS.items():
            if name.endswith(ending):
                columns = np.broadcast_to(more, (*value.shape[:-1], len(more)))
                values[name] = np.concatenate([value, columns], axis=-1)
        if name.endswith("books/first"):  # A step was final as soon as it was booked.
            values[name.removesuffix("first") + "final"] = value
    return values
