"""The controllers of linear plants in format 2: their estimators, planners and guards."""

from trustmpc.saving.migration.learners import Fields
from trustmpc.saving.migration.renaming import Dropped, renamed_anywhere

GONE = Dropped("the rule that needed it has gone")

FIELDS: dict[str, str | Dropped] = {
    "overrides/": Dropped("the usual size of the input is learned again within a few steps"),
    **dict.fromkeys(
        ["monitor/norm", "monitor/cuts", "evidence/predicts", "recovery/advantage"], GONE
    ),
}


def state(old: Fields) -> Fields:
    return renamed_anywhere(old, FIELDS)
