"""A forecast on the wrong scale, in a corrector of format 1.

Format 1 left a forecast that was, say, half the actuals to its regressions. The present corrector
converts such a forecast first. Were it to do that after loading, the factor would be applied twice.
So the conversion is made here, and all that was learned is rewritten for the converted forecast.
"""

import numpy as np

from trustmpc.saving.migration.renaming import Fields

# The columns of format 1's features: the last value and the mean of the errors and of the actuals.
LAST_ERROR, MEAN_ERROR, LAST_ACTUAL, MEAN_ACTUAL = 3, 4, 7, 8
# A forecast is converted if that removes this share of the actuals' variance from its error.
WORTHWHILE = 0.1


def convert(learner: Fields, c: int, ends: np.ndarray) -> None:
    """Convert channel c's forecast if its scale is wrong. `ends` are those of the lead groups."""
    first = c * len(ends)
    gram = _symmetric(learner["advised/ridge/gram"][first])
    identity = np.eye(len(gram))
    actual = identity[LAST_ACTUAL] - identity[MEAN_ACTUAL]
    forecast = actual - (identity[LAST_ERROR] - identity[MEAN_ERROR])
    variance, covariance = forecast @ gram @ forecast, forecast @ gram @ actual
    total = actual @ gram @ actual
    scale = covariance / variance if variance > 0.0 else 1.0
    if min((scale - 1.0) ** 2 * variance, scale * covariance / 2) <= WORTHWHILE * total:
        return

    # The new features are T z, so their sums are T gram T' and T moment.
    T = _change_of_features(len(gram), scale)
    for problem, end in enumerate(ends, first):
        gram = T @ _symmetric(learner["advised/ridge/gram"][problem]) @ T.T
        moment = T @ learner["advised/ridge/moment"][problem]
        learner["advised/ridge/gram"][problem] = np.tril(gram)
        learner["advised/ridge/moment"][problem] = moment
        gram += 4.0 * learner["advised/noise"][problem] * end**0.5 * identity  # The penalty.
        sizes = sorted({1, 11, len(gram)})
        for model, size in zip(learner["advised/models"][problem], sizes, strict=True):
            model[:size] = np.linalg.lstsq(gram[:size, :size], moment[:size], rcond=None)[0]
    features = learner["queue/queued"][c, :, 1 : 1 + len(T)]
    features[:] = features @ T.T

    # The error becomes scale x error + (1 - scale) x actual - offset, which has a mean of zero.
    offset = scale * learner["errors/mean"][c] + (1.0 - scale) * learner["actuals/mean"][c]
    shifts = {"last": 1, "mean": 1, "recent": 1, "slope": 0, "weekly": 0, "profile": 1}
    for name, shifted in (shifts | {"expected": np.array([1, 1, 0])}).items():
        where = (c, slice(None), 0) if name in ("profile", "weekly") else c
        errors, actuals = learner[f"errors/{name}"], learner[f"actuals/{name}"]
        errors[where] = scale * errors[where] + (1.0 - scale) * actuals[where] - shifted * offset
    learner["health/scale"][c] *= scale
    learner["health/offset"][c] = scale * learner["health/offset"][c] + offset


def _change_of_features(count: int, scale: float) -> np.ndarray:
    """Return the matrix that turns the features of f into those of scale x f + offset."""
    T = np.eye(count)
    T[:3] *= scale
    periodic = zip(range(16, count), range(11, 16), strict=False)
    for error, actual in [*zip(range(3, 7), range(7, 11), strict=True), *periodic]:
        T[error, [error, actual]] = scale, 1.0 - scale
    offset = T[MEAN_ERROR].copy()
    T[0] += offset
    T[[LAST_ERROR, MEAN_ERROR]] -= offset
    return T


def _symmetric(lower: np.ndarray) -> np.ndarray:
    return np.tril(lower) + np.tril(lower, -1).T
