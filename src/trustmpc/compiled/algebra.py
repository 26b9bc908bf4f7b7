"""Small dense algebra for kernels. Results go into arrays that the caller owns."""

from typing import Any

import numpy as np
from numba import njit

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled.caching import OPTIONS

# Sums may be reordered, so that they vectorise. NaN and inf keep their meaning.
inner_loop: Any = njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, **OPTIONS)


@inner_loop
def dot(a: Vector, b: Vector) -> float:
    """Return a'b, over the length of a."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner_loop
def multiply(A: Matrix, x: Vector, out: Vector) -> None:
    """Set out = A x."""
    for i in range(len(A)):
        out[i] = dot(A[i], x)


@inner_loop
def add_product(scale: float, A: Matrix, x: Vector, out: Vector) -> None:
    """Add scale A x to out."""
    for i in range(len(A)):
        out[i] += scale * dot(A[i], x)


@inner_loop
def subtract_wide_product(A: Matrix, x: Vector, out: Vector) -> None:
    """Subtract A x from out. Four rows at a time share each load of x, which pays for a large A."""
    blocked = len(A) - len(A) % 4
    for i in range(0, blocked, 4):
        first = second = third = fourth = 0.0
        for j in range(A.shape[1]):
            first += A[i, j] * x[j]
            second += A[i + 1, j] * x[j]
            third += A[i + 2, j] * x[j]
            fourth += A[i + 3, j] * x[j]
        out[i] -= first
        out[i + 1] -= second
        out[i + 2] -= third
        out[i + 3] -= fourth
    add_product(-1.0, A[blocked:], x, out[blocked:])


@inner_loop
def bilinear(x: Vector, A: Matrix, y: Vector) -> float:
    """Return x'A y."""
    total = 0.0
    for i in range(len(A)):
        total += x[i] * dot(A[i], y)
    return total


@inner_loop
def combine(a: Vector, scale: float, b: Vector, out: Vector) -> None:
    """Set out = a + scale b."""
    for i in range(len(out)):
        out[i] = a[i] + scale * b[i]


@inner_loop
def copy(source: Vector, out: Vector) -> None:
    """Copy source into the start of out."""
    for i in range(len(source)):
        out[i] = source[i]


@inner_loop
def fill(out: Vector, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@inner_loop
def is_finite(value: float) -> bool:
    return abs(value) < np.inf


@inner_loop
def all_finite(values: Vector) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= is_finite(values[i])
    return finite


@inner_loop
def clamp(value: float, low: float, high: float) -> float:
    """Return the nearest value in [low, high]. NaN stays NaN."""
    return low if value < low else high if value > high else value


@inner_loop
def clip(values: Vector, low: Vector, high: Vector) -> bool:
    """Clamp values in place, and tell whether any lay outside its limits."""
    outside = False
    for i in range(len(values)):
        outside |= (values[i] < low[i]) | (values[i] > high[i])
        values[i] = clamp(values[i], low[i], high[i])
    return outside
