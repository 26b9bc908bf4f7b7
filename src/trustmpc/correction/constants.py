"""The constants that several parts of the corrector share."""

# The gains g of its running means, mean += g (value - mean). Each remembers about 1 / g samples.
FAST, RECENT, SCALE_GAIN, SLOW = 0.1, 0.05, 0.005, 0.001
# A forecast is useless if its mean squared error is above this share of the actuals' variance.
USELESS = 0.5
# Larger numbers are ignored, as their squares would overflow. TINY keeps a divisor above zero.
LARGEST, TINY = 1e100, 1e-300
# The multiples of this, modulo 1, spread evenly over [0, 1), whatever the data's period.
GOLDEN = (5.0**0.5 - 1.0) / 2.0
