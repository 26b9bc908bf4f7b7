"""Small dense algebra for kernels. Results go into arrays that the caller owns."""

import math
from typing import Any

import numpy as np
from numba import njit

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled.caching import KERNEL_RULES, OPTIONS

# Sums may be reordered, so that they vectorise. NaN and inf keep their meaning.
_INNER = {"fastmath": {"reassoc", "contract"}, "no_cpython_wrapper": True}
inner_loop: Any = njit(**_INNER, **OPTIONS)
# Nested loops of fixed lengths vectorise only once they are unrolled, which takes Numba's whole
# pipeline. That is slower to compile, so it is kept for the few loops that a step spends most in.
unrolled_loop: Any = njit(**_INNER, **KERNEL_RULES)


@inner_loop
def dot(a: Vector, b: Vector) -> float:
    """Return a'b, over the length of a."""
    if len(a) == 1:  # Many plants have one state or input, and the loop is slow to start.
        return a[0] * b[0]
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
def affine(A: Matrix, x: Vector, offset: Vector, out: Vector) -> None:
    """Set out = A x + offset. Four rows go at a time, which pays for all but tiny matrices."""
    done = 0
    for _ in range(len(A) // 4):
        first, second, third, fourth = A[done], A[done + 1], A[done + 2], A[done + 3]
        a, b, c, d = offset[done], offset[done + 1], offset[done + 2], offset[done + 3]
        for j in range(len(first)):
            a += first[j] * x[j]
            b += second[j] * x[j]
            c += third[j] * x[j]
            d += fourth[j] * x[j]
        out[done], out[done + 1], out[done + 2], out[done + 3] = a, b, c, d
        done += 4
    for i in range(done, len(A)):
        out[i] = offset[i] + dot(A[i], x)


@inner_loop
def advance(A: Matrix, x: Vector, B: Matrix, u: Vector, drift: Vector, out: Vector) -> None:
    """Set out = A x + B u + drift: the next state, but for its disturbance."""
    for i in range(len(out)):
        out[i] = dot(A[i], x) + dot(B[i], u) + drift[i]


@inner_loop
def bilinear(x: Vector, A: Matrix, y: Vector) -> float:
    """Return x'A y. The loops are too long to be inlined, so a single entry goes round them."""
    return x[0] * (A[0, 0] * y[0]) if A.size == 1 else _bilinear(x, A, y)


@inner_loop
def _bilinear(x: Vector, A: Matrix, y: Vector) -> float:
    total = 0.0
    for i in range(len(A)):
        total += x[i] * dot(A[i], y)
    return total


@inner_loop
def weighted_squares(weights: Vector, x: Vector) -> float:
    """Return x' diag(weights) x."""
    total = 0.0
    for i in range(len(x)):
        total += weights[i] * x[i] * x[i]
    return total


@inner_loop
def weighted_norm(weights: Vector, x: Vector) -> float:
    return math.sqrt(weighted_squares(weights, x))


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
def equal(a: Vector, b: Vector) -> bool:
    same = True
    for i in range(len(a)):
        same &= a[i] == b[i]
    return same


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
