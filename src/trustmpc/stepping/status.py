"""What a controller reports of its last step."""

from enum import IntFlag, auto


class Status(IntFlag):
    """What happened in a step. Flags combine; test one with `Status.GUARD_ACTIVE in status`."""

    OK = 0
    FORECAST_MISSING = auto()
    """No entry of the forecast could be used."""
    FORECAST_SHORT = auto()
    """Some entries within the horizon were absent or not finite."""
    FORECAST_REJECTED = auto()
    """Some entries lay far outside anything that has happened, and were set aside."""
    MEASUREMENT_MISSING = auto()
    """Some entries of x were not finite, and were filled from the model."""
    ADVICE_FAILED = auto()
    """A policy or a plan gave no usable input, so the fallback was played."""
    GUARD_ACTIVE = auto()
    """The guard changed the proposed input."""
    INPUT_LIMIT = auto()
    """An input is at its limit."""
    STATE_LIMIT = auto()
    """A state limit shaped the plan."""
    LIMIT_UNMET = auto()
    """No plan keeps the state limits and their margins, so the least violation was planned."""
    SOLVER_FALLBACK = auto()
    """The QP solver failed, so the plan without limits was clipped."""
    PRICE_MISSING = auto()
    """This step's price was unknown. A battery played its fallback, and a plant guessed it."""
    ACTUAL_MISSING = auto()
    """A battery's guard has had no actual for the last step, and debited its worst case."""
    MODEL_MISMATCH = auto()
    """A battery's measured charge contradicts its model, so the guard plays the baseline."""
    MODEL_SUSPECT = auto()
    """Disturbances fell when the guard withdrew the advice, so it follows only a share of that."""
    FEED_REJECTED = auto()
    """A price or a load was set aside, since it seems to be false or in the wrong unit."""
    SENSOR_STUCK = auto()
    """A reading stays put although the plant must have moved, so it is treated as missing."""
    ACTUATOR_FAULT = auto()
    """The input was not applied as given, or had no effect. The guard withholds the advice."""

    def __str__(self) -> str:
        return (self.name or "ok").lower().replace("_", " ").replace("|", ", ")
