"""The battery controllers of format 2."""

import numpy as np

from trustmpc.saving.migration.learners import Fields
from trustmpc.saving.migration.renaming import Dropped, renamed_anywhere

FIELDS: dict[str, str | Dropped] = {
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


def state(old: Fields) -> Fields:
    values = renamed_anywhere(old, FIELDS)
    for name, value in list(values.items()):
        for ending, more in NEW_COLUMNS.items():
            if name.endswith(ending):
                columns = np.broadcast_to(more, (*value.shape[:-1], len(more)))
                values[name] = np.concatenate([value, columns], axis=-1)
        if name.endswith("books/first"):  # A step was final as soon as it was booked.
            values[name.removesuffix("first") + "final"] = value
    return values
