"""Users' files: series of actuals and forecasts, and plants."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so a plant file needs no pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
