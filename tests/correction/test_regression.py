import numpy as np
from numpy.testing import assert_allclose

from trustmpc.correction import regression


def test_each_rung_of_the_ridge_equals_dense_weighted_least_squares():
    rng = np.random.default_rng(0)
    z, y, weights = rng.normal(size=(80, 5)), rng.normal(size=80), rng.uniform(size=80)
    prior, penalty, models = np.array([0.3, 0, 0, 0, 0]), 2.0, np.zeros((3, 5))
    online = regression.Ridge(problems=2, sizes=[1, 3, 5], prior=prior)
    for t in range(80):
        online.add(1, z[t], y[t], weights[t])
    online.fit(1, penalty, models)

    weighted = z.T * weights * regression.FORGETTING ** np.arange(79, -1, -1)
    gram = weighted @ z
    gram += np.diag(penalty + regression.CONDITIONING * np.diag(gram))
    for model, size in zip(models, [1, 3, 5], strict=True):
        expected = np.linalg.solve(gram[:size, :size], (weighted @ y + penalty * prior)[:size])
        assert_allclose(model, np.pad(expected, (0, 5 - size)), atol=1e-12)


def test_the_mixture_follows_the_best_model_through_a_switch():
    rng, mix = np.random.default_rng(0), regression.Mixture(problems=1, models=3)
    leaders = []
    for t in range(1, 1041):
        errors = rng.normal(size=3) * ([0.1, 1, 1] if t <= 1000 else [1, 1, 0.1])
        mix.update(0, errors, 0.0, t, 1.0)
        leaders.append(mix.shares[0].argmax())
    assert (leaders[999], leaders[-1]) == (0, 2)
    assert_allclose(mix.shares.sum(), 1)
