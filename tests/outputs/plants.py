"""Random plants with outputs, and a loop around them that is written from the stated equations."""

import numpy as np

import trustmpc as tm


def output_plant(seed, radius=0.85, **options):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(3, 3))
    A *= radius / np.abs(np.linalg.eigvals(A)).max()
    B, C, E = rng.normal(size=(3, 3, 2))
    return tm.OutputSystem(A, B, C.T, **{"Q": [1, 2], "R": 0.2, "E": E} | options)


def channels(seed, steps):
    rng = np.random.default_rng(seed)
    waves = np.sin(np.outer(np.arange(steps), [0.2, 0.45]) + rng.uniform(0, 7, 2))
    return 0.3 * waves + 0.05 * rng.normal(size=(steps, 2))


class Plant:
    """Starts at zero. `inputs` has all that were played."""

    def __init__(self, system, seed=0):
        self.A, self.B, self.C, self.E = (system.stated(name) for name in "ABCE")
        self.delay, self.noise = system.stated("delay").astype(int), system.noise
        self.x, self.inputs, self.rng = np.zeros(system.order), [], np.random.default_rng(seed)

    def read(self):
        return self.C @ self.x + self.noise * self.rng.normal(size=len(self.C))

    def late(self, t, j):
        return self.inputs[t][j] if t >= 0 else 0.0

    def move(self, u, actual):
        self.inputs.append(u)
        acting = [self.late(len(self.inputs) - 1 - delay, j) for j, delay in enumerate(self.delay)]
        self.x = self.A @ self.x + self.B @ acting + self.E @ actual
